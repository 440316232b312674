"""Grids as sources: each cell is a row. They are xarray objects, Zarr stores or NetCDF files."""
