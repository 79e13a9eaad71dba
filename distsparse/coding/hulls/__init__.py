"""The nearest affine hull of a few samples."""
