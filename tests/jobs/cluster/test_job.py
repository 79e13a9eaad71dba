import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.neighbors import kneighbors_graph

from distsparse import FrameletClustering, InputError, Status, cluster
from distsparse.cli.app import main
from distsparse.jobs.cluster.job import ClusterJob
from distsparse.jobs.runtime.job import identify
from distsparse.labelling.settings import MODELS
from tests.jobs.squares import wait_until

N = 600
NAMES = np.array(["ash", "birch", "cedar"])
POINTS, TRUTH = make_blobs(N, 10, centers=3, cluster_std=4, random_state=0)
GIVEN = np.where(np.arange(N) < 45, TRUTH, -1)
IDS = np.array([f"tree-{number}" for number in range(N)])
GRAPH = sparse.csr_array(kneighbors_graph(POINTS, 6))


def data_set(points=POINTS, given=GIVEN):
    return xr.Dataset({"data": (("sample", "feature"), points), "label": ("sample", given)})


def table(points=POINTS, given=GIVEN):
    columns = {"id": IDS, "label": np.append(NAMES, "")[given]}
    return pd.DataFrame(points).add_prefix("x").assign(**columns)


@pytest.fixture
def run(tmp_path):
    outputs = (tmp_path / f"{number}.zarr" for number in range(100))
    return lambda data, **options: cluster(data, next(outputs), **{"unlabeled": -1} | options)


@pytest.mark.parametrize("options", [{}, {"model": "exact", "affinity": "gaussian"}])
def test_a_job_gives_the_estimators_answer(run, options):
    given = np.where(np.arange(N) < 3, (TRUTH + 1) % 3, GIVEN)
    points = POINTS + 8 * np.eye(10)[TRUTH]
    fitted = FrameletClustering(**options).fit(points, given)
    cube = run(data_set(points, given), **options)

    np.testing.assert_array_equal(cube["label"], fitted.transduction_)
    np.testing.assert_array_equal(cube["given_label"], given)
    np.testing.assert_array_equal(cube["suspect"], fitted.suspect_)
    np.testing.assert_allclose(cube["score"], fitted.scores_, atol=1e-3)
    np.testing.assert_allclose(cube["confidence"], fitted.confidence_, atol=1e-2)
    np.testing.assert_allclose(cube["suspicion"], fitted.suspicion_, atol=1e-2)
    assert cube["suspect"].sum() == cube.attrs["summary"]["suspects"] > 0
    assert cube.attrs["choices"]["partitions"] == 1


@pytest.mark.parametrize("model", MODELS)
def test_one_to_four_partitions_agree(run, client, model):
    stop = {} if model == "quadratic" else {"tol": 1e-9, "max_iter": 30, "nu": 0.5}
    options = {"graph": GRAPH, "features": "none", "model": model, **stop}
    whole = run(data_set(), **options)
    for count, where in ((2, client), (3, None), (4, None)):
        cube = run(data_set(), partitions=count, client=where, **options)
        assert cube.attrs["choices"]["partitions"] == count
        np.testing.assert_allclose(cube["score"], whole["score"], atol=1e-4)
        np.testing.assert_array_equal(cube["label"], whole["label"])


@pytest.mark.parametrize("n_samples", [700, 4000])
def test_repeated_rows_get_the_estimators_labels_in_any_partitions(run, monkeypatch, n_samples):
    monkeypatch.setattr("distsparse.labelling.build._ORDERED_FROM", 3000)
    points, truth = make_blobs(n_samples, 10, centers=3, cluster_std=5, random_state=0)
    rows = np.random.default_rng(0).permutation(np.r_[:n_samples, [7] * 40, :200])
    points, given = points[rows].round(), np.where(np.arange(len(rows)) < 150, truth[rows], -1)
    fitted = FrameletClustering().fit(points, given)
    assert fitted.affinity_matrix_.shape == (n_samples, n_samples)
    for count in (1, 3):
        cube = run(data_set(points, given), partitions=count, suggest=3)
        np.testing.assert_array_equal(cube["label"], fitted.transduction_)
        np.testing.assert_allclose(cube["score"], fitted.scores_, atol=1e-3)
        assert cube.attrs["suggestions"] == fitted.suggest(3).tolist()


def test_equal_rows_vote_across_partitions(run):
    answers = np.random.default_rng(0).integers(2, size=(N, 3))
    truth = answers.sum(axis=1) % 2
    given = np.where(np.arange(N) % 2, -1, truth ^ (np.arange(N) < 60))
    cube = run(data_set(answers, given), partitions=2)
    np.testing.assert_array_equal(cube["label"], truth)
    assert np.flatnonzero(cube["suspect"]).tolist() == list(range(0, 60, 2))


