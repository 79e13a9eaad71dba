"""To be removed once the clustering uses `reductions`."""

from types import SimpleNamespace as Recipe  # noqa: F401
