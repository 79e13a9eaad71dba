"""Weights, components, Laplacians and framelets."""
