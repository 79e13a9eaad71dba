import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.datasets import load_digits, load_iris

from distsparse import InputError, convert, evaluate, export, plot_experiment, reproduce
from distsparse.cli.app import main
from distsparse.experiments import job
from distsparse.experiments.trials import draw_per_class
from distsparse.stores.cubes import open_cube
from tests.jobs.conftest import client  # noqa: F401

COMPARISON = {"methods": "yang,nn,quadratic,knn", "train_per_class": [2, 4], "rounds": 3}


@pytest.fixture(scope="module")
def digits():
    images, labels = (load_digits(n_class=4)[name][:120] for name in ("images", "target"))
    names = np.array(list("dcba"))[labels]
    return xr.Dataset({"data": (("sample", "y", "x"), images), "label": ("sample", names)})


@pytest.fixture(scope="module")
def reference(digits, tmp_path_factory):
    return evaluate(digits, tmp_path_factory.mktemp("reference") / "out.zarr", **COMPARISON).load()


def test_the_cube_holds_the_errors_of_the_rounds_own_split(digits, reference):
    assert reference["error"].dims == ("method", "train_per_class", "round")
    assert (reference["seconds"] > 0).all()
    X, y = digits["data"].to_numpy(), np.unique(digits["label"], return_inverse=True)[1]
    train, _, test = draw_per_class(y, 2, np.random.default_rng([0, 1]))
    nearest = ((X[test, None] - X[train]) ** 2).sum(axis=(2, 3)).argmin(axis=1)
    found = reference["error"].loc["nn", 2, 1]
    assert found == pytest.approx(100 * np.mean(y[train][nearest] != y[test]))


def test_one_seed_gives_one_result_on_any_number_of_workers(digits, reference, tmp_path, client):  # noqa: F811
    cube = evaluate(digits, tmp_path / "two.zarr", client=client, **COMPARISON)
    xr.testing.assert_equal(cube["error"], reference["error"])
    convert(digits, tmp_path / "digits.zarr")  # Which the workers read for themselves.
    cube = evaluate(tmp_path / "digits.zarr", tmp_path / "read.zarr", client=client, **COMPARISON)
    xr.testing.assert_equal(cube["error"], reference["error"])
    other = evaluate(digits, tmp_path / "other.zarr", seed=1, **COMPARISON)
    assert not other["error"].equals(reference["error"])


def test_an_interrupted_experiment_resumes_to_the_same_cube(
    digits, reference, tmp_path, monkeypatch
):
    output, run_trial, rounds_run = tmp_path / "out.zarr", job.run_trial, []

    def interrupted(region, *arguments):
        if region["round"].start == 2:
            raise KeyboardInterrupt
        run_trial(region, *arguments)

    def counted(region, *arguments):
        rounds_run.append(region["round"].start)
        run_trial(region, *arguments)

    monkeypatch.setattr(job, "run_trial", interrupted)
    with pytest.raises(KeyboardInterrupt):
        evaluate(digits, output, **COMPARISON)
    unfinished = open_cube(output, allow_incomplete=True)["error"].count(["method", "round"])
    assert unfinished.to_numpy().tolist() == [8, 8]
    monkeypatch.setattr(job, "run_trial", counted)
    xr.testing.assert_equal(evaluate(digits, output, **COMPARISON)["error"], reference["error"])
    assert rounds_run == [2, 2]


def test_nothing_is_learnt_from_the_queries_labels(tmp_path):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "noise.npz", X=rng.normal(size=(80, 500)), y=np.arange(80) % 2)
    options = {"methods": "nn,svm", "reduction": "rs", "n_components": 1, "rounds": 4}
    assert evaluate(tmp_path / "noise.npz", tmp_path / "out.zarr", **options)["error"].mean() > 35


