"""Partitions in one process give the whole graph's answer."""

from copy import deepcopy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs

from distsparse.graph.framelets import Framelets
from distsparse.graph.laplacian import Graph
from distsparse.graph.weights import graph_from_points
from distsparse.labelling.build import Built
from distsparse.labelling.progress import UNWATCHED, Watcher
from distsparse.labelling.quadratic import label_kernel
from distsparse.labelling.settings import MODELS, Settings
from distsparse.labelling.solve import solve
from distsparse.labelling.suggestions import suggest
from distsparse.neighbors import cells
from distsparse.samples.partition import Partition, run_partitioned


def solved(partition, views, labels, settings, watcher=UNWATCHED):
    """The solution on given graphs, whose vertices are the samples."""
    shelf = {
        f"adjacency-{at}.{partition.rank}": own(partition, view) for at, view in enumerate(views)
    }
    shelf[f"vertex-of-row.{partition.rank}"] = np.arange(partition.start, partition.stop)
    bounds, names = partition.bounds.tolist(), list(map(str, range(len(views))))
    built, in_order = Built(shelf, bounds, bounds, names, {}), labels[np.argsort(labels.vertex)]
    return solve(built, partition, in_order, replace(settings, affinity="precomputed"), watcher)


def own(partition, rows):
    return rows[partition.start : partition.stop]


def test_collective_operations():
    values = np.arange(10.0) ** 2

    def program(partition):
        mine = own(partition, values)
        extremes = [partition.reduce(mine.max(initial=0), how) for how in ("sum", "min", "max")]
        assert extremes == [9 + 81, 0, 81]
        assert partition.broadcast(partition.rank + 5) == 5
        assert partition.fetch(mine, np.array([[9, 0], [9, 4]])).tolist() == [[81, 0], [81, 16]]
        ids, rows = partition.route(9 - own(partition, np.arange(10)), mine)
        assert partition.owns(ids).all()
        np.testing.assert_array_equal(rows, values[9 - ids])
        return partition.random_rows(3, seed=1)

    random = np.vstack(run_partitioned([0, 4, 4, 10], program))
    np.testing.assert_array_equal(random, Partition.whole(10).random_rows(3, seed=1))


def test_one_partitions_error_stops_the_others():
    def program(partition):
        return partition.reduce(1 // partition.rank)

    with pytest.raises(ZeroDivisionError):
        run_partitioned([0, 1, 2, 3], program)


def test_transform(problem):
    points, _, adjacency, _ = problem(300, 10)

    def program(partition):
        graph = Graph(partition, own(partition, adjacency))
        frame = Framelets(graph, "linear", 3, 8)
        bands = graph.zeros(9, frame.n_bands)
        frame.analyze(graph.pack(own(partition, points)), bands, graph.zeros(9, 2))
        return graph.unpack(bands, 9)

    split = np.concatenate(run_partitioned([0, 130, 300], program), axis=1)
    np.testing.assert_allclose(split, program(Partition.whole(300)), atol=1e-6)


@pytest.mark.parametrize("affinity", ["auto", "gaussian"])
def test_graph_building_and_joining(affinity):
    points = make_blobs(600, 9, centers=7, random_state=1)[0].astype(np.float32)

    def program(partition):
        return graph_from_points(partition, own(partition, points), affinity)[0]

    whole = program(Partition.whole(600))
    split = sparse.vstack(run_partitioned([0, 250, 260, 600], program))
    assert sparse.csgraph.connected_components(whole)[0] == 1
    assert abs(whole - whole.T).max() == 0
    assert abs(whole - split).max() < 2e-3


def test_approximate_search():
    points = make_blobs(9000, 12, centers=5, random_state=1)[0].astype(np.float32)

    def program(partition):
        return cells.search(partition, own(partition, points), 10)

    whole = program(Partition.whole(9000))
    split = run_partitioned([0, 4000, 9000], program)
    assert np.mean(np.vstack([part.ids for part in split]) == whole.ids) > 0.999
    assert 0.96 < split[0].recall == split[1].recall < 1


@pytest.mark.parametrize(
    ("model", "n_labels", "holds_root"),
    [*((model, 40, True) for model in MODELS), ("quadratic", 40, False), ("quadratic", 700, True)],
)
def test_whole_pipeline(problem, monkeypatch, model, n_labels, holds_root):
    if not holds_root:
        monkeypatch.setattr(label_kernel, "_HELD_VALUES", 0)
    _, truth, first, labels = problem(2100, n_labels, 3)
    views = [first, problem(2100, n_labels, 3, "gaussian")[2]]
    settings = Settings(model, tol=1e-6, class_sizes=(1 / 3,) * 3)
    if model != "quadratic":
        settings = replace(settings, nu=2.0, max_iter=150)

    def program(partition):
        result = solved(partition, views, labels, settings)
        picks = suggest(Graph(partition, own(partition, first)), labels, result.confidence, 3)
        return SimpleNamespace(**result.for_samples(slice(partition.start, partition.stop))), picks

    whole, picks = program(Partition.whole(2100))
    parts, split_picks = zip(*run_partitioned([0, 900, 2100], program), strict=True)
    np.testing.assert_allclose(np.vstack([p.score for p in parts]), whole.score, atol=1e-4)
    np.testing.assert_array_equal(np.hstack([p.class_index for p in parts]), whole.class_index)
    np.testing.assert_allclose(np.hstack([p.suspicion for p in parts]), whole.suspicion, atol=1e-3)
    np.testing.assert_array_equal(split_picks, [picks, picks])
    assert np.mean(whole.class_index == truth) > 0.95


@pytest.mark.parametrize(("model", "n_labels"), [("quadratic", 700), ("robust", 40)])
def test_a_cancelled_run_resumes_to_the_same_bits(problem, model, n_labels):
    _, _, adjacency, labels = problem(800, n_labels)
    saved, steps = {}, []

    def on_step(state):
        saved[state.name] = deepcopy(state)
        steps.append((state.name, state.iteration))
        if len(steps) % 13 == 0:
            raise KeyboardInterrupt

    def run(watcher):
        settings = Settings(model, nu=3.0, max_iter=60)
        return solved(Partition.whole(800), [adjacency], labels, settings, watcher).scores

    while True:
        try:
            resumed = run(Watcher(on_step, saved.get))
            break
        except KeyboardInterrupt:
            continue
    assert len(steps) == len(set(steps)) > 26
    np.testing.assert_array_equal(resumed, run(Watcher()))


def test_a_product_too_large_for_the_cache_is_scipys():
    random = np.random.default_rng(0)
    edges = sparse.random_array((140_000, 140_000), density=2e-5, format="csr", rng=random)
    graph = Graph(Partition.whole(140_000), edges + edges.T)
    signals, image = random.normal(size=(140_000, 2)), graph.zeros(2)
    graph.neighbor_sum().apply(graph.pack(signals), image)
    np.testing.assert_allclose(graph.unpack(image, 2), graph.adjacency @ signals, atol=1e-5)
