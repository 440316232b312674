"""Tables (text, Excel and Parquet) as a `Source`. Start at `reader.py`."""
