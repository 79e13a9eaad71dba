"""A clustering as the model of `classify`."""

import numpy as np
import pytest
from scipy import sparse

from distsparse import FrameletClustering, InputError, classify, cluster, load_model, save_model
from distsparse.cli.app import main
from tests.jobs.cluster.trees import NAMES, POINTS, TRUTH, table

FITTED, NEW = np.arange(400), np.arange(400, 500)


@pytest.fixture(scope="module")
def clustering(tmp_path_factory):
    location = tmp_path_factory.mktemp("clustering") / "trees.zarr"
    cluster(table(FITTED, range(30)), location, partitions=2)
    return location


def test_workers_give_the_estimators_answers(clustering, tmp_path, client, monkeypatch):
    monkeypatch.setattr("distsparse.jobs.classify.blocks.block_size", lambda *_, **__: 30)
    labels = np.where(FITTED < 30, NAMES[TRUTH[FITTED]], "")
    expected = FrameletClustering().fit(POINTS[FITTED], labels).predict_proba(POINTS[NEW])
    queries = table(NEW, NEW).iloc[:, ::-1]
    cube = classify(clustering, queries, tmp_path / "answers.zarr", client=client)

    np.testing.assert_array_equal(cube["label"], NAMES[expected.argmax(axis=1)])
    np.testing.assert_allclose(cube["confidence"], expected.max(axis=1), atol=1e-3)
    assert cube.attrs["summary"]["accuracy"] == np.mean(expected.argmax(axis=1) == TRUTH[NEW]) > 0.9
    distances = np.linalg.norm(POINTS[NEW, None] - POINTS[FITTED], axis=2)
    places = np.take_along_axis(distances.argsort().argsort(), cube["atom_sample"].values, axis=1)
    assert np.median(places) < 20


def test_the_commands_take_a_saved_clustering_and_fill_gaps(clustering, tmp_path, capsys):
    save_model(load_model(clustering), model := tmp_path / "model.zarr")
    queries = table(NEW, NEW)
    queries.loc[:4, "x2"] = np.nan
    queries.to_csv(tmp_path / "new.csv", index=False)
    answers = tmp_path / "answers.zarr"
    assert main(f"classify {model} {tmp_path}/new.csv -o {answers}".split()) == 0
    assert "100 done" in capsys.readouterr().out
    assert main(f"export {answers} -o {tmp_path}/answers.csv".split()) == 0
    assert main(f"report {answers} -o {tmp_path}/answers.html".split()) == 0


def test_queries_in_other_units_are_refused_or_doubted(clustering, tmp_path):
    queries = table(NEW).assign(x3=lambda frame: 1000 * frame["x3"])
    with pytest.raises(InputError, match=r"other units.*'x3'"):
        classify(clustering, queries, tmp_path / "a.zarr")
    cube = classify(clustering, queries, tmp_path / "b.zarr", unit_check=False)
    assert cube["unfamiliar"].mean() > 0.9
    assert cube["confidence"].median() < 0.4


def test_what_a_clustering_cannot_do_is_refused(clustering, tmp_path):
    with pytest.raises(InputError, match="Leave out `method`, `codes`"):
        classify(clustering, table(NEW), tmp_path / "out.zarr", method="nn", codes=True)
    path = sparse.eye_array(40, k=1)
    cluster(table(FITTED[:40], range(9)), tmp_path / "path.zarr", graph=path, features="none")
    with pytest.raises(InputError, match="graph alone"):
        classify(tmp_path / "path.zarr", table(NEW), tmp_path / "out.zarr")
    assert not (tmp_path / "out.zarr").exists()
