import numpy as np
import pytest
from sklearn.datasets import make_blobs

from distsparse.graph.weights import graph_from_points
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition


@pytest.fixture(scope="session")
def problem():
    """Make (points, truth, adjacency, labels) for touching blobs, with the first label wrong."""

    def make(n_points, n_labels, n_classes=2, affinity="auto"):
        centres = 3.5 * np.eye(n_classes, 9)
        points, truth = make_blobs(n_points, centers=centres, random_state=0)
        points = points.astype(np.float32)
        adjacency, _ = graph_from_points(Partition.whole(n_points), points, affinity)
        vertices = np.random.default_rng(0).choice(n_points, n_labels, replace=False)
        given = truth[vertices]
        given[0] = (given[0] + 1) % n_classes
        return points, truth, adjacency, Labels(vertices, given, n_classes)

    return make
