"""Exact and approximate search for nearest neighbours."""