def test_defaults_that_are_spelt_out_make_no_other_job(tmp_path):
    def job_id(**settings):
        job = ClusterJob(data=data_set(), output=str(tmp_path / "out"), settings=settings)
        return identify(job, {})["job_id"]

    assert job_id() == job_id(n_jobs=1, n_neighbors=20, levels=np.int8(1), random_state=None)
    assert job_id(nu=2) == job_id(nu=2.0) != job_id()


def test_conjugate_gradients_agree_over_partitions(run, client):
    data = data_set(given=np.where(np.arange(N) < 200, TRUTH, -1))
    options = {"graph": GRAPH, "affinity": "precomputed", "trust_labels": True, "tol": 1e-6}
    whole, cube = run(data, **options), run(data, partitions=4, client=client, **options)
    assert 20 < cube.attrs["choices"]["n_iter"] < 200
    np.testing.assert_allclose(cube["score"], whole["score"], atol=1e-4)


def test_workers_build_the_same_graph_from_chunks_with_copies_and_gaps(run, client, tmp_path):
    points = POINTS.copy()
    points[100:N:20], points[[3, 599], 2] = points[99], np.nan
    data_set(points).chunk(sample=70).to_zarr(tmp_path / "data.zarr", consolidated=False)
    options = {"on_invalid": "skip", "suggest": 3, "affinity": "auto", "trust_labels": True}
    whole = run(data_set(points), **options)
    cube = run(tmp_path / "data.zarr", partitions=2, client=client, **options)

    np.testing.assert_allclose(
        cube["score"], whole["score"], atol=1e-2
    )  # Copies tie as neighbours.
    assert cube.attrs["suggestions"] == whole.attrs["suggestions"]
    assert np.flatnonzero(cube["status"] == Status.INVALID_INPUT).tolist() == [3, 599]
    assert cube["label"][[3, 599]].values.tolist() == [-1, -1]
    assert len(np.unique(cube["score"][200:N:20], axis=0)) == 1
    assert np.mean(cube["label"] == TRUTH) > 0.9


def test_sparse_samples_in_memory_reach_a_worker(run, client, tmp_path):
    counts = np.maximum(POINTS, 0)
    table()[["label"]].assign(id=range(N)).iloc[:45, ::-1].to_csv(tmp_path / "y.csv", index=False)
    options = {"labels": tmp_path / "y.csv", "unlabeled": None}
    cube = run(sparse.csr_array(counts), client=client, **options)
    np.testing.assert_array_equal(cube["label"], run(counts, **options)["label"])


@pytest.mark.parametrize("ordered_from", [0, N + 1])
def test_a_folder_of_edge_lists_is_joined_by_id(run, client, tmp_path, monkeypatch, ordered_from):
    monkeypatch.setattr("distsparse.labelling.build._ORDERED_FROM", ordered_from)
    rows, columns = GRAPH[:-1, :-1].nonzero()
    edges = pd.DataFrame({"source": IDS[rows], "target": IDS[columns]}).sample(
        frac=1, random_state=0
    )
    (tmp_path / "edges").mkdir()
    for part in range(3):
        edges[part::3].to_parquet(tmp_path / "edges" / f"{part}.parquet", index=False)
    table()[["id", "label"]].to_csv(tmp_path / "labels.csv", index=False)
    options = {"partitions": 2, "client": client if ordered_from else None, "unlabeled": None}
    cube = run(tmp_path / "labels.csv", graph=tmp_path / "edges", **options)

    joined = GRAPH.maximum(GRAPH.T)[:-1, :-1]
    expected = FrameletClustering(affinity="precomputed").fit_predict(joined, GIVEN[:-1])
    assert cube["label"].values.tolist() == [*NAMES[expected], ""]
    assert cube["status"][-1] == Status.UNDECIDABLE


def test_a_killed_worker_changes_no_score(run, client, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "distsparse")
    monkeypatch.setattr("distsparse.jobs.cluster.job.patience", lambda: 0.2)
    options = {"graph": GRAPH, "model": "exact", "trust_labels": True, "partitions": 2}
    options |= {"features": "none", "tol": 1e-9, "max_iter": 400}
    victim = min(client.run(os.getpid).values())
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, data_set(), client=client, **options)
        wait_until(lambda: [*tmp_path.glob("0.zarr/**/exact_columns-0.*.1.npz")])
        os.kill(victim, signal.SIGKILL)
        cube = running.result()

    assert "Restarting all partitions" in caplog.text
    np.testing.assert_array_equal(cube["score"], run(data_set(), **options)["score"])
    jobs = client.cluster.scheduler.plugins["distsparse"].jobs()
    curves = next(job for job in jobs if job["output"] == str(tmp_path / "0.zarr"))["curves"]
    assert {"ADMM primal residual", "ADMM dual residual"} <= curves.keys()


