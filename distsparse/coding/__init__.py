"""Writing queries as combinations of training samples."""
