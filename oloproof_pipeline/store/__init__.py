"""The only code that knows Parquet and DuckDB."""
