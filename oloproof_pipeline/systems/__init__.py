"""Running the system under test."""
