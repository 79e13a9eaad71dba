import numpy as np
from sklearn.datasets import make_blobs

from distsparse.graph.laplacian import Graph
from distsparse.graph.weights import graph_from_points
from distsparse.labelling.progress import UNWATCHED
from distsparse.labelling.quadratic.label_gradients import regress_by_gradients
from distsparse.labelling.quadratic.label_kernel import LabelKernel
from distsparse.labelling.settings import Settings
from distsparse.samples.labels import Labels
from distsparse.samples.partition import Partition, run_partitioned


def test_it_agrees_with_a_dense_solve_and_finds_flipped_labels():
    points, truth = make_blobs(6000, 8, centers=4, cluster_std=3, random_state=0)
    adjacency, _ = graph_from_points(Partition.whole(6000), points.astype(np.float32))
    given = np.where(np.arange(200) < 20, (truth[:200] + 1) % 4, truth[:200])
    labels = Labels(np.arange(200), given, 4)

    def kernel_of(partition):
        graph = Graph(partition, adjacency[partition.start : partition.stop])
        return LabelKernel(graph.normalized_laplacian(), 1e-2, 0.1)

    (fit, convergence), _ = run_partitioned(
        [0, 100, 6000],
        lambda part: regress_by_gradients(kernel_of(part), labels, Settings(), UNWATCHED),
    )
    kernel = kernel_of(Partition.whole(6000)).between(labels.vertex, UNWATCHED)
    targets = labels.indicators() - labels.indicators().mean(axis=0)
    charges = np.linalg.solve(kernel + fit.tolerance * np.eye(200), targets)

    assert convergence.converged
    assert convergence.n_iter < 12
    assert np.linalg.norm(kernel @ (fit.charges - charges)) < 0.05 * np.linalg.norm(targets)
    assert np.mean(fit.held_out.argmax(axis=1) == truth[:200]) > 0.95
