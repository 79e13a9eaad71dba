"""What to label or check next, as a sheet or a page."""
