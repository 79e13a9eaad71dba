"""The classification methods by name."""

from typing import Any

import distsparse
from distsparse.errors import InputError

_SPARSE = "SparseRepresentationClassifier"
_SUBSPACE = "ConstrainedSubspaceClassifier"
_PAPER = {"penalty": 0.0, "n_components": None, "normalize": "unit"}

METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "auto": (_SPARSE, {}),
    "src": (_SPARSE, {**_PAPER, "constraint": "none", "shifts": 0}),
    "yang": (_SPARSE, {**_PAPER, "constraint": "affine", "shifts": 0}),
    "tsrc-1d": (_SPARSE, {**_PAPER, "constraint": "per-shift", "shifts": "columns"}),
    "tsrc-2d": (_SPARSE, {**_PAPER, "constraint": "per-shift", "shifts": 1}),
    "tsrc": (_SPARSE, {**_PAPER, "constraint": "per-shift", "shifts": "all"}),
    "nn": (_SUBSPACE, {"kappa": 1}),
    "nfl": (_SUBSPACE, {"kappa": 2}),
    "ns": (_SUBSPACE, {"form": "subspace"}),
    "ncsc": (_SUBSPACE, {}),
    "ncsc-collaborative": (_SUBSPACE, {"form": "collaborative", "normalize": "auto"}),
}


def make_classifier(method: str = "auto", **params: Any) -> Any:
    """The estimator of a method in `METHODS`, with `params` overriding the method's own."""
    if str(method).lower() not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    name, defaults = METHODS[method.lower()]
    classifier = getattr(distsparse, name)(**defaults)
    if unknown := sorted(set(params) - set(classifier.get_params())):
        raise InputError(f"The method {method!r} does not take {' or '.join(unknown)}.")
    return classifier.set_params(**params)
