"""What became of each sample."""

from enum import IntEnum


class Status(IntEnum):
    """The outcome for one sample. The numbers are stored in result cubes.

    Attributes
    ----------
    NOT_COMPUTED
        The job has not reached the sample yet.
    DONE
        It has a label.
    LEAST_SQUARES
        It has a label from least squares, since no sparse code reproduces it.
    NOT_CONVERGED
        It has the best label so far, from a solver that ran out of steps.
    UNDECIDABLE
        Nothing speaks for any class, as in a part of a graph that has no label.
    REJECTED
        It is unlike every class.
    INVALID_INPUT
        It has missing values or cannot be read, and `on_invalid='skip'` passed over it.

    Examples
    --------
    >>> from distsparse import Status
    >>> Status(4).name
    'UNDECIDABLE'
    """

    NOT_COMPUTED = 0
    DONE = 1
    LEAST_SQUARES = 2
    NOT_CONVERGED = 3
    UNDECIDABLE = 4
    REJECTED = 5
    INVALID_INPUT = 6
