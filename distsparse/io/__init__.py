"""Users' files as data sets, and the zarr stores with their schemas."""
