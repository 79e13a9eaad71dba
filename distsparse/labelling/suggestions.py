"""Which vertices are most worth labelling next."""

import numpy as np

from distsparse.graph.laplacian import Graph
from distsparse.graph.products import LANES
from distsparse.labelling.conjugate_gradients import HELD, Smoother
from distsparse.labelling.progress import UNWATCHED
from distsparse.samples.labels import Labels

_BLOCKS = 3
_PICKS_PER_SOLVE = 12
_MOST_SOLVES = 8
_BASE_DOUBT = 0.003  # Even a confident region may hide a class that has no label.


def suggest(
    graph: Graph, labels: Labels, confidence: np.ndarray, n: int, seed: int = 0
) -> np.ndarray:
    """The ids of up to `n` unlabelled vertices, best first. Every partition gets them all.

    Random smooth signals that vanish at the labels stand for what the labels leave open. Each
    pick is the vertex whose value would explain most of their variance where doubt is greatest.
    """
    known = np.unique(labels.vertex)
    n = min(n, graph.partition.n_vertices - len(known))
    batch = max(_PICKS_PER_SOLVE, -(-n // _MOST_SOLVES))
    doubt = (1 - confidence) ** 2 + _BASE_DOUBT
    picks = np.zeros(0, np.int64)
    while len(picks) < n:
        held = np.concatenate([known, picks])
        signals = _open_signals(graph, held, seed + _BLOCKS * len(picks))
        picks = np.append(picks, _pick(graph, signals, doubt, held, min(batch, n - len(picks))))
    return picks


def _open_signals(graph: Graph, held: np.ndarray, seed: int) -> np.ndarray:
    smoother = Smoother(graph.normalized_laplacian(), 1e-3, 1, 1e-2, 500)
    stiffness, zeros = np.full((len(held), LANES), HELD), np.zeros((len(held), LANES))

    def draw(block: int) -> np.ndarray:
        noise = graph.pack(graph.partition.random_rows(LANES, seed + block) - 0.5)
        signals, _ = smoother.solve(held, stiffness, zeros, UNWATCHED, force=noise)
        return graph.unpack(signals, LANES)

    return np.hstack(graph.partition.map(draw, range(_BLOCKS)))


def _pick(
    graph: Graph, signals: np.ndarray, doubt: np.ndarray, held: np.ndarray, n: int
) -> list[int]:
    partition = graph.partition
    free = np.ones(len(signals), bool)
    free[held[partition.owns(held)] - partition.start] = False
    noise = 0.5 * partition.reduce((signals**2).sum(dtype=float)) / partition.n_vertices + 1e-30
    picks = []
    for _ in range(n):
        spread = partition.reduce(signals.T @ (signals * doubt[:, None].astype(np.float32)))
        gain = np.vecdot(signals @ spread, signals) / (np.vecdot(signals, signals) + noise)
        gain = np.append(np.where(free, gain, -np.inf), -np.inf)
        offers = partition.gather(np.array([[gain.max(), partition.start + gain.argmax()]]))
        picks.append(int(offers[offers[:, 0].argmax(), 1]))
        if partition.start <= picks[-1] < partition.stop:
            free[picks[-1] - partition.start] = False
        # Condition the signals on a noisy reading at the pick.
        seen = partition.fetch(signals, np.array(picks[-1:]))[0]
        variance = float(seen @ seen) + noise
        signals -= np.outer(signals @ seen, seen / np.float32(variance + (variance * noise) ** 0.5))
    return picks
