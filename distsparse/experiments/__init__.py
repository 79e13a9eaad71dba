"""The papers' data sets, protocols and comparison methods."""
