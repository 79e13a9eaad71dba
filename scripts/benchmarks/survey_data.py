"""The survey's generated inputs."""

import numpy as np
from scipy import ndimage, sparse


def table(n, width=64, n_classes=10, distinct=None):
    """Overlapping classes on a curved surface of five dimensions, with noise."""
    random = np.random.default_rng(0)
    labels = np.arange(distinct or n) % n_classes
    latent = 2 * random.normal(size=(n_classes, 5))[labels] + random.normal(size=(len(labels), 5))
    X = np.sin(latent @ random.normal(0, 0.25, (5, width)) + random.uniform(0, 6, width))
    X += random.normal(0, 0.05, X.shape)
    rows = np.arange(n) % len(labels)
    return X[rows], labels[rows]


def pictures(n):
    X, labels = table(n, 256)
    return ndimage.gaussian_filter(X.reshape(-1, 16, 16), (0, 1, 1)), labels


def split(data, n_queries):
    X, labels = data
    return X[n_queries:], labels[n_queries:], X[:n_queries]


def few_labels(labels):
    return np.where(np.arange(len(labels)) < 5 * (labels.max() + 1), labels, -1)


def hub_graph(n):
    """Ten communities, in which some vertices have thousands of edges."""
    random = np.random.default_rng(0)
    heads, strays = np.repeat(np.arange(n), 8), random.random(8 * n) < 0.1
    tails = (n // 10 * random.random(8 * n) ** 4).astype(int) * 10 + (heads + strays) % 10
    edges = sparse.csr_matrix((1.0 * (heads != tails), (heads, tails)), (n, n))
    return edges + edges.T, np.arange(n) % 10
