"""Scaling, reductions, image preparation and shifts."""
