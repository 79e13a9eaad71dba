"""The default on sets of signals, beside what a user would otherwise try.

    python scripts/benchmarks/signals.py [SET.npz ...] [--methods default 1-NN DTW MiniROCKET]

A set has x_train, y_train, x_test and y_test, and NaN in its gaps. The default sets are those in
the folder ucr/ of DISTSPARSE_DATA. MiniROCKET needs aeon, and that column may be run by itself in
an environment without distsparse. The peers get padded signals stretched to the full length.
Accuracies are in percent, and times in seconds on one thread. "cluster" is FrameletClustering on
both parts, with the labels of the first, and "flat cluster" the same without `image_shape`.
"""

import argparse
import os
import time
from functools import partial
from pathlib import Path

import numba
import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits


def default(train, labels, test):
    from distsparse import SparseRepresentationClassifier

    model = SparseRepresentationClassifier(image_shape=train.shape[1:2], n_jobs=1)
    seconds = seconds_of(model.fit, train, labels)
    choices, answers = model.choices_, model.explain(test)
    views = [name for name in ("z_score", "slope") if choices[name]]
    return model.classes_[answers.probabilities.argmax(axis=1)], {
        "fit": seconds,
        "confidence": 100 * answers.confidence.mean(),
        "code's vote": choices["weights"].get("code", 0),
        "chosen": " ".join([str(choices["shifts"]), *views, choices.get("conversion", "")]),
    }


def cluster(train, labels, test, is_flat=False):
    from distsparse import FrameletClustering

    signals, (names, classes) = np.vstack([train, test]), np.unique(labels, return_inverse=True)
    model = FrameletClustering(image_shape=None if is_flat else train.shape[1:2], n_jobs=1)
    signals = stretched(signals).reshape(len(signals), -1) if is_flat else signals
    found = model.fit_predict(signals, np.append(classes, [-1] * len(test)))
    return names[found[len(train) :]], {}


def nearest(train, labels, test):
    train, test = (stretched(part).reshape(len(part), -1) for part in (train, test))
    return KNeighborsClassifier(1).fit(train, labels).predict(test), {}


def warped(train, labels, test):
    references = np.ascontiguousarray(stretched(train).transpose(2, 1, 0), np.float32)
    queries = np.ascontiguousarray(stretched(test).transpose(0, 2, 1), np.float32)
    return labels[[warping_costs(query, references).argmin() for query in queries]], {}


def minirocket(train, labels, test):
    from aeon.classification.convolution_based import MiniRocketClassifier

    model = MiniRocketClassifier(random_state=0, n_jobs=1)
    seconds = seconds_of(model.fit, stretched(train), labels)
    return model.predict(stretched(test)), {"MiniROCKET's fit": seconds}


@numba.njit(fastmath=True)
def warping_costs(query, references):
    """DTW with no window, from (steps, channels) to each of (steps, channels, references)."""
    length, n_channels, count = references.shape
    above = np.full((length + 1, count), 1e30, np.float32)
    row = above.copy()
    above[0] = 0
    for step in range(length):
        row[0] = 1e30
        for other in range(length):
            cell, left, up, corner = row[other + 1], row[other], above[other + 1], above[other]
            for each in range(count):
                cell[each] = min(left[each], up[each], corner[each])
            for channel in range(n_channels):
                value, values = query[step, channel], references[other, channel]
                for each in range(count):
                    cell[each] += (value - values[each]) * (value - values[each])
        above, row = row, above
    return above[length]


def stretched(signals):
    """(signals, channels, steps), without gaps."""
    channels = np.atleast_3d(signals).transpose(0, 2, 1).astype(float, order="C")
    for channel in channels.reshape(-1, signals.shape[1]):
        known = np.flatnonzero(~np.isnan(channel))
        channel[:] = np.interp(np.linspace(0, known[-1], len(channel)), known, channel[known])
    return channels


def seconds_of(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


METHODS = {
    "default": default,
    "1-NN": nearest,
    "DTW": warped,
    "MiniROCKET": minirocket,
    "cluster": cluster,
    "flat cluster": partial(cluster, is_flat=True),
}


def measure(path, methods):
    with np.load(path) as data:
        figures = {"signals": "×".join(map(str, data["x_train"].shape))}
        for name in methods:
            answers, facts = METHODS[name](data["x_train"], data["y_train"], data["x_test"])
            figures |= {name: 100 * np.mean(answers == data["y_test"]), **facts}
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS)[:3])
    parser.add_argument("--csv", help="a file for the table")
    asked = parser.parse_args()
    paths = asked.sets or sorted(Path(os.environ["DISTSPARSE_DATA"], "ucr").glob("*.npz"))
    with threadpool_limits(1):
        measure(min(paths, key=os.path.getsize), asked.methods)  # Kernels compile or load.
        table = pd.DataFrame([measure(path, asked.methods) for path in paths])
    table.index = [path.stem for path in paths]
    if asked.csv:
        table.to_csv(asked.csv)
    table.loc["mean"] = table.mean(numeric_only=True)
    print(table.round(2).to_string(na_rep=""))
