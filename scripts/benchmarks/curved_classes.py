"""Ten touching, curved classes of intrinsic dimension 8 in 64 dimensions, of any size."""

import numpy as np
import zarr

N_CLASSES = 10
_BLOCK = 20_000


def curved_classes(n_points: int, block: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Points and classes. Each `block` is a fresh draw from the same ten classes.

    A class is a unit Gaussian in 8 dimensions whose centre is 5 from its nearest fellow's, so that
    their tails overlap. One random sinusoidal map bends them all.
    """
    shape = np.random.default_rng(0)
    centres = [np.zeros(8)]
    while len(centres) < N_CLASSES:
        step = shape.normal(size=8)
        centre = centres[shape.integers(len(centres))] + 5 * step / np.linalg.norm(step)
        if np.linalg.norm(centre - centres, axis=1).min() > 4.999:
            centres.append(centre)
    frequencies, phases = shape.normal(0, 0.2, (8, 64)), shape.uniform(0, 2 * np.pi, 64)

    draw = np.random.default_rng([1, block])
    truth = draw.integers(N_CLASSES, size=n_points)
    latent = np.array(centres)[truth] + draw.normal(size=(n_points, 8))
    points = np.sin(latent @ frequencies + phases) + draw.normal(0, 0.01, (n_points, 64))
    return points.astype(np.float32), truth


def write_curved_classes(path: str, n_points: int, n_labels: int = 1000) -> np.ndarray:
    """Write a chunked data set whose first rows are labelled and the rest -1. Return the truth."""
    group = zarr.open_group(path, mode="w")
    names = ("sample", "feature")
    data = group.create_array(
        "data", shape=(n_points, 64), chunks=(_BLOCK, 64), dtype="float32", dimension_names=names
    )
    truth = np.empty(n_points, np.int64)
    for block, start in enumerate(range(0, n_points, _BLOCK)):
        rows = slice(start, min(start + _BLOCK, n_points))
        data[rows], truth[rows] = curved_classes(rows.stop - start, block)
    given = np.where(np.arange(n_points) < n_labels, truth, -1)
    group.create_array("label", data=given, dimension_names=names[:1])
    return truth
