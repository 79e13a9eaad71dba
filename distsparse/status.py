"""What became of each sample."""

from enum import IntEnum


class Status(IntEnum):
    """The outcome for one sample. The numbers are stored in result cubes."""

    NOT_COMPUTED = 0
    DONE = 1
    LEAST_SQUARES = 2
    NOT_CONVERGED = 3
    UNDECIDABLE = 4
    REJECTED = 5
    INVALID_INPUT = 6
