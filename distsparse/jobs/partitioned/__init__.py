"""Carrying a graph over workers: its stages, their placement, messages and checkpoints."""
