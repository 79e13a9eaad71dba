"""Where equal samples have several labels, those say more than any model does."""

import numpy as np

_MODELS_VOTE = 0.9  # Less than a label's, so that it only breaks ties.


def with_votes(probabilities: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Each row's probabilities, given the `votes` of its equals. One vote alone changes nothing."""
    n_votes = votes.sum(axis=1, keepdims=True)
    voted = (votes + _MODELS_VOTE * probabilities) / (n_votes + _MODELS_VOTE)
    return np.where(n_votes > 1, voted, probabilities)
