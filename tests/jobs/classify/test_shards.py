import logging
import os
import signal
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

from distsparse import InputError, Status, classify, load_model
from distsparse.cli.app import main
from distsparse.jobs.classify import job, plan, shards
from distsparse.jobs.classify.plan import Needs, choose_plan
from distsparse.jobs.runtime.executors import Worker
from tests.jobs.conftest import loopback_cluster
from tests.jobs.dask.stalling import stall  # noqa: F401


@pytest.fixture
def files(tmp_path):
    digits = load_digits()
    np.savez(tmp_path / "train.npz", images=digits.images[:200], labels=digits.target[:200])
    np.savez(tmp_path / "queries.npz", images=digits.images[200:230])
    return tmp_path / "train.npz", tmp_path / "queries.npz"


def force(monkeypatch, kind):
    monkeypatch.setattr(plan, "_quickest_kind", lambda needs, workers: kind)
    monkeypatch.setattr(shards, "_SHARD_ATOMS", 500)


@pytest.mark.parametrize(
    "settings",
    [{"penalty": 0.05, "shifts": 2, "n_components": 20}, {"method": "tsrc-2d", "n_components": 12}],
)
def test_every_plan_finds_the_same_optimum(files, tmp_path, client, monkeypatch, settings):
    cubes = []
    for kind, where in [
        ("held", None),
        ("regenerated", None),
        ("sharded", client),
        ("regenerated", client),
    ]:
        force(monkeypatch, kind)
        output = tmp_path / f"{len(cubes)}.zarr"
        cubes.append(classify(*files, output, client=where, codes=True, **settings))
        assert cubes[-1].attrs["plan"] == kind
    norms = [abs(cube["code_coefficient"]).sum("entry") for cube in cubes]
    for cube, norm in zip(cubes, norms, strict=True):
        assert (cube["status"] == Status.DONE).all()
        assert cube["gap"].max() < 1e-8
        assert_array_equal(cube["label"], cubes[0]["label"])
        assert_allclose(norm, norms[0], rtol=1e-6)
        assert_allclose(cube["residual"], cubes[0]["residual"], atol=1e-4)


def test_a_lost_shard_is_rebuilt(files, tmp_path, client, monkeypatch):
    expected = classify(*files, tmp_path / "held.zarr")
    force(monkeypatch, "sharded")
    take, lost = shards.ShardedDictionary.take, []

    def take_and_lose_a_worker(dictionary, indices):
        if indices.ndim == 2 and not lost:
            lost.append(min(client.run(os.getpid).values()))
            os.kill(lost[0], signal.SIGKILL)
        return take(dictionary, indices)

    monkeypatch.setattr(shards.ShardedDictionary, "take", take_and_lose_a_worker)
    found = classify(*files, tmp_path / "sharded.zarr", client=client)
    assert lost
    assert_array_equal(found["label"], expected["label"])


def test_shards_leave_a_stalled_worker(files, tmp_path, client, monkeypatch, stall):  # noqa: F811
    expected = classify(*files, tmp_path / "held.zarr")
    force(monkeypatch, "sharded")
    take, stalled = shards.ShardedDictionary.take, []

    def take_and_stall_a_worker(dictionary, indices):
        if indices.ndim == 2 and not stalled:
            address = min(min(client.who_has(dictionary._shards[:1]).values()))
            stalled.append(stack.enter_context(stall(client.run(os.getpid)[address])))
        return take(dictionary, indices)

    monkeypatch.setattr(shards.ShardedDictionary, "take", take_and_stall_a_worker)
    with ExitStack() as stack:
        found = classify(*files, tmp_path / "sharded.zarr", client=client)
    assert stalled
    assert_array_equal(found["label"], expected["label"])


def test_an_adaptive_cluster_grows_before_a_refusal(files, tmp_path, monkeypatch):
    # The samples take 200 × 64 × 8 bytes, and the atoms more.
    monkeypatch.setattr(plan, "room_of", lambda worker: 70_000)
    with loopback_cluster(1) as cluster, Client(cluster, set_as_default=False) as client:
        settings = {"penalty": 0.05, "shifts": 1, "n_components": 64, "client": client}
        monkeypatch.setattr(plan.Needs, "at_least", lambda _: Needs(1e6, 1e5, divisible=True))
        with pytest.raises(InputError, match="neither the dictionary"):
            classify(*files, tmp_path / "fixed.zarr", **settings)

        cluster.adapt(minimum=1, maximum=2, interval="200ms", wait_count=25)
        cube = classify(*files, tmp_path / "grown.zarr", **settings)
    assert cube.attrs["plan"] == "regenerated"
    assert (cube["status"] == Status.DONE).all()


def test_fit_stores_the_lazy_dictionary(files, tmp_path, client, monkeypatch, caplog):
    model = tmp_path / "model.zarr"
    assert main(["fit", str(files[0]), "-o", str(model), "--shifts", "all"]) == 0
    stored, lazy = xr.open_zarr(model)["dictionary"], load_model(model).dictionary()
    assert stored.shape[0] == 200 * 64
    assert stored.chunks == lazy.chunks
    assert_array_equal(stored, lazy.compute(scheduler="synchronous"))

    with caplog.at_level(logging.INFO, "distsparse"):
        held = classify(model, files[1], tmp_path / "held.zarr")
    assert "held whole" in caplog.text
    force(monkeypatch, "sharded")
    assert_array_equal(
        classify(model, files[1], tmp_path / "a.zarr", client=client)["label"], held["label"]
    )


@pytest.mark.parametrize(
    ("atoms", "samples", "kind"),
    [(0.5e9, 9e9, "held"), (1.5e9, 9e9, "sharded"), (19e9, 5e7, "regenerated")],
)
def test_the_plan_follows_the_memory_limits(atoms, samples, kind):
    workers = [Worker(name, 1, int(2e9)) for name in "ab"]
    assert choose_plan(Needs(atoms, samples, divisible=True), workers).kind == kind


def test_sparse_samples_are_not_counted_as_dense():
    layout = SimpleNamespace(shape=(1_000_000,), dtype="float64")
    profile = SimpleNamespace(layout=layout, n_samples=1000, parameters={}, sparse=True)
    assert choose_plan(Needs.at_least(profile), [Worker("a", 1, int(2e9))]).kind == "held"


def test_what_cannot_fit_is_refused_before_any_work(files, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "room_of", lambda worker: 1000)
    monkeypatch.setattr(job, "_fit_and_save", None)
    with pytest.raises(InputError, match="neither the dictionary"):
        classify(*files, tmp_path / "out.zarr")
    with pytest.raises(InputError, match="on every worker"):
        classify(*files, tmp_path / "out.zarr", occlusion=True)
    assert not (tmp_path / "out.zarr").exists()


def test_unlabelled_samples_take_no_room_in_the_plan(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "room_of", lambda worker: 200_000)
    images, truth = load_digits(return_X_y=True)
    np.savez(data := tmp_path / "a.npz", X=images, y=np.where(np.arange(1797) < 30, truth, -1))
    cube = classify(data, images[:30], tmp_path / "out.zarr", unlabeled=-1)
    assert_array_equal(cube["label"], truth[:30])
