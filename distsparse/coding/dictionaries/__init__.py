"""Atoms that are held or regenerated, and how they are priced."""
