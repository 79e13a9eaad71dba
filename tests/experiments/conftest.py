import numpy as np
import pytest
from sklearn.datasets import load_digits, make_classification

from distsparse.experiments import sources


@pytest.fixture(autouse=True)
def _no_downloads(monkeypatch, tmp_path):
    monkeypatch.setattr(sources, "DOWNLOADS", {})
    monkeypatch.setattr(sources, "cache_folder", lambda: tmp_path / "cache")


@pytest.fixture
def small_sets(monkeypatch, tmp_path):
    """Small stand-ins for the papers' data sets, in the folder that DISTSPARSE_DATA names."""
    folder = tmp_path / "data"
    folder.mkdir()
    digits = load_digits()
    images, y = digits.images.astype(np.uint8), digits.target
    kept = np.isin(y, (4, 9))
    train, test = np.flatnonzero(kept)[:300], np.flatnonzero(kept)[300:350]
    np.savez(
        folder / "mnist",
        x_train=images[train],
        y_train=y[train],
        x_test=images[test],
        y_test=y[test],
    )
    np.savez(folder / "orl", images=images[:100], labels=y[:100])
    for name, seed in (("leukemia", 0), ("lung", 1)):
        X, y = make_classification(44, 60, n_clusters_per_class=1, class_sep=4, random_state=seed)
        np.savez(folder / name, X=X, y=y)
    X, y = make_classification(200, 4, n_clusters_per_class=1, class_sep=3, random_state=0)
    np.savetxt(folder / "banknote.csv", np.column_stack([X, y]), delimiter=",")
    monkeypatch.setenv("DISTSPARSE_DATA", str(folder))
    return folder
