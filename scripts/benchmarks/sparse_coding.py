"""`sparse_code` beside SPAMS on one core, preparation included.

    python scripts/benchmarks/sparse_coding.py [WORKLOADS]

The dictionary is 350 MNIST digits per class, and the queries are test digits.
"""

import sys
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits
from workloads import best_seconds, draw_per_class, mnist, spams_lasso, use_own_blas_kernel

from distsparse import make_classifier, sparse_code


class Workload(NamedTuple):
    atoms: np.ndarray
    queries: np.ndarray
    penalty: float
    groups: np.ndarray | None = None
    sums: np.ndarray | None = None


def workloads():
    train, labels, test, _ = mnist()
    chosen = draw_per_class(labels, 350, seed=0)

    def features(method, n_components, n_queries, dtype=np.float64):
        model = make_classifier(method, n_components=n_components).fit(
            train[chosen], labels[chosen]
        )
        queries = model.training_.features_of(test[:n_queries])
        return model.atoms_.shifted.held().atoms.astype(dtype), queries.astype(dtype)

    def sums(n_atoms, n_groups):
        return np.arange(n_atoms) % n_groups, np.eye(n_groups)[0]

    return {
        "A": lambda: Workload(*features("yang", 100, 1000), 0.0, *sums(3500, 1)),
        "B": lambda: Workload(*features("tsrc-2d", 100, 1000), 0.0, *sums(31500, 9)),
        "C": lambda: Workload(*features("yang", 100, 1000, np.float32), 0.05),
        "D": lambda: Workload(*features("tsrc-2d", 100, 1000, np.float32), 0.05),
        "E": lambda: Workload(*features("yang", None, 32), 0.0, *sums(3500, 1)),
    }


def spams_code(atoms, queries, penalty, groups, sums):
    """A penalty of 1e-6 stands for equality, and the sums are extra rows."""
    if sums is not None:
        atoms = np.hstack([atoms, np.eye(len(sums))[groups]])
        queries = np.hstack([queries, np.tile(sums, (len(queries), 1))])
    return spams_lasso(atoms, queries, penalty or 1e-6, n_threads=1)


def main(names):
    print("workload  ours ms  SPAMS ms  ratio  worst gap  median ‖x‖₁ difference")
    for name in names:
        work = workloads()[name]()
        spams_lasso(np.eye(2), np.eye(2), 0.1)
        with threadpool_limits(1):
            sparse_code(*work._replace(queries=work.queries[:2]))
            ours, codes = best_seconds(lambda work=work: sparse_code(*work, n_jobs=1))
            theirs, coef = best_seconds(lambda work=work: spams_code(*work), within=2)
        norms = abs(codes.coef).sum(axis=1)
        difference = np.median(np.abs(np.ravel(abs(coef).sum(axis=1)) / norms - 1))
        each = 1e3 / len(work.queries)
        print(
            f"{name:8}  {ours * each:7.3f}  {theirs * each:8.2f}  {theirs / ours:5.1f}"
            f"  {codes.gap.max():9.0e}  {difference:.0e}",
            flush=True,
        )
        if name == "D":
            compare_sum_and_cores(work)


def compare_sum_and_cores(work):
    work = work._replace(queries=np.tile(work.queries, (3, 1)))
    calls = [
        lambda: sparse_code(*work, n_jobs=1),
        lambda: sparse_code(*work._replace(sums=[1]), n_jobs=1),
        lambda: sparse_code(*work, n_jobs=2),
    ]
    with threadpool_limits(1):  # In turns, since the machine's speed drifts.
        turns = [[best_seconds(call, at_most=1)[0] for call in calls] for _ in range(6)]
    plain, summed, two = np.min(turns, axis=0)
    print(
        f"D with one sum takes {summed / plain:.2f}× as long; two cores are {plain / two:.2f}× one"
    )


if __name__ == "__main__":
    use_own_blas_kernel()
    main(sys.argv[1] if len(sys.argv) > 1 else "ABCDE")
