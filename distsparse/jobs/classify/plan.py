"""Choosing where a dictionary lives, from the workers' memory limits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from distsparse.errors import InputError
from distsparse.estimators.base import ResidualClassifier
from distsparse.features.reductions import n_features_of
from distsparse.jobs.classify.training import Profile
from distsparse.jobs.dask.placement import enlarged, may_grow, wait_for_room
from distsparse.jobs.runtime.executors import Worker
from distsparse.jobs.runtime.run import Run

Kind = Literal["held", "sharded", "regenerated"]

# Dask starts to spill at 70% of a limit. A worker needs some of that for libraries and queries.
_USABLE_SHARE, _OVERHEAD_BYTES = 0.7, 450e6
_FEWEST_FEATURES = 30  # That automatic tuning reduces to.


@dataclass(frozen=True)
class Needs:
    """The bytes that a classifier's atoms take, and its samples, from which they regenerate."""

    atoms: float
    samples: float
    divisible: bool

    @classmethod
    def of(cls, classifier: ResidualClassifier) -> Needs:
        samples, atoms = classifier.training_.numbers, classifier.atoms_
        if sparse.issparse(samples):
            rows = sparse.csr_array(samples)
            n_bytes = rows.data.nbytes + rows.indices.nbytes
        else:
            n_bytes = math.prod(samples.shape) * samples.dtype.itemsize
        if atoms is None:
            n_values = classifier.n_atoms_ * n_features_of(classifier.training_.chain)
            return cls(12 * n_values, n_bytes, divisible=False)
        return cls(atoms.held_bytes, n_bytes, atoms.divisible)

    @classmethod
    def at_least(cls, profile: Profile) -> Needs:
        """What is known before fitting."""
        # A sparse sample may hold a single value, however wide it is.
        width = 1 if profile.sparse else math.prod(profile.layout.shape)
        occlusion = profile.parameters.get("occlusion")
        n_features = profile.parameters.get("n_components", "auto") or width
        if n_features == "auto":
            n_features = width if occlusion else _FEWEST_FEATURES
        samples = profile.n_samples * width * np.dtype(profile.layout.dtype).itemsize
        return cls(6 * profile.n_samples * min(n_features, width), samples, not occlusion)


@dataclass(frozen=True)
class Plan:
    """Every worker holds all atoms; or each holds a shard; or each regenerates a shard's."""

    kind: Kind
    needs: Needs

    def __str__(self) -> str:
        how = {
            "held": "held whole by each worker",
            "sharded": "sharded over the workers",
            "regenerated": f"regenerated in each round from {_size(self.needs.samples)} of samples",
        }
        return f"a dictionary of {_size(self.needs.atoms)}, {how[self.kind]}"


def plan_for(needs: Needs, run: Run) -> Plan:
    """The plan for this run's workers. Before a refusal, a cluster is asked to grow."""

    def fits(workers: Sequence[Worker]) -> bool:
        return _quickest_kind(needs, workers) is not None

    workers = run.workers()
    if not fits(workers) and may_grow(run) and enlarged(workers, fits):
        workers = wait_for_room(run, fits)
    return choose_plan(needs, workers)


def choose_plan(needs: Needs, workers: Sequence[Worker]) -> Plan:
    """The quickest plan that fits. If none does, refuse."""
    if kind := _quickest_kind(needs, workers):
        return Plan(kind, needs)
    rooms = [room_of(worker) for worker in workers]
    if not needs.divisible:
        raise InputError(
            f"This method needs its {_size(needs.atoms)} of atoms on every worker, and one has "
            f"room for {_size(min(rooms))}. Raise `memory_limit`, or use fewer features."
        )
    raise InputError(
        f"The workers have room for {_size(sum(rooms))} in all, which holds neither the dictionary "
        f"({_size(needs.atoms)} or more) nor its samples ({_size(needs.samples)}). "
        "Add workers, raise `memory_limit`, or use fewer `n_components`."
    )


def _quickest_kind(needs: Needs, workers: Sequence[Worker]) -> Kind | None:
    rooms = [room_of(worker) for worker in workers]
    if needs.atoms <= min(rooms):
        return "held"
    if needs.divisible and needs.atoms <= sum(rooms):
        return "sharded"
    if needs.divisible and needs.samples <= sum(rooms):
        return "regenerated"
    return None


def room_of(worker: Worker) -> float:
    """The bytes that a worker can give to a dictionary."""
    return max(_USABLE_SHARE * worker.memory - _OVERHEAD_BYTES, 0.05 * worker.memory)


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{max(n_bytes / 1e6, 0.1):,.1f} MB"
