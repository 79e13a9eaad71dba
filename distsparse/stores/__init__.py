"""The zarr stores. One module owns each layout."""
