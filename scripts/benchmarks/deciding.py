"""Both defaults beside the usual tools, on the same draws. Usage: deciding.py [SECTION ...]

DISTSPARSE_DATA names the folder of data sets. All figures are percentages.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from graph_data import archive, draw, mnist
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from distsparse import FrameletClustering, SparseRepresentationClassifier

DRAWS = range(int(os.environ.get("FIRST_DRAW", 0)), int(os.environ.get("FIRST_DRAW", 0)) + 3)
BASELINES = {
    "logistic": lambda: make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)),
    "svm": lambda: make_pipeline(StandardScaler(), SVC(C=3)),
    "forest": lambda: RandomForestClassifier(random_state=0),
}


def show(rows, *keys):
    means = pd.DataFrame(rows).groupby(list(keys), sort=False).mean(numeric_only=True)
    print(means.round(2).to_string(), end="\n\n", flush=True)
    return means


def coded_tables():
    """Each table one-hot coded and filled with medians, as every method gets it."""
    for path in sorted(Path(os.environ["DISTSPARSE_DATA"], "tables").glob("*.csv")):
        frame = pd.read_csv(path)
        truth = np.unique(frame.pop("label").astype(str), return_inverse=True)[1]
        coded = pd.get_dummies(frame, dtype=float)
        yield path.stem, coded.fillna(coded.median()).fillna(0).to_numpy(float), truth


def in_proportion(truth, size, seed):
    """At most half of the rows, and at least two of each class."""
    counts = np.bincount(truth) * min(size / len(truth), 0.5)
    return draw(truth, np.maximum(counts.round().astype(int), 2).tolist(), seed)


def calibration_error(confidence, is_right):
    bins = np.minimum((10 * confidence).astype(int), 9)
    return 100 * np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins)


def baselines(X, truth, given):
    known = given >= 0
    return {
        name: 100 - 100 * make().fit(X[known], given[known]).score(X[~known], truth[~known])
        for name, make in BASELINES.items()
    }


def ours(X, truth, given):
    known = given >= 0
    classifier = SparseRepresentationClassifier(n_jobs=1).fit(X[known], given[known])
    clustering = FrameletClustering(n_jobs=1).fit(X, given)
    found = {"overruled": 100 * np.mean(clustering.transduction_[known] != given[known])}
    for job, model, probabilities in (
        ("classify", classifier, classifier.predict_proba(X[~known])),
        ("cluster", clustering, clustering.label_distributions_[~known]),
    ):
        is_right = probabilities.argmax(axis=1) == truth[~known]
        found[job] = error = 100 - 100 * is_right.mean()
        found[f"{job} ECE"] = calibration_error(probabilities.max(axis=1), is_right)
        found[f"{job} off by"] = abs(100 * model.expected_error_ - error)
    return found


def tables():
    rows = []
    for name, X, truth in coded_tables():
        for size in (50, 300):
            for seed in DRAWS:
                given = in_proportion(truth, size, seed)
                peers = baselines(X, truth, given)
                guess = 100 * np.mean(truth[given < 0] != np.bincount(truth).argmax())
                figures = ours(X, truth, given) | peers | {"hindsight": min(peers.values())}
                rows.append({"table": name, "labels": size, **figures, "guess": guess})
    cases = show(rows, "labels", "table")
    show(rows, "labels")
    for rival in ("hindsight", "guess"):
        behind = cases[["classify", "cluster"]].sub(cases[rival], axis=0)
        print(f"Worst case against {rival}:", behind.max().round(2).to_dict())


def balanced():
    """Ten labels of each class, where the largest has at least twice as many rows as another."""
    rows = []
    for name, X, truth in coded_tables():
        counts = np.bincount(truth)
        for seed in DRAWS if counts.max() >= 2 * counts.min() else ():
            given = draw(truth, [min(10, counts.min() // 2)] * len(counts), seed)
            figures = ours(X, truth, given) | baselines(X, truth, given)
            rows.append({"table": name, "all": "mean", **figures})
    show(rows, "table")
    show(rows, "all")


def embedded(name):
    data = archive({"CIFAR": "cifar10_dinov2s", "banking77": "banking77_minilm"}[name])
    return data["X"].astype(np.float32), data["y"].astype(int), data


def embeddings():
    """A fifth of the rows stays out of the graph, as new samples."""
    rows = []
    for name in ("CIFAR", "banking77"):
        X, truth, data = embedded(name)
        new, new_truth = X[data["split"] == 1], truth[data["split"] == 1]
        X, truth = X[data["split"] == 0], truth[data["split"] == 0]
        for per_class in (1, 5, 10):
            for seed in DRAWS:
                given = draw(truth, [per_class] * (truth.max() + 1), seed)
                known, row = given >= 0, {"data": name, "per class": per_class}
                # Embeddings of unit length need the weaker penalty.
                logistic = LogisticRegression(C=10 if name == "banking77" else 1, max_iter=300)
                for title, model in (
                    ("logistic", logistic),
                    ("classify", SparseRepresentationClassifier(n_jobs=1)),
                ):
                    row[title] = 100 - 100 * model.fit(X[known], given[known]).score(
                        X[~known], truth[~known]
                    )
                clustering = FrameletClustering(n_jobs=1).fit(X, given)
                is_right = (clustering.transduction_ == truth)[~known]
                row["cluster"] = 100 - 100 * is_right.mean()
                row["ECE fitted"] = calibration_error(clustering.confidence_[~known], is_right)
                probabilities = clustering.predict_proba(new)
                is_right = probabilities.argmax(axis=1) == new_truth
                row["ECE new"] = calibration_error(probabilities.max(axis=1), is_right)
                rows.append(row)
    show(rows, "data", "per class")


def flipped(X, truth, rate, to_nearest):
    if not to_nearest:
        return draw(truth, len(truth), 0, rate)
    centres = np.array([X[truth == label].mean(axis=0) for label in range(truth.max() + 1)])
    nearest = np.linalg.norm(centres[:, None] - centres, axis=2).argsort(axis=1)[:, 1]
    return np.where(draw(truth, len(truth), 0, rate) != truth, nearest[truth], truth)


def wrong_labels():
    X, truth, data = embedded("CIFAR")
    train = data["split"] == 0
    for kind in ("aggre", "random1", "worst"):
        yield f"CIFAR-10N {kind}", X[train], truth[train], data[f"noisy_{kind}"][train]
    questions, intents, _ = embedded("banking77")
    digits, values = mnist()
    for name, points, classes in (
        ("CIFAR", X[train], truth[train]),
        ("banking77", questions[intents < 30], intents[intents < 30]),
        ("MNIST", digits[:5000] / np.float32(255), values[:5000]),
    ):
        for rate, to_nearest in ((0.05, False), (0.05, True), (0.2, True)):
            title = f"{name} {rate:.0%} {'nearest' if to_nearest else 'uniform'}"
            yield title, points, classes, flipped(points, classes, rate, to_nearest)


def audit():
    from cleanlab.filter import find_label_issues

    rows = []
    for name, X, truth, given in wrong_labels():
        logistic = LogisticRegression(C=10 if "banking" in name else 1)
        probabilities = cross_val_predict(logistic, X, given, method="predict_proba")
        flags = {
            "F1": FrameletClustering(n_jobs=1).fit(X, given).suspect_,
            "cleanlab": find_label_issues(given, probabilities, n_jobs=1),
        }
        scores = {title: 100 * f1_score(given != truth, found) for title, found in flags.items()}
        rows.append({"labels": name, "all": "mean", **scores})
    show(rows, "labels")
    show(rows, "all")


def digits():
    X, truth = mnist()
    clean = FrameletClustering(n_jobs=1).fit(X[:60_000], truth[:60_000])
    print(f"Flagged among MNIST's 60,000 clean labels: {100 * clean.suspect_.mean():.2f}")
    X, truth = mnist((4, 9))
    corrected = []
    for seed in DRAWS:
        given = draw(truth, 500, seed, 0.2)
        found = FrameletClustering(n_jobs=1).fit_predict(X, given)
        corrected.extend((found == truth)[(given >= 0) & (given != truth)])
    print(f"Corrected among 20% flipped on 4 against 9: {100 * np.mean(corrected):.1f}")


def novelty():
    X, truth, _ = embedded("CIFAR")
    areas = []
    for hidden in range(10):
        given = draw(truth, [10 * (label != hidden) for label in range(10)], hidden)
        found = FrameletClustering(n_jobs=1).fit(X, given).novelty_
        areas.append(roc_auc_score((truth == hidden)[given < 0], found[given < 0]))
    print(f"ROC area of a CIFAR class without labels: {np.mean(areas):.3f}, least {min(areas):.3f}")


def batches():
    cells = archive("pbmc_3chem")
    X = np.log1p(1e4 * cells["counts"] / cells["total"][:, None])
    for batch in np.unique(cells["batch"]):
        known = cells["batch"] == batch
        found = FrameletClustering(n_jobs=1).fit_predict(X, np.where(known, cells["labels"], ""))
        print(f"Right, from {batch}: {100 * np.mean((found == cells['labels'])[~known]):.1f}")


SECTIONS = {f.__name__: f for f in (tables, balanced, embeddings, audit, digits, novelty, batches)}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