def test_a_rerun_goes_on_from_the_graph_and_the_checkpoint(run, tmp_path, monkeypatch):
    monkeypatch.setattr("distsparse.jobs.cluster.job.patience", lambda: 0)
    options = {"model": "exact", "affinity": "gaussian", "trust_labels": True, "unlabeled": -1}
    options |= {"tol": 1e-9, "max_iter": 200, "partitions": 2}
    steps, stop_at = [], [-1]

    def count(link, count=1):
        steps.extend([1] * count)
        if len(steps) == stop_at[0]:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            wait_until(lambda: link.stop_reason)

    monkeypatch.setattr("distsparse.jobs.runtime.progress.Link.advance", count)
    undisturbed, n_steps = run(data_set(), **options), len(steps)
    steps.clear()
    stop_at[0] = n_steps - 10
    with pytest.raises(KeyboardInterrupt):
        cluster(data_set(), tmp_path / "out.zarr", **options)
    steps.clear()
    monkeypatch.setattr("distsparse.jobs.cluster.job.features_builder", None)
    cube = cluster(data_set(), tmp_path / "out.zarr", **options | {"partitions": None})

    np.testing.assert_array_equal(cube["score"], undisturbed["score"])
    assert 10 <= len(steps) < 200


def test_a_job_reads_and_writes_an_object_store(client, s3_url, monkeypatch):
    monkeypatch.setattr("distsparse.jobs.cluster.job.patience", lambda: 0.1)
    options = {"partitions": 2, "client": client, "unlabeled": -1, "affinity": "gaussian"}
    cube = cluster(data_set(), f"{s3_url}/out.zarr", **options)
    assert np.mean(cube["label"] == TRUTH) > 0.9


@pytest.mark.parametrize("is_large", [False, True])
def test_missing_values_are_refused_by_name(run, tmp_path, monkeypatch, is_large):
    monkeypatch.setattr("distsparse.io.samples.QUICK_BYTES", 0 if is_large else 1e9)
    data = data_set(np.where(np.arange(N)[:, None] == 431, np.inf, POINTS))
    data.assign_coords(sample=IDS.astype(object)).to_zarr(tmp_path / "in.zarr", consolidated=False)
    with pytest.raises(InputError, match="tree-431"):
        run(tmp_path / "in.zarr", partitions=2)
    assert (tmp_path / "0.zarr").exists() == is_large


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "cubic"}, "`model` must be 'quadratic', or"),
        ({"affinity": "near"}, "`affinity` must be 'auto', or"),
        ({"modle": "exact"}, "takes no modle"),
        ({"partitions": 0}, "at least 1"),
        ({"partitions": 601}, "at most 600"),
        ({"suggest": -1}, "at least 0"),
        ({"class_sizes": {0: 1, 1: 1}}, "`class_sizes` names"),
        ({"affinity": "precomputed"}, "as `graph`"),
        ({"graph": GRAPH, "features": "none", "n_neighbors": 5}, "used as it is"),
        ({"features": "none"}, "Give `graph`"),
        ({"graph": GRAPH[1:, 1:]}, "599 vertices"),
        ({"graph": -GRAPH}, "not negative"),
        ({"unlabeled": None}, "`unlabeled="),
    ],
)
def test_bad_arguments_are_refused_before_the_output_exists(run, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run(data_set(), **options)
    assert not any(tmp_path.iterdir())


def test_the_command_labels_a_table_in_its_own_terms(tmp_path, capsys):
    table().to_csv(tmp_path / "trees.csv", index=False)
    command = ["cluster", str(tmp_path / "trees.csv"), "-o", str(tmp_path / "out.zarr")]
    options = ["--suggest", "2", "--class-sizes", "cedar=2,ash=1,birch=1"]
    assert main([*command, *options]) == 0
    printed = capsys.readouterr().out

    cube = xr.open_zarr(tmp_path / "out.zarr")
    assert cube["sample"].values.tolist() == IDS.tolist()
    assert cube.attrs["summary"]["classes"]["cedar"] == pytest.approx(300, abs=15)
    assert f"Label next: {', '.join(cube.attrs['suggestions'])}\n" in printed
    assert len(set(cube.attrs["suggestions"]) & set(IDS[45:])) == 2

    assert main([*command, *options, "--partitions", "2"]) == 0
    assert capsys.readouterr().out == printed
    assert main([*command, "--model", "exact"]) == 2
    assert main([*command, "--class-sizes", "ash=1,ash=2", "--overwrite"]) == 2


def test_a_further_input_in_other_units_is_refused_unless_that_is_waived(run):
    inputs = [data_set(), data_set(1000 * POINTS[:50], np.full(50, -1))]
    with pytest.raises(InputError, match="other units"):
        run(inputs)
    assert run(inputs, unit_check=False, affinity="gaussian").sizes["sample"] == N + 50
