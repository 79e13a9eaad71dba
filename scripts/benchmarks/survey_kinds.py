"""The survey's cases for mixed tables, text and counts, and for the cost of the companions."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, normalize
from survey_cases import INTERFACES, ODD_SHAPES, Case, run_job, tenfold
from survey_data import counts, few_labels, mixed_table, split, table, texts

import distsparse as ds

QUERIES = 1000
NO_ENCODER = {"encoder": None}  # Those have a benchmark of their own.


def forest():
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["kind8", "kind9", "kind10"]),
        (FunctionTransformer(lambda dates: dates.astype(np.int64)), ["seen"]),
        ("passthrough", make_column_selector("^x")),
    )
    return make_pipeline(columns, RandomForestClassifier(n_jobs=-1))


def on_words():
    words = make_column_transformer((TfidfVectorizer(sublinear_tf=True), "text"))
    return make_pipeline(words, LogisticRegression())


def on_log_counts():
    logged = FunctionTransformer(lambda X: (1e4 * normalize(X, "l1")).log1p())
    return make_pipeline(logged, TruncatedSVD(50), LogisticRegression(max_iter=1000))


KINDS = {
    "Mixed table": (mixed_table, "Random forest", forest),
    "Text": (texts, "Logistic, TF-IDF", on_words),
    "Counts": (counts, "Logistic, 50 components", on_log_counts),
}


def classifier(kind, n):
    data, _, peer = KINDS[kind]
    X, labels, queries = split(data(n + QUERIES), QUERIES)
    makers = partial(ds.make_classifier, **NO_ENCODER), peer
    return [lambda make=make: make().fit(X, labels).predict(queries) for make in makers]


def clustering(kind, n):
    """The peer learns from the labelled samples alone, which come first, and labels them all."""
    data, _, peer = KINDS[kind]
    X, labels = data(n)
    known = np.count_nonzero((given := few_labels(labels)) >= 0)
    return (
        partial(ds.FrameletClustering(**NO_ENCODER).fit, X, given),
        lambda: peer().fit(X[:known], labels[:known]).predict(X),
    )


def saved(name, X, labels):
    """The input, and the options that go with it. A label of -1 is none."""
    cells = pd.Series(labels, name="label").map("c{}".format).where(labels >= 0)
    if sparse.issparse(X):
        sparse.save_npz(f"{name}.npz", X)
        cells.reset_index(name="label").rename(columns={"index": "sample"}).to_csv(
            f"{name}.csv", index=False
        )
        return f"{name}.npz", {"labels": f"{name}.csv"}
    X.reset_index(drop=True).assign(label=cells).to_csv(f"{name}.csv", index=False)
    return f"{name}.csv", {}


def job(name, kind, interface, n):
    """A job on files, beside the estimator on the same samples."""
    if name == "cluster":
        X, labels = KINDS[kind][0](n)
        path, options = saved("data", X, few_labels(labels))
        inputs, estimator = [path], clustering(kind, n)[0]
    else:
        X, labels, queries = split(KINDS[kind][0](n + QUERIES), QUERIES)
        path, options = saved("train", X, labels)
        inputs = [path, saved("queries", queries, np.full(QUERIES, -1))[0]]
        estimator = classifier(kind, n)[0]
    options["encoder"] = None if interface == "function" else "none"
    return partial(run_job, name, inputs, options, interface), estimator


def companions(name, shape, n):
    X, labels = table(n + QUERIES, **shape)

    def run(companions):
        if name == "cluster":
            return ds.FrameletClustering(companions=companions).fit(X[:n], few_labels(labels[:n]))
        return ds.make_classifier(companions=companions).fit(X[:n], labels[:n]).predict(X[n:])

    return partial(run, "auto"), partial(run, None)


def kind_cases():
    for kind, (_, peer, _) in KINDS.items():
        sizes = tenfold(2000)
        yield Case(f"{kind}, classifier", sizes, "samples", peer, partial(classifier, kind))
        yield Case(f"{kind}, clustering", sizes, "samples", peer, partial(clustering, kind))
        for name, interface in itertools.product(("classify", "cluster"), INTERFACES):
            prepare = partial(job, name, kind, interface)
            yield Case(f"{kind}, `{name}`, {interface}", (2000,), "samples", "Estimator", prepare)


def companion_cases():
    for name in ("classify", "cluster"):
        feature, peer = f"Companions, `{name}`", "Without them"
        yield Case(feature, tenfold(2000), "rows", peer, partial(companions, name, {}))
        for unit, shape in ODD_SHAPES.items():
            yield Case(feature, (2000,), f"rows, {unit}", peer, partial(companions, name, shape))


SECTIONS = {"Kinds of data": kind_cases, "Companions": companion_cases}
