"""The survey's generated inputs."""

import numpy as np
import pandas as pd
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


def mixed_table(n):
    """Numbers in unlike units with gaps, categories of few and of many values, and a date."""
    (X, labels), random = table(n, 12), np.random.default_rng(1)
    numbers = np.where(random.random((n, 8)) < 0.05, np.nan, X[:, :8] * 10.0 ** np.arange(8))
    frame = pd.DataFrame(numbers.round(3)).add_prefix("x")
    for column, n_values in ((8, 3), (9, 10), (10, 40)):
        frame[f"kind{column}"] = [f"k{value}" for value in pd.cut(X[:, column], n_values).codes]
    days = pd.to_timedelta((300 * X[:, 11]).round(), "D")
    return frame.assign(seen=pd.Timestamp("2024-01-01") + days), labels


def texts(n):
    """Twelve made-up words each, by Zipf's law. A third follow their class's own ranking."""
    random, labels = np.random.default_rng(0), np.arange(n) % 10
    words = np.array(["".join(random.choice(list("aeioubdgklmnprst"), 6)) for _ in range(5000)])
    ranks = random.zipf(1.3, (n, 12)) + 450 * (labels[:, None] + 1) * (np.arange(12) % 3 == 0)
    return pd.DataFrame({"text": list(map(" ".join, words[ranks % len(words)]))}), labels


def counts(n, n_genes=2000):
    """Cells of unlike depths, in which most genes are not seen."""
    (X, labels), random = table(n, n_genes), np.random.default_rng(1)
    rates = np.exp(X + random.normal(-3, 1, n_genes) + random.normal(0, 0.5, (n, 1)))
    return sparse.csr_array(random.poisson(rates).astype(np.float32)), labels


def signals(n, length):
    """A pattern for each class, at any time and with noise."""
    random, labels = np.random.default_rng(0), np.arange(n) % 5
    patterns = ndimage.gaussian_filter1d(random.normal(size=(5, length)), length / 40)
    times = (np.arange(length) + random.integers(length, size=(n, 1))) % length
    return patterns[labels[:, None], times] + random.normal(0, patterns.std(), (n, length)), labels


def scene(side, n_bands=20):
    """Square fields under noise, and a map that labels a hundred pixels."""
    random = np.random.default_rng(0)
    truth = random.integers(1, 6, (side // 10 + 1,) * 2).repeat(10, 0).repeat(10, 1)[:side, :side]
    labels, rows = np.zeros_like(truth), random.choice(truth.size, 100, replace=False)
    labels.flat[rows] = truth.flat[rows]
    noise = random.normal(0, 3, (side, side, n_bands))
    return (random.normal(size=(6, n_bands))[truth] + noise).astype(np.float32), labels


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
