"""A small table of trees in three overlapping classes, of which a few have labels."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_blobs

NAMES = np.array(["ash", "birch", "cedar"])
POINTS, TRUTH = make_blobs(500, 6, centers=3, cluster_std=3, random_state=0)
POINTS = POINTS.round(3)
IDS = np.array([f"tree-{number}" for number in range(len(TRUTH))])


def table(rows, labelled=()):
    labels = np.where(np.isin(rows, labelled), NAMES[TRUTH[rows]], "")
    return pd.DataFrame(POINTS[rows]).add_prefix("x").assign(id=IDS[rows], label=labels)


def write_labels(path, labels):
    """`labels` has a class for some rows, or for ids."""
    ids = [key if isinstance(key, str) else IDS[key] for key in labels]
    pd.DataFrame({"id": ids, "label": labels.values()}).to_csv(path, index=False)
    return path


def true_labels(rows):
    return dict(zip(rows, NAMES[TRUTH[list(rows)]], strict=True))
