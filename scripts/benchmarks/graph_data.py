"""The public data sets and label draws that the graph benchmarks share."""

import os
from pathlib import Path

import numpy as np


def _folder() -> Path:
    return Path(os.environ["DISTSPARSE_DATA"])


def mnist(digits: tuple[int, ...] = tuple(range(10))) -> tuple[np.ndarray, np.ndarray]:
    """Flat images of these digits, with classes numbered from 0."""
    data = np.load(_folder() / "mnist.npz")
    images = np.concatenate([data["x_train"], data["x_test"]]).reshape(-1, 784)
    labels = np.concatenate([data["y_train"], data["y_test"]])
    kept = np.isin(labels, digits)
    return images[kept], np.searchsorted(digits, labels[kept])


def banknote() -> tuple[np.ndarray, np.ndarray]:
    table = np.loadtxt(_folder() / "banknote.csv", delimiter=",")
    return table[:, :4], table[:, 4].astype(int)


def archive(name: str) -> dict[str, np.ndarray]:
    return dict(np.load(_folder() / f"{name}.npz"))


def draw(truth: np.ndarray, size: int | list[int], seed: int, flipped: float = 0.0) -> np.ndarray:
    """Labels for `size` random rows, or for so many of each class, and -1 for the others."""
    rng = np.random.default_rng(seed)
    if isinstance(size, int):
        rows = rng.choice(len(truth), size, replace=False)
    else:
        members = (np.flatnonzero(truth == label) for label in range(len(size)))
        rows = np.concatenate([rng.choice(m, n, False) for m, n in zip(members, size, strict=True)])
    given = np.full(len(truth), -1)
    given[rows] = truth[rows]
    wrong = rng.choice(rows, round(flipped * len(rows)), replace=False)
    given[wrong] = (truth[wrong] + rng.integers(1, truth.max() + 1, len(wrong))) % (truth.max() + 1)
    return given


def error(found: np.ndarray, truth: np.ndarray, given: np.ndarray) -> float:
    """The percentage of wrong classes among the rows that had no label."""
    return 100 * float(np.mean((found != truth)[given == -1]))
