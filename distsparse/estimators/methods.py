"""The classification methods by name."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import distsparse
from distsparse.errors import InputError
from distsparse.settings import identity, validated

if TYPE_CHECKING:
    from distsparse.estimators.base import ResidualClassifier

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


def make_classifier(method: str = "auto", **params: object) -> ResidualClassifier:
    """The classifier of a method, by its name.

    Parameters
    ----------
    method : str, default "auto"
        "auto", "src", "yang", "tsrc-1d", "tsrc-2d", "tsrc", "nn", "nfl", "ns", "ncsc" or
        "ncsc-collaborative".
    **params
        Parameters of the classifier, which override the method's own.

    Returns
    -------
    SparseRepresentationClassifier or ConstrainedSubspaceClassifier

    Examples
    --------
    >>> from distsparse import make_classifier
    >>> make_classifier("nfl", n_components=20)
    ConstrainedSubspaceClassifier(kappa=2, n_components=20)
    """
    if str(method).lower() not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    name, defaults = METHODS[method.lower()]
    classifier = getattr(distsparse, name)(**defaults)
    if unknown := sorted(set(params) - set(classifier.get_params())):
        raise InputError(f"The method {method!r} does not take {' or '.join(unknown)}.")
    return classifier.set_params(**params)


def method_identity(method: str, params: Mapping[str, object]) -> dict[str, object]:
    """The method, and those of `params` that make it give other results."""
    given, plain = (make_classifier(method, **each) for each in (params, {}))
    changed = identity(*(validated(given.record, vars(each)) for each in (given, plain)))
    return {"method": method.lower(), **changed}
