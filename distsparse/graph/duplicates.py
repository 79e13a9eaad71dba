"""Repeated rows, which would otherwise fill one another's neighbour lists."""

import numpy as np
from scipy import sparse

from distsparse.graph.views import Rows


def distinct_rows(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each kind, in order, and for every row the position of its kind."""
    if sparse.issparse(rows):
        spans = map(slice, rows.indptr[:-1], rows.indptr[1:])
        contents = (rows.indices[span].tobytes() + rows.data[span].tobytes() for span in spans)
    else:
        contents = (row.tobytes() for row in rows)
    # Among ten million rows, two 64-bit hashes agree by chance once in 400,000 data sets.
    hashes = np.fromiter(map(hash, contents), np.int64, rows.shape[0])
    _, first, kind = np.unique(hashes, return_index=True, return_inverse=True)
    return np.unique(first[kind], return_inverse=True)
