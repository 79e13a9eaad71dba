"""Moved to stores/summary.py."""

from distsparse.stores.summary import summarise_samples

__all__ = ["summarise_samples"]
