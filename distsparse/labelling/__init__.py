"""Completing a partial labelling over a graph."""
