"""A dictionary spread over a cluster. Only residuals go out, and only candidates come back."""

import math
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from distributed import Future

from distsparse.coding.dictionaries.base import (
    Dictionary,
    Spread,
    Taken,
    joint_spread,
    near_rounds_if_held,
)
from distsparse.coding.dictionaries.shifted import ShiftedDictionary
from distsparse.coding.dictionaries.shortlists import Question, Shortlist, best_of
from distsparse.jobs.classify.plan import Plan, room_of
from distsparse.jobs.classify.training import Model
from distsparse.jobs.dask.executor import DaskExecutor
from distsparse.jobs.runtime.executors import Executor, timed

# A shard is cheap to lose or to move, and pricing it takes seconds at most.
_SHARD_BYTES = 128e6
_SHARD_ATOMS = 4e6


class ShardedDictionary:
    """Answers the solver's calls with a task on each shard.

    A shard is the result of a task, so Dask rebuilds it if its worker is lost.
    """

    in_memory = None

    def __init__(
        self, shifted: ShiftedDictionary, model: Future, plan: Plan, executor: Executor
    ) -> None:
        assert isinstance(executor, DaskExecutor)
        self.n_atoms, self.n_features = shifted.n_atoms, shifted.n_features
        self.n_groups = shifted.n_groups
        self._shifted, self._executor = shifted, executor

        workers, is_held = executor.workers(), plan.kind == "sharded"
        self.near_rounds = near_rounds_if_held(shifted) if is_held else shifted.near_rounds
        n_threads, n_samples = sum(worker.threads for worker in workers), shifted.samples.shape[0]
        n_bytes = plan.needs.atoms if is_held else plan.needs.samples
        each = math.ceil(max(n_bytes / _SHARD_BYTES, self.n_atoms / _SHARD_ATOMS) / n_threads)
        edges = np.linspace(0, n_samples, min(each * n_threads, n_samples) + 1).astype(int)
        self._firsts = edges * len(shifted.shifts)

        shares = np.cumsum([room_of(worker) for worker in workers], dtype=float)
        homes = np.searchsorted(shares / shares[-1], (edges[:-1] + edges[1:]) / (2 * n_samples))
        spare = (shares[-1] - n_bytes) / n_samples
        self._shards = [
            executor.place("shard", workers[home], _load, model, slice(*rows), is_held, spare)
            for home, rows in zip(homes, pairwise(edges), strict=True)
        ]

    def price(self, question: Question) -> Shortlist:
        questions = {
            shard: question._replace(excluded=question.excluded - first)
            for shard, first in enumerate(self._firsts[:-1])
        }
        shortlists = (
            found._replace(atoms=np.where(found.atoms < 0, -1, found.atoms + self._firsts[shard]))
            for shard, found in self._ask("price", _price, questions)
        )
        return reduce(lambda best, other: best_of([best, other]), shortlists)

    def take(self, indices: np.ndarray) -> Taken:
        atoms, rows = np.unique(np.maximum(indices, 0), return_inverse=True)
        cuts = np.searchsorted(atoms, self._firsts)
        wanted = {
            shard: atoms[start:stop] - self._firsts[shard]
            for shard, (start, stop) in enumerate(pairwise(cuts))
            if start < stop
        }
        pool = np.empty((len(atoms), self.n_features), self._shifted.dtype)
        for shard, found in self._ask("take", _take, wanted):
            pool[cuts[shard] : cuts[shard + 1]] = found
        return Taken(pool, self._shifted.groups_of(atoms), rows.reshape(indices.shape))

    def spread(self) -> Spread:
        spreads = dict(self._ask("spread", _spread, dict.fromkeys(range(len(self._shards)))))
        return joint_spread(spreads[shard] for shard in sorted(spreads))

    def _ask(self, name: str, function: Any, asked: Mapping[int, Any]) -> Iterator[tuple[int, Any]]:
        calls = {shard: (self._shards[shard], question) for shard, question in asked.items()}
        return self._executor.call_each(name, function, calls)


def _load(model: Model, rows: slice, is_held: bool, spare_per_sample: float) -> Dictionary:
    assert model.classifier.atoms_ is not None
    return model.classifier.atoms_.part(rows, is_held, spare_per_sample * (rows.stop - rows.start))


def _price(shard: Dictionary, question: Question) -> Shortlist:
    with timed("price"):
        return shard.price(question)


def _take(shard: Dictionary, indices: np.ndarray) -> np.ndarray:
    pool, _, rows = shard.take(indices)
    return pool[rows]


def _spread(shard: Dictionary, _: None) -> Spread:
    return shard.spread()
