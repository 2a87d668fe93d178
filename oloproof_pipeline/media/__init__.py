"""The media/v1 record, verified reads, and what the bytes hold."""
