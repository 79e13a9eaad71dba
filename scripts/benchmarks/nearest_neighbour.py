"""Nearest neighbour against scikit-learn's, fitting and predicting, on one core and on all."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits
from workloads import best_seconds, mnist, use_own_blas_kernel

from distsparse import make_classifier


def workloads():
    images, labels, queries, _ = mnist()
    images, queries = images.reshape(-1, 784).astype(float), queries.reshape(-1, 784).astype(float)
    yield "MNIST 3,500 x 1,000", images[:3500], labels[:3500], queries[:1000]
    yield "MNIST 60,000 x 2,000", images, labels, queries[:2000]
    X, y = load_digits(return_X_y=True)
    yield "digits 1,000 x 797", X[:1000], y[:1000], X[1000:]
    random = np.random.default_rng(0)
    for width, size in ((3, 100_000), (10, 10_000), (50, 20_000)):
        points = random.normal(size=(size + size // 4, width))
        name = f"{width} normal features, {size:,} x {size // 4:,}"
        yield name, points[:size], random.integers(10, size=size), points[size:]


def compare(X, y, queries, n_jobs):
    models = make_classifier("nn", n_jobs=n_jobs), KNeighborsClassifier(1, n_jobs=n_jobs)
    with threadpool_limits(1 if n_jobs == 1 else None):
        (ours, found), (theirs, expected) = (
            best_seconds(lambda model=model: model.fit(X, y).predict(queries), within=0.5)
            for model in models
        )
    n_different = np.count_nonzero(found != expected)
    return f"{ours:.4f} s against {theirs:.4f} s, {theirs / ours:.1f}x, {n_different} differ"


if __name__ == "__main__":
    use_own_blas_kernel()
    make_classifier("nn").fit(np.eye(9), np.arange(9) % 2).predict(np.eye(9))
    for name, *problem in workloads():
        print(f"{name}: one core {compare(*problem, 1)}; all {compare(*problem, -1)}", flush=True)
