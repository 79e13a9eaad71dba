"""To be removed once the clustering uses `reductions`."""

from distsparse.features.reductions import Method, fit_reduction  # noqa: F401
from distsparse.settings import checked


def check_reduction(reduction: object) -> None:
    checked("reduction", reduction, Method | None)
