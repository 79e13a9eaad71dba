"""Both jobs on raw tables and text, from files. Usage: kinds.py [SECTION ...]

DISTSPARSE_DATA names the folder of data sets. Only the column of labels is named, and no encoder
is used. All figures are percentages of the rows that had no label.
"""

import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from deciding import baselines, in_proportion, show
from graph_data import draw

import distsparse

DATA = Path(os.environ["DISTSPARSE_DATA"])


def raw(name, header=True):
    """A file's cells as they are written."""
    return pd.read_csv(DATA / name, dtype=str, keep_default_na=False, header=0 if header else None)


def classes_of(column):
    return np.unique(column, return_inverse=True)[1]


def errors(frame, label, known, jobs=("classify", "cluster")):
    """Each job's error and unanswered share, with the labels of the `known` rows."""
    header = isinstance(label, str)
    options = {"label_column": label if header else label + 1, "encoder": None}
    partly = frame.copy()
    partly.loc[~known, label] = ""
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, part in (("known", frame[known]), ("rest", frame[~known]), ("partly", partly)):
            part.to_csv(f"{folder}/{name}.csv", index=False, header=header)
        for job in jobs:
            names = ["known", "rest"] if job == "classify" else ["partly"]
            files = [f"{folder}/{name}.csv" for name in names]
            cube = getattr(distsparse, job)(*files, f"{folder}/{job}.zarr", **options)
            answers = cube["label"].to_numpy()[slice(None) if job == "classify" else ~known]
            truth = frame[label][~known].str.strip().to_numpy().astype(answers.dtype)
            found[job] = 100 * np.mean(answers != truth)
            found[f"{job} unanswered"] = 100 * np.mean(cube["status"].to_numpy() != 1)
    return found


def drawn(name, frame, label, n_labels, n_draws):
    truth = classes_of(frame[label])
    rows = [
        {"data": name, **errors(frame, label, in_proportion(truth, n_labels, seed) >= 0)}
        for seed in range(n_draws)
    ]
    show(rows, "data")


def titanic():
    drawn("Titanic, 200 labels", raw("formats/titanic.csv"), "survived", 200, 5)


def adult():
    drawn("Adult, 2,000 labels", raw("formats/adult-train.csv.gz", False), 14, 2000, 2)


def small():
    drawn("penguins, 30 labels", raw("formats/penguins.csv"), "species", 30, 1)
    drawn("horse-colic, 100 labels", raw("formats/horse-colic.csv", False), 23, 100, 1)


def emptied():
    """A tenth of the cells emptied. The baselines get one-hot codes, and medians in the gaps."""
    rows = []
    for path in sorted((DATA / "tables").glob("*.csv")):
        cells, typed = raw(path), pd.read_csv(path).drop(columns="label")
        is_emptied = np.random.default_rng(0).random(typed.shape) < 0.1
        cells[typed.columns] = cells[typed.columns].mask(is_emptied, "")
        coded = pd.get_dummies(typed.mask(is_emptied), dtype=float)
        truth = classes_of(cells["label"])
        given = in_proportion(truth, 300, 0)
        peers = baselines(coded.fillna(coded.median()).fillna(0).to_numpy(float), truth, given)
        figures = errors(cells, "label", given >= 0) | {"hindsight": min(peers.values())}
        rows.append({"table": path.stem, "all": "mean", **figures})
    show(rows, "table")
    show(rows, "all")


def text():
    frame = raw("banking77.csv")
    known = draw(classes_of(frame["label"]), [10] * 77, 0) >= 0
    show([{"data": "banking77, 10 per class", **errors(frame, "label", known)}], "data")


SECTIONS = {f.__name__: f for f in (titanic, adult, small, emptied, text)}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
