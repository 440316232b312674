"""Numba over plain arrays. Knows nothing of Dask, and alone tells dense rows from sparse ones."""
