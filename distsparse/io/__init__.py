"""Users' files as data sets, and results as users' files."""
