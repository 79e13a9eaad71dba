import numpy as np
import pandas as pd
import pytest
import scipy.stats

import distsparse
from distsparse.stores import cubes, groups


def experiment(location, **axes):
    coordinates = {"method": ["src", "_mine"], **axes, "round": range(4)}
    cube = cubes.create_cube(
        location, "experiment", attributes={"job_id": "test"}, coordinates=coordinates
    )
    errors = 50 * np.random.default_rng(0).random([len(axis) for axis in coordinates.values()])
    cube.write({}, error=errors, seconds=errors / 10, status=np.ones(errors.shape))
    groups.publish(location, {"complete": True})
    return errors


def test_curves_have_the_mean_its_standard_error_and_the_papers_figures(tmp_path):
    errors = experiment(tmp_path, per_class=[2, 4, 8])
    paper = [[30, 20, np.nan], [np.nan] * 3]
    cube = distsparse.open_cube(tmp_path).assign(paper_error=(("method", "per_class"), paper))
    axes = distsparse.plot_experiment(cube).axes[0]
    for method, (curve, _, (bars,)) in zip(errors, axes.containers, strict=True):
        np.testing.assert_allclose(curve.get_ydata().astype(float), method.mean(axis=1))
        lengths = [top - bottom for (_, bottom), (_, top) in bars.get_segments()]
        np.testing.assert_allclose(lengths, 2 * scipy.stats.sem(method, axis=1))
    hollow = [line for line in axes.lines if line.get_fillstyle() == "none"]
    assert hollow[0].get_xydata().tolist() == [[2, 30], [4, 20]]
    row = distsparse.experiment_table(cube).loc[4, "src"]
    assert (row["error"], row["paper"]) == (pytest.approx(errors[0, 1].mean()), 20)


@pytest.mark.parametrize(
    ("axes", "n_panels", "suffix", "signature"),
    [
        ({}, 1, "pdf", b"%PDF"),
        ({"data": ["a", "b"]}, 1, "svg", b"<?xml"),
        ({"data": ["a", "b"], "size": [1, 2]}, 2, "png", b"\x89PNG"),
        ({"data": ["a"], "size": [1, 2]}, 1, "html", b"<!doctype"),
    ],
)
def test_any_axes_in_any_format(tmp_path, axes, n_panels, suffix, signature):
    errors = experiment(cube := tmp_path / "out.zarr", **axes)
    assert len(distsparse.plot_experiment(cube).axes) == n_panels
    for _ in range(2):  # The second replaces the first.
        distsparse.write_report(cube, tmp_path / f"figure.{suffix}")
    assert (tmp_path / f"figure.{suffix}").read_bytes().startswith(signature)
    distsparse.export(cube, tmp_path / "rounds.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "rounds.csv")["error"], errors.ravel())
