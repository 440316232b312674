"""Rows as blocks, here or on Dask. The only code that builds graphs or talks to a client."""
