"""Three communities, of which a graph and some features each tell a part."""

import numpy as np

from distsparse import adjacency_from_edges

_random = np.random.default_rng(0)
MEMBERSHIP = np.arange(600) % 3
GIVEN = np.where(np.arange(600) < 60, MEMBERSHIP, -1)
FEATURES = _random.normal(size=(600, 8)) + 1.3 * np.eye(8)[MEMBERSHIP]
SHUFFLE = _random.permutation(600)

_pairs = _random.integers(600, size=(3000, 2))
_is_inside = MEMBERSHIP[_pairs[:, 0]] == MEMBERSHIP[_pairs[:, 1]]
EDGES = adjacency_from_edges(_pairs[_is_inside | (np.arange(3000) < 350)], n_vertices=600)
