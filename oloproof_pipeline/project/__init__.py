"""A project folder's configuration, store and system."""
