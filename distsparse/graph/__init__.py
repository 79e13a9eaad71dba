"""Neighbours, weights, framelets, and the models that complete a labelling."""
