"""Solving on a coarse graph, against solving on the whole one."""

import numpy as np
import pytest

from distsparse.graph import coarsening
from distsparse.graph.laplacian import Graph
from distsparse.labelling.framelet_models import fit_framelet_model
from distsparse.labelling.progress import UNWATCHED
from distsparse.labelling.quadratic import model as quadratic
from distsparse.labelling.settings import Settings
from distsparse.samples.partition import Partition, run_partitioned


@pytest.fixture
def fit(problem, monkeypatch):
    """Fit 3,000 points on so many groups. It has their true classes as `truth`."""
    _, truth, adjacency, labels = problem(3000, 60, 3)

    def on_groups(size, partition=None):
        monkeypatch.setattr(coarsening, "coarse_size", lambda _: size)
        partition = partition or Partition.whole(3000)
        graph = Graph(partition, adjacency[partition.start : partition.stop])
        return quadratic.fit_quadratic(graph, labels, Settings(), UNWATCHED)

    on_groups.truth, on_groups.labelled = truth, labels.vertex
    return on_groups


def test_a_tenth_of_the_vertices_give_the_classes_and_the_held_out_scores(fit):
    whole, coarse = fit(3000), fit(240)
    assert (whole.n_solved, coarse.n_solved) == (3000, 300)
    errors = [np.mean(each.solution.argmax(axis=1) != fit.truth) for each in (whole, coarse)]
    assert errors[1] < errors[0] + 0.005
    guessed = coarse.held_out.argmax(axis=1)
    assert guessed[0] == fit.truth[fit.labelled[0]]  # That label is wrong.
    assert np.mean(guessed == whole.held_out.argmax(axis=1)) > 0.95


def test_the_answer_does_not_jump_where_merging_starts(fit):
    whole, nearly = fit(2940), fit(2939)
    assert nearly.n_solved == whole.n_solved - 1
    assert abs(nearly.solution - whole.solution).mean() < 5e-4
    np.testing.assert_array_equal(nearly.solution.argmax(axis=1), whole.solution.argmax(axis=1))
    np.testing.assert_allclose(nearly.held_out, whole.held_out, atol=5e-3)


@pytest.mark.parametrize("most_gathered", [0, 10**6])
def test_partitions_agree_whether_or_not_one_solves_for_all(fit, monkeypatch, most_gathered):
    monkeypatch.setattr(coarsening, "_MOST_GATHERED", most_gathered)
    whole, parts = fit(240), run_partitioned([0, 1000, 1010, 3000], lambda part: fit(240, part))
    np.testing.assert_allclose(np.vstack([p.solution for p in parts]), whole.solution, atol=1e-5)
    np.testing.assert_allclose(parts[2].held_out, whole.held_out, atol=1e-5)


def test_partitions_choose_one_nu_on_the_coarse_graph(problem, monkeypatch):
    monkeypatch.setattr(coarsening, "coarse_size", lambda _: 80)
    _, _, adjacency, labels = problem(400, 30)

    def solve(partition):
        graph = Graph(partition, adjacency[partition.start : partition.stop])
        return fit_framelet_model(graph, labels, Settings("robust", max_iter=20), UNWATCHED)

    whole, parts = solve(Partition.whole(400)), run_partitioned([0, 150, 400], solve)
    assert parts[1].nu == pytest.approx(whole.nu)
    np.testing.assert_allclose(np.vstack([p.solution for p in parts]), whole.solution, atol=1e-4)
