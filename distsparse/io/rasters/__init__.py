"""Scenes, whose pixels are the samples, and their maps of labels."""
