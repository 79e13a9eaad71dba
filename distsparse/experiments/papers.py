"""The papers' experiments: their data, their protocols, and the errors that they print."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.manifold import TSNE
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from distsparse.experiments import discriminants, methods, sources
from distsparse.experiments.trials import (
    Method,
    Protocol,
    Split,
    Trial,
    draw_flipped,
    draw_halves,
    draw_per_class,
    draw_subsample,
)

_SRC_FAMILY = ("src", "yang", "tsrc-1d", "tsrc-2d")
_MNIST_SIZES = (100, 150, 200, 250, 300, 350)
_GENE_SETS = ("leukemia", "lung")


@dataclass(frozen=True, kw_only=True)
class Experiment(Protocol):
    """`published` is each method's error in percent at each setting, where the paper prints it."""

    data: Sequence[str]
    published: Mapping[str, Sequence[float]] = field(default_factory=dict)
    finding: str = ""  # What the paper concludes from a plot that has no table.


def load(name: str) -> sources.Labelled:
    """A data set as the experiments use it."""
    if name == "mnist-4-9":
        images, digits = sources.load("mnist")
        kept = np.isin(digits, (4, 9))
        return images[kept], digits[kept]
    return sources.load(name)


def embed(samples: np.ndarray, seed: int) -> np.ndarray:
    """t-SNE in three dimensions. A small perplexity suits so few samples."""
    tsne = TSNE(3, perplexity=min(20, len(samples) // 4), learning_rate=10, random_state=seed)
    return tsne.fit_transform(np.asarray(samples, float))


def _left_out_in_embedding(trial: Trial, model: Any) -> np.ndarray:
    """Each point's class as `model` finds it from the others: how the plot separates them."""
    points = trial.once("embedding", lambda: embed(trial.samples, trial.seed))
    return cross_val_predict(model, points, trial.split.given, cv=LeaveOneOut())


def _draw_all(classes: np.ndarray, *_: Any) -> Split:
    return Split(np.arange(len(classes)), classes, np.arange(len(classes)))


def _draw_five(classes: np.ndarray, _: int, rng: np.random.Generator, **size: Any) -> Split:
    return draw_per_class(classes, 5, rng, **size)


def _with_set_components(trial: Trial, method: Callable[..., np.ndarray]) -> np.ndarray:
    return method(trial, n_components=trial.setting)


def _classifiers(**params: Any) -> dict[str, Method]:
    """The tensor paper's four methods on its features, and our default on the images."""
    family = {
        name: partial(methods.paper_classifier, method=name, **params) for name in _SRC_FAMILY
    }
    return {**family, "default": partial(methods.classifier, method="auto")}


_ORDER = "tSRC-2D errs least, then tSRC-1D, then Yang's method, then SRC."
_DRAW_MNIST = partial(draw_per_class, n_test=100, test_share=1 / 7)
_EXACT = partial(methods.paper_clustering, model="exact")
_ROBUST = partial(methods.paper_clustering, model="robust")
# The paper does not give its ν. This one lies between the values that cross-validation chose with
# and without flipped labels on one draw; choosing in every round takes eight times as long.
_MNIST_NU = 4.0

EXPERIMENTS = {
    "figure-2": Experiment(
        title="Tensor paper, figure 2: MNIST, raw pixels",
        data=["mnist"],
        axis="train_per_class",
        settings=_MNIST_SIZES,
        rounds=[10] * 6,
        draw=_DRAW_MNIST,
        methods=_classifiers(),
        finding=_ORDER,
    ),
    "figure-3": Experiment(
        title="Tensor paper, figure 3: MNIST, 100 principal components",
        data=["mnist"],
        axis="train_per_class",
        settings=_MNIST_SIZES,
        rounds=[10] * 6,
        draw=_DRAW_MNIST,
        methods=_classifiers(n_components=100),
        finding=f"{_ORDER} All err less than on raw pixels.",
    ),
    "figure-5": Experiment(
        title="Tensor paper, figure 5: ORL, 100 principal components",
        data=["orl"],
        axis="train_per_class",
        settings=(5, 6, 7, 8, 9),
        rounds=(12, 15, 20, 30, 60),
        draw=draw_per_class,
        methods=_classifiers(n_components=100),
        finding=_ORDER,
    ),
    "figure-7": Experiment(
        title="Tensor paper, figure 7: Yale B, equalised, 100 principal components",
        data=["yaleb"],
        axis="train_per_class",
        settings=(16, 20, 24, 28),
        rounds=[10] * 4,
        draw=partial(draw_per_class, n_test=24),
        methods=_classifiers(n_components=100, equalize=True),
        finding="Both tSRC variants err a little less than Yang's method and SRC.",
    ),
    "figure-8": Experiment(
        title="Tensor paper, figure 8: ORL, five images of each subject",
        data=["orl"],
        axis="components",
        settings=(20, 60, 100, 140),
        rounds=[10] * 4,
        draw=_draw_five,
        methods={
            name: partial(_with_set_components, method=method)
            for name, method in _classifiers().items()
        },
        finding="tSRC errs least. Errors fall up to 60 components, and rise beyond 100.",
    ),
    "table-1": Experiment(
        title="Graph paper, table 1: MNIST 4 against 9, 500 labels",
        data=["mnist-4-9"],
        axis="flipped_percent",
        settings=(0, 20),
        rounds=[100] * 2,
        draw=partial(draw_flipped, n_labels=500),
        methods={
            "exact": _EXACT,
            "robust": partial(_ROBUST, nu=_MNIST_NU),
            "default": methods.clustering,
        },
        published={"exact": (2.65, 7.57), "robust": (2.66, 7.29)},
    ),
    "table-2": Experiment(
        title="Graph paper, table 2: banknotes, 50 labels",
        data=["banknote"],
        axis="flipped_percent",
        settings=(0, 10),
        rounds=[100] * 2,
        draw=partial(draw_flipped, n_labels=50),
        methods={"exact": _EXACT, "robust": _ROBUST, "default": methods.clustering},
        published={"exact": (1.45, 7.54), "robust": (1.45, 5.89)},
    ),
    "table-3": Experiment(
        title="Graph paper, table 3: gene expression, half of each class labelled",
        data=_GENE_SETS,
        axis="data_set",
        settings=_GENE_SETS,
        rounds=[20] * 2,
        draw=draw_halves,
        methods={
            "ir": methods.independence_rule,
            "nsc": partial(methods.sparse_discriminant, path=discriminants.shrunken_centroids),
            "road": partial(methods.sparse_discriminant, path=discriminants.road),
            "rs-road": partial(methods.sparse_discriminant, path=discriminants.rotated_road),
            "exact": _EXACT,
            "default": methods.clustering,
        },
        published={
            "ir": (4.2708, 3.4669),
            "nsc": (8.5135, 10.4396),
            "road": (6.3514, 1.3736),
            "rs-road": (4.4595, 0.9341),
            "exact": (5.5714, 0.5889),
        },
    ),
    "table-4": Experiment(
        title="Graph paper, table 4: the exact model after a reduction, MNIST 4 against 9",
        data=["mnist-4-9"],
        axis="samples",
        settings=(276, 413, 689, 965, 1378),
        rounds=[100] * 5,
        draw=draw_subsample,
        methods={
            "none": _EXACT,
            **{name: partial(_EXACT, reduction=name) for name in ("pca", "mds", "eigenmaps", "rs")},
            "default": methods.clustering,
        },
        published={
            "none": (10.29, 9.38, 5.72, 4.93, 4.11),
            "pca": (7.88, 7.04, 4.30, 4.43, 3.53),
            "mds": (8.69, 6.96, 4.14, 4.54, 3.39),
            "eigenmaps": (17.65, 13.13, 7.03, 5.73, 5.72),
            "rs": (10.23, 8.62, 4.56, 4.39, 3.65),
        },
    ),
    "figure-1": Experiment(
        title="Graph paper, figure 1: the gene expression data by t-SNE",
        data=_GENE_SETS,
        axis="data_set",
        settings=_GENE_SETS,
        rounds=[1] * 2,
        draw=_draw_all,
        methods={
            "plane": partial(_left_out_in_embedding, model=LinearDiscriminantAnalysis()),
            "nearest": partial(_left_out_in_embedding, model=KNeighborsClassifier(1)),
        },
        finding="A plane suffices for leukemia, and lung cancer needs a nonlinear rule.",
    ),
}