def test_the_evaluate_command_on_a_table_with_gaps(tmp_path, capsys):
    iris = load_iris()
    table = pd.DataFrame(iris.data, columns=list("abcd")).assign(
        label=iris.target_names[iris.target]
    )
    table.loc[:4, "label"], table.loc[60, "b"] = None, np.nan
    table.to_csv(tmp_path / "iris.csv", index=False)
    command = ["evaluate", str(tmp_path / "iris.csv"), "-o", str(tmp_path / "out.zarr")]
    command += ["--methods", "auto, KNN,svm", "--train-per-class", "6,1", "--rounds", "2"]
    assert main(command) == 0
    error = open_cube(tmp_path / "out.zarr")["error"].sel(train_per_class=6).mean("round")
    assert (error < 15).all()
    assert f"{error.loc['svm'].item():.2f}" in capsys.readouterr().out
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    assert main(["export", str(tmp_path / "out.zarr"), "-o", str(tmp_path / "out.csv")]) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "auto,forest"}, "no method 'forest'"),
        ({"methods": "tsrc-2d"}, "no shape"),
        ({"train_per_class": 50}, "leaves it no query"),
        ({"train_per_class": [0, 2]}, "`train_per_class` must be"),
        ({"rounds": 0}, "`rounds` must be"),
        ({"seed": -1}, "`seed` must be"),
        ({"reduction": "umap"}, "`reduction` must be"),
    ],
)
def test_bad_comparisons_are_refused_before_anything_is_written(options, message, tmp_path):
    X, y = load_iris(return_X_y=True)
    np.savez(tmp_path / "iris.npz", X=X, y=y)
    with pytest.raises(InputError, match=message):
        evaluate(tmp_path / "iris.npz", tmp_path / "out.zarr", **options)
    assert not (tmp_path / "out.zarr").exists()


@pytest.mark.usefixtures("small_sets")
class TestReproduce:
    def test_a_table_is_printed_beside_the_papers(self, tmp_path, capsys):
        output, plot = str(tmp_path / "out.zarr"), tmp_path / "table.svg"
        assert (
            main(["reproduce", "table-3", "-o", output, "--rounds", "1", "--plot", str(plot)]) == 0
        )
        cube, lines = open_cube(output), capsys.readouterr().out.splitlines()
        assert cube["error"].max() < 25
        assert cube["paper_error"].loc["exact", "lung"] == 0.5889
        ours = cube["error"].loc["ir", "leukemia"].item()
        assert ["leukemia", "ir", f"{ours:.2f}", "4.27"] in [line.split()[:4] for line in lines]
        assert "<svg" in plot.read_text()

    def test_figure_5_has_the_papers_uneven_rounds(self, tmp_path, monkeypatch):
        def record(region, protocol, data, seed, cube):
            cube.write(region, error=[[[0.0]]], status=[[[1]]])

        monkeypatch.setattr(job, "run_trial", record)
        cube = reproduce("figure-5", tmp_path / "out.zarr", methods="src")
        assert cube["error"].count("round").to_numpy().tolist() == [[12, 15, 20, 30, 60]]

    def test_figure_1_keeps_and_draws_its_points(self, tmp_path):
        assert main(["reproduce", "figure-1", "-o", str(tmp_path / "out.zarr")]) == 0
        cube = xr.open_zarr(tmp_path / "out.zarr")
        assert cube["embedding"].shape == (88, 3)
        assert cube["error"].max() < 25
        assert [axes.name for axes in plot_experiment(cube).axes] == ["3d", "3d"]
        assert export(tmp_path / "out.zarr", tmp_path / "out.csv") == 4

    @pytest.mark.parametrize(
        ("name", "options"),
        [
            ("figure-3", {"methods": "yang,tsrc-1d", "queries_per_class": 5}),
            ("table-2", {"methods": "exact,default"}),
            ("table-4", {"methods": "none,eigenmaps,rs"}),
        ],
    )
    def test_protocols_run(self, name, options, tmp_path):
        error = reproduce(name, tmp_path / "out.zarr", rounds=1, **options)["error"]
        assert (error < 25).all()

    def test_other_data_is_another_job(self, small_sets, tmp_path):
        reproduce("table-3", tmp_path / "out.zarr", rounds=1, methods="ir")
        (small_sets / "lung.npz").write_bytes((small_sets / "leukemia.npz").read_bytes())
        with pytest.raises(InputError, match="changed input"):
            reproduce("table-3", tmp_path / "out.zarr", rounds=1, methods="ir")

    def test_an_unknown_name_lists_the_known(self, tmp_path):
        with pytest.raises(InputError, match="figure-2, figure-3"):
            reproduce("figure-4", tmp_path / "out.zarr")
