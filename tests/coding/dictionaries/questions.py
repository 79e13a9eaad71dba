import numpy as np

from distsparse.coding.dictionaries.shortlists import Question


def question(residuals, penalties, offsets=None, length=16):
    """A round over every atom."""
    count = len(residuals)
    offsets = np.zeros((count, 1)) if offsets is None else offsets
    excluded, near = np.zeros((count, 2), int), np.zeros(count, bool)
    return Question(
        residuals, offsets, penalties, 0 * penalties, excluded, near, length, 0, np.arange(count)
    )
