"""Blocks of queries: how large to make them, and classifying one into its chunks of the cube."""

import math
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from distsparse.coding.l1 import solver
from distsparse.deciding.pool import confidence_in, runners_up
from distsparse.estimators.tables import filled
from distsparse.io.labels import respelled
from distsparse.io.samples import holds_signals, ids_of, invalid_rows, labels_of, read_rows
from distsparse.jobs.classify.queries import BlockReader, block_rows
from distsparse.jobs.classify.training import Model, Profile
from distsparse.jobs.runtime.executors import timed
from distsparse.labelling.extension import Clustering
from distsparse.samples import cells
from distsparse.samples.types import Block
from distsparse.status import Status
from distsparse.stores.cubes import Cube

# Gives the cube's variables for some valid queries, from a model.
type Solver = Callable[[Any, Block, Cube], dict[str, np.ndarray]]

STRONGEST_ATOMS = 5

# A task should be long beside its overhead and its paid requests, yet cheap to lose.
_SHORTEST_SECONDS, _LONGEST_SECONDS = 1.0, 30.0
_BLOCKS_PER_THREAD = 16
_SECONDS_TO_STORE = 3e-5  # To read one query and write its results.
# With fewer queries, a pass over the dictionary waits for memory rather than arithmetic.
_EFFICIENT_BATCH = 256


def seconds_per_query(profile: Profile, n_atoms: int | None = None) -> float:
    """One core's time for a query, from what is known before the model is loaded."""
    parameters, shape = profile.parameters, profile.layout.shape
    if parameters.get("occlusion"):
        return solver.seconds_per_query(n_atoms or profile.n_samples, math.prod(shape), 0, True)
    n_atoms = n_atoms or profile.n_samples * _shifts_per_sample(parameters.get("shifts", 0), shape)
    components = parameters.get("n_components")
    components = 100 if components == "auto" else components or math.inf
    n_features = int(min(components, math.prod(shape)))
    return _SECONDS_TO_STORE + solver.seconds_per_query(
        n_atoms, n_features, parameters.get("penalty", "auto")
    )


def _shifts_per_sample(shifts: object, shape: Sequence[int]) -> int:
    if len(shape) < 2:
        return 1
    if isinstance(shifts, Integral):
        return (2 * int(shifts) + 1) ** 2
    return math.prod(shape) if shifts == "all" else 9


def block_size(n_queries: int, seconds: float, *, n_threads: int, largest: int) -> int:
    """The queries in a block, given the `seconds` that each takes."""
    size = n_queries / (_BLOCKS_PER_THREAD * n_threads)
    size = min(max(size, _SHORTEST_SECONDS / seconds), _LONGEST_SECONDS / seconds)
    size = min(max(size, _EFFICIENT_BATCH), largest)
    n_blocks = math.ceil(n_queries / size)
    if n_queries * seconds > _SHORTEST_SECONDS / 5:
        n_blocks = n_threads * math.ceil(n_blocks / n_threads)  # No thread idles at the end.
    return math.ceil(n_queries / n_blocks)


def classify_block(
    block: xr.Dataset, reader: BlockReader, model: Any, cube: Cube, solve: Solver
) -> tuple[int, float]:
    """Write one block's results. Return the number of its queries, and their largest gap."""
    with timed("read"):
        queries = reader.open(block)
    values = read_rows(queries)
    valid = ~invalid_rows(values, holds_signals(queries))
    with timed("solve"):
        results = solve(model, values[valid], cube) if valid.any() else {}
    if reader.context and results:
        results["confidence"] = reader.context.doubted(results["confidence"], len(cube.classes))
    gaps = results.get("gap", np.zeros(0))
    if not valid.all():
        results = {name: _spread(part, valid, cube.fills[name]) for name, part in results.items()}
        results["status"] = np.where(valid, results.get("status", 0), Status.INVALID_INPUT)
    truth, labeled = labels_of(queries)
    if truth is not None and "true_label" in cube.fills:
        truth = respelled(truth[labeled], cube.classes)
        results["true_label"] = _spread(truth, labeled, cube.fills["true_label"])
    with timed("write"):
        cube.write({"sample": block_rows(block)}, sample=ids_of(queries), **results)
    return len(valid), float(gaps[np.isfinite(gaps)].max(initial=0))


def code_queries(model: Model, queries: Block, cube: Cube) -> dict[str, np.ndarray]:
    explanation = model.classifier.explain(queries)
    atoms, coefficients = _by_strength(explanation.codes.coef)
    strongest = atoms[:, :STRONGEST_ATOMS]
    used = strongest >= 0
    samples, shifts = model.classifier.describe_atoms(strongest[used])
    results = {
        "label": cube.labels(explanation.class_index),
        "confidence": explanation.confidence,
        "runner_up": cube.labels(explanation.runner_up),
        "concentration": explanation.concentration,
        "unfamiliar": explanation.unfamiliar,
        "gap": explanation.gap,
        "status": explanation.status,
        "residual": explanation.residual,
        "atom": strongest,
        "coefficient": coefficients[:, :STRONGEST_ATOMS],
        "atom_sample": _spread(model.source_rows[samples], used, -1),
        "atom_shift": _spread(shifts, used, 0),
        "code_atom": atoms,
        "code_coefficient": coefficients,
    }
    return {name: values for name, values in results.items() if name in cube.fills}


def extend_to_queries(clustering: Clustering, queries: Block, cube: Cube) -> dict[str, np.ndarray]:
    """A query's atoms are its nearest fitted samples, and their coefficients are their shares."""
    assert clustering.chains is not None
    if cells.holds_cells(queries) and (medians := clustering.chains.medians) is not None:
        queries = filled(queries, medians[None])
    found = clustering.of_samples(queries, n_jobs=1)
    vertices, shares = (each[:, :STRONGEST_ATOMS] for each in _by_strength(found.links))
    rows = np.where(vertices >= 0, clustering.built.row_of_vertex()[vertices], -1)
    return {
        "label": cube.labels(found.class_index),
        "confidence": confidence_in(found.probabilities, found.class_index),
        "runner_up": cube.labels(runners_up(found.probabilities, found.class_index)),
        "unfamiliar": found.unfamiliar,
        "status": np.where(found.class_index >= 0, Status.DONE, Status.UNDECIDABLE),
        "atom": rows,
        "coefficient": shares,
        "atom_sample": rows,
    }


def _by_strength(codes: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a CSR matrix as padded atoms and coefficients, the largest in magnitude first."""
    lengths = np.diff(codes.indptr)
    used = np.arange(lengths.max(initial=STRONGEST_ATOMS)) < lengths[:, None]
    atoms, coefficients = _spread(codes.indices, used, -1), _spread(codes.data, used, 0)
    order = np.argsort(-abs(coefficients), axis=1, kind="stable")
    return np.take_along_axis(atoms, order, 1), np.take_along_axis(coefficients, order, 1)


def _spread(values: np.ndarray, places: np.ndarray, fill: object) -> np.ndarray:
    """An array with `values` where `places` is true, and `fill` elsewhere."""
    if isinstance(fill, str):
        values = values.astype(str)
    dtype = np.result_type(values, np.asarray(fill))
    spread = np.full(places.shape + values.shape[1:], fill, dtype)
    spread[places] = values
    return spread
