"""Later rounds of labelling, from a cube that stands without its input."""

import shutil

import numpy as np
import pytest
import xarray as xr

from distsparse import FrameletClustering, InputError, cluster, load_model, open_cube
from distsparse.cli.app import main
from distsparse.stores.clusterings import ClusteringStore
from tests.jobs.cluster.trees import IDS, NAMES, POINTS, TRUTH, table, true_labels, write_labels

ROWS = np.arange(400)
FIRST = np.flatnonzero(TRUTH < 2)[:12]  # No cedar has a label as yet.
MORE = range(30, 60)


def labels_of(*groups):
    return np.where(np.isin(ROWS, np.concatenate(groups)), NAMES[TRUTH[ROWS]], "")


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A first round in two partitions, whose input is gone."""
    folder = tmp_path_factory.mktemp("rounds")
    table(ROWS, FIRST).to_csv(folder / "trees.csv", index=False)
    cluster(folder / "trees.csv", folder / "first.zarr", partitions=2, n_neighbors=12)
    (folder / "trees.csv").unlink()
    return folder / "first.zarr"


def test_the_next_round_searches_no_neighbour_and_equals_a_fresh_fit(first, tmp_path, monkeypatch):
    fresh = FrameletClustering(n_neighbors=12).fit(POINTS[ROWS], labels_of(FIRST, MORE))
    monkeypatch.setattr("distsparse.graph.weights.search", None)
    more = write_labels(tmp_path / "more.csv", true_labels(MORE))
    cube = cluster(first, tmp_path / "next.zarr", labels=more, suggest=3)

    np.testing.assert_array_equal(cube["label"], fresh.transduction_)
    np.testing.assert_array_equal(cube["given_label"], labels_of(FIRST, MORE))
    np.testing.assert_array_equal(cube["sample"], IDS[ROWS])
    assert cube.attrs["suggestions"] == IDS[fresh.suggest(3)].tolist()
    before, now = cube.attrs["rounds"]
    assert before == open_cube(first).attrs["rounds"][0]
    assert (now["labels"], now["added"], now["new_classes"]) == (42, 30, ["cedar"])
    assert now["changed"] == np.sum(cube["label"].values != open_cube(first)["label"].values)
    assert now["expected_error"] == pytest.approx(fresh.expected_error_, abs=1e-3)
    assert cube.attrs["origin"]["inputs"] == open_cube(first).attrs["inputs"]


def test_the_command_lays_files_over_each_other_and_says_what_changed(first, tmp_path, capsys):
    a = write_labels(tmp_path / "a.csv", {40: "ash", 41: "ash", FIRST[0]: ""})
    b = write_labels(tmp_path / "b.csv", {40: "cedar", 41: ""})
    c = write_labels(tmp_path / "c.csv", {41: "birch"})
    second, third = tmp_path / "second.zarr", tmp_path / "third.zarr"
    assert (
        main(f"cluster {first} --labels {a} --labels {b} -o {second} --trust-labels".split()) == 0
    )
    assert "New classes: 'cedar'" in capsys.readouterr().out
    assert main(f"cluster {second} --labels {c} -o {third} --answers-only".split()) == 0

    printed, cube = capsys.readouterr().out, xr.open_zarr(third)
    expected = ["cedar", "birch", NAMES[TRUTH[FIRST[0]]]]
    assert cube["given_label"][[40, 41, FIRST[0]]].values.tolist() == expected
    assert cube.attrs["parameters"]["trust_labels"]
    assert "0 labels added, 1 corrected" in printed
    for number, each in enumerate(cube.attrs["rounds"], 1):
        line = [str(number), str(each["labels"]), str(each["classes"])]
        line += [f"{each['expected_error']:.1%}"]
        assert line in [row.split()[:4] for row in printed.splitlines()]
    assert not (third / "fitted").exists()
    assert main(f"cluster {third} --labels {a} -o {tmp_path}/fourth.zarr".split()) == 2
    assert "--answers-only" in capsys.readouterr().err


def test_workers_run_a_round_and_replace_an_earlier_try(first, tmp_path, client):
    output = tmp_path / "next.zarr"
    cluster(first, output, labels=write_labels(tmp_path / "a.csv", {40: "oak"}))
    more = write_labels(tmp_path / "more.csv", true_labels(MORE))
    cube = cluster(first, output, labels=more, client=client, overwrite=True)
    model = load_model(output)
    assert model.classes_.tolist() == NAMES.tolist()
    np.testing.assert_array_equal(model.transduction_, cube["label"])
    np.testing.assert_array_equal(model.confidence_, cube["confidence"])
    assert model.rounds_ == cube.attrs["rounds"]


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ({"shrub-1": "ash", 40: "ash"}, {}, "1 id that .* lacks: 'shrub-1'"),
        ({40: "Ash"}, {}, "'Ash', which looks like the class 'ash'"),
        ({40: ""}, {}, "No label is filled in"),
        (None, {}, "give further `labels`"),
        ({40: "ash"}, {"n_neighbors": 5}, "`n_neighbors` cannot change"),
        ({40: "ash"}, {"partitions": 1}, "in 2 parts"),
        ({40: "ash"}, {"ignore_columns": "x0"}, "reads no samples"),
        ({40: "ash"}, {"graph": "edges.csv"}, "no `graph`"),
        ({40: "oak"}, {"class_sizes": {"ash": 1, "birch": 1}}, "`class_sizes` names"),
    ],
)
def test_a_bad_round_is_refused_before_anything_is_written(
    first, tmp_path, labels, options, message
):
    file = labels and write_labels(tmp_path / "more.csv", labels)
    with pytest.raises(InputError, match=message):
        cluster(first, tmp_path / "next.zarr", labels=file, **options)
    assert not (tmp_path / "next.zarr").exists()


def test_a_round_never_replaces_the_one_that_it_reads(first, tmp_path):
    with pytest.raises(InputError, match="overlaps"):
        cluster(first, first, labels=write_labels(tmp_path / "a.csv", {40: "ash"}), overwrite=True)
    assert len(open_cube(first).attrs["rounds"]) == 1


def test_a_cube_that_was_copied_in_part_is_refused(first, tmp_path):
    copy = shutil.copytree(first, tmp_path / "copy.zarr")
    shutil.rmtree(copy / "fitted/vertices/adjacency-0.1_data/c")
    with pytest.raises(InputError, match="Copy it again"):
        cluster(copy, tmp_path / "next.zarr", labels=write_labels(tmp_path / "a.csv", {40: "ash"}))


def test_the_store_gives_points_neighbours_and_suggestions_by_row(first):
    fitted = FrameletClustering(n_neighbors=12).fit(POINTS[ROWS], labels_of(FIRST))
    store, rows = ClusteringStore.open(first), np.array([399, 7, 200, 7])
    view = max(fitted.clustering_.chains.views, key=lambda v: fitted.choices_["views"][v.name])
    np.testing.assert_allclose(store.points(rows), view.transform(POINTS[rows]), atol=1e-4)
    strongest = np.argsort(-fitted.affinity_matrix_[rows].toarray(), axis=1)[:, :3]
    np.testing.assert_array_equal(store.neighbors(rows, 3), strongest)
    assert (store.neighbors(rows, 400)[:, -1] == -1).all()
    np.testing.assert_array_equal(store.suggest(4), fitted.suggest(4))
    np.testing.assert_array_equal(store.given.vertex, FIRST)
