"""What a user may decide about a clustering. `FrameletClustering` documents each field."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Literal, cast, get_args

import numpy as np

from distsparse.errors import InputError
from distsparse.features.encoding import Encoder
from distsparse.features.pretrained.sources import pinned
from distsparse.features.reductions import Method
from distsparse.features.shapes import ImageShape, signal_length
from distsparse.graph.framelets import masks_of
from distsparse.graph.weights import DEFAULT_NEIGHBORS
from distsparse.settings import Count, Range, Seed, validated

type Model = Literal["quadratic", "exact", "robust", "least-squares"]
Sizes = Mapping[Hashable, float] | tuple[float, ...]
MODELS = get_args(Model.__value__)


@dataclass(eq=False, repr=False)
class Settings:
    """None leaves a choice to the model."""

    model: Model = "quadratic"
    affinity: Literal["auto", "gaussian", "precomputed"] = "auto"
    class_sizes: Sizes | None = None
    trust_labels: bool = False
    unlabeled: Hashable = -1
    _: KW_ONLY
    companions: Literal["auto"] | None = "auto"
    encoder: Encoder = "auto"
    image_shape: ImageShape = None
    n_neighbors: Count | None = None
    reduction: Method | None = None
    n_components: Count | None = None
    family: str | Sequence = "haar"
    levels: Count = 1
    n_terms: Annotated[int, Range(2)] = 8
    nu: Annotated[float, Range(0, strict=True)] | None = None
    threshold: Annotated[float, Range(0, 1, strict=True)] | None = None
    tol: Annotated[float, Range(0, 1, strict=True)] | None = None
    max_iter: Count | None = None
    n_jobs: int | None = None
    random_state: Seed = 0

    @property
    def seed(self) -> int:
        """`random_state`, which checking has made a number."""
        return cast(int, self.random_state)


def settings_from(values: Mapping[str, object]) -> Settings:
    """The checked settings among `values`. Those that mean the same are spelt alike."""
    if hasattr(sizes := values.get("class_sizes"), "items"):  # A pandas Series is no Mapping.
        values = {**values, "class_sizes": dict(sizes.items())}
    settings = validated(Settings, values)
    masks_of(settings.family)
    if isinstance(settings.image_shape, int):
        settings.image_shape = (settings.image_shape,)
    if settings.affinity == "precomputed" and (settings.reduction or settings.n_components):
        raise InputError("A given graph has no features to reduce. Leave out the reduction.")
    if settings.encoder not in (None, "auto"):
        if settings.affinity == "precomputed":
            raise InputError("A given graph has no features to encode. Leave out `encoder`.")
        settings.encoder = pinned(cast(str, settings.encoder))
    if settings.n_neighbors == DEFAULT_NEIGHBORS.get(settings.affinity):
        settings.n_neighbors = None
    return settings


def is_default(settings: Settings) -> bool:
    """Whether the quadratic model decides in its own way, rather than as the paper does."""
    return settings.model == "quadratic" and settings.threshold is None


def has_companions(settings: Settings) -> bool:
    return bool(settings.companions) and is_default(settings) and settings.affinity != "precomputed"


def wanted_encoder(settings: Settings) -> Encoder:
    """The paper's models and graph take an encoder only by name, and so do signals."""
    is_own = is_default(settings) and settings.affinity == "auto"
    is_own &= not signal_length(settings.image_shape)
    return settings.encoder if is_own or settings.encoder != "auto" else None


def for_classes(settings: Settings, classes: Sequence[Hashable]) -> Settings:
    """With `class_sizes` as shares that sum to 1, in the order of the `classes`."""
    if (given := settings.class_sizes) is None:
        return settings
    if isinstance(given, Mapping) and given.keys() != set(classes):
        raise InputError(
            f"`class_sizes` names {list(given)}, but the labelled classes are {classes}."
        )
    sizes = np.array(
        [given[name] for name in classes] if isinstance(given, Mapping) else given, "d"
    )
    if len(sizes) != len(classes) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise InputError(
            f"`class_sizes` needs one positive number for each of the classes {classes}; "
            f"got {sizes.tolist()}."
        )
    return replace(settings, class_sizes=tuple(sizes / sizes.sum()))
