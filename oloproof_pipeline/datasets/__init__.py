"""Reading datasets and sheets into cases."""
