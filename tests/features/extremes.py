"""Feeds extreme finite values to the estimators. `test_guards.py` runs it with bounds checks on."""

import warnings

import numpy as np
from scipy import sparse

from distsparse import FrameletClustering, make_classifier

LARGEST = np.finfo(float).max
EXTREMES = np.array([LARGEST, 1e300, 1e155, 9.97e36, 1e-160, 1e-320, 5e-324])
LABELS = np.arange(48) % 3


def spoil(values, random):
    """Make some cells, rows or columns extreme, or scale them to an extreme."""
    values = values.copy()
    for _ in range(random.integers(1, 4)):
        rows, columns = (random.random(n) < random.choice([0.03, 0.3, 1]) for n in values.shape)
        rows[random.integers(len(rows))] = columns[random.integers(len(columns))] = True
        part = np.ix_(rows, columns)
        signs = random.choice([-1, 1], values[part].shape if random.random() < 0.5 else None)
        shares = random.random(values[part].shape) if random.random() < 0.5 else 1
        values[part] = random.choice(EXTREMES) * signs * shares
    return values


def forms(values):
    """A table, images, a narrow table, and wide sparse rows."""
    wide = sparse.hstack([sparse.csr_array(values), sparse.csr_array((len(values), 5000))], "csr")
    return values, values.reshape(-1, 8, 8), values[:, :3], wide


def check(seed):
    random = np.random.default_rng(seed)
    clean = random.normal(size=(3, 64))[LABELS] + random.normal(size=(48, 64))
    train = forms(spoil(clean, random) if seed % 5 else clean)[seed % 4]
    queries = forms(spoil(clean, random))[seed % 4]
    switches = {name: random.random() < 0.5 for name in ("standardize", "whiten")}
    switches |= {"equalize": seed % 8 == 1, "deskew": True} if seed % 4 == 1 else {}
    other = [{"normalize": None, "penalty": "auto"}, {"reduction": "eigenmaps"}, switches][seed % 3]
    for method, params in [("auto", {}), ("auto", other), ("nn", {})]:
        found = make_classifier(method, n_jobs=1, **params).fit(train, LABELS).explain(queries)
        assert np.isfinite(found.residual).all()
        assert np.isfinite(found.confidence).all()
    model = FrameletClustering(n_jobs=1).fit(train, np.where(np.arange(48) < 12, LABELS, -1))
    assert np.isfinite(model.confidence_).all()
    assert np.isfinite(model.predict_proba(queries)).all()


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    for seed in range(60):
        print("Seed", seed, flush=True)
        check(seed)
