"""A given graph beside the features, in a job."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from distsparse import FrameletClustering, Status, cluster, load_model, open_cube
from distsparse.cli.app import main
from tests.labelling.communities import EDGES, FEATURES, GIVEN


@pytest.mark.parametrize("ordered_from", [0, 1000])
def test_partitions_give_the_estimators_answer_and_pass_over_invalid_rows(
    tmp_path, monkeypatch, ordered_from
):
    monkeypatch.setattr("distsparse.labelling.build._ORDERED_FROM", ordered_from)
    valid = np.setdiff1d(np.arange(600), [5, 300])
    fitted = FrameletClustering().fit(FEATURES[valid], GIVEN[valid], EDGES[valid][:, valid])
    features = np.where(np.isin(np.arange(600), valid)[:, None], FEATURES, np.inf)
    np.savez(tmp_path / "data.npz", X=features, y=GIVEN)
    options = {"graph": EDGES, "partitions": 3, "unlabeled": -1, "on_invalid": "skip"}
    cube = cluster(tmp_path / "data.npz", tmp_path / "out.zarr", **options)

    assert cube.attrs["choices"]["views"] == pytest.approx(fitted.choices_["views"], abs=0.01)
    assert np.mean(cube["label"][valid] == fitted.transduction_) > 0.995
    assert (cube["status"][[5, 300]] == Status.INVALID_INPUT).all()
    assert load_model(tmp_path / "out.zarr").vertex_[4:7].tolist() == [4, -1, 5]


def test_the_command_uses_both_unless_it_is_told_to_use_no_features(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = np.array(["red", "green", "blue", ""])[GIVEN]
    pd.DataFrame(FEATURES).add_prefix("x").assign(label=labels).to_csv("data.csv", index=False)
    sparse.save_npz("graph.npz", EDGES)
    command = ["cluster", "data.csv", "--graph", "graph.npz", "--answers-only", "-o"]
    assert main([*command, "both.zarr"]) == main([*command, "one.zarr", "--features", "none"]) == 0

    both, one = open_cube("both.zarr"), open_cube("one.zarr")
    assert {"raw", "filtered raw", "given"} < both.attrs["choices"]["views"].keys()
    assert (both["status"] == Status.DONE).all()
    assert one.attrs["choices"]["views"] == {"given": 1}
    assert (one["status"] == Status.UNDECIDABLE).any()
