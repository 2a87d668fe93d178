"""One function per asset: each reads the store, does what is missing, and writes the store."""
