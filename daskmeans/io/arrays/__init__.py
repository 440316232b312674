"""Matrices as sources: in memory, on Dask, and in Zarr, .npy and sparse .npz files."""
