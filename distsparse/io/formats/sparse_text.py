"""Sparse matrices written as text: libsvm and MatrixMarket."""

import io

import numpy as np
import scipy.io
import scipy.sparse

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Request
from distsparse.io.files import open_file
from distsparse.io.formats.containers import samples_first
from distsparse.io.limits import check_shape, check_unpacked
from distsparse.io.names import counted, quoted


def read_libsvm(request: Request) -> Contents:
    from sklearn.datasets import load_svmlight_file

    location, like = request.location, request.like
    try:
        with open_file(location) as file:
            matrix, labels = load_svmlight_file(file, zero_based=True)
    except (ValueError, OverflowError) as error:
        number, line = _first_bad_line(location)
        raise InputError(
            f"{location}, line {number:,}, is not a label and index:value pairs in rising "
            f"order. It ends in {quoted(line.decode(errors='replace').strip()[-50:])}."
        ) from error
    check_shape(location, (matrix.shape[0], matrix.shape[1] - 1))
    # A file does not say whether its first feature is 0 or 1, nor how many there are.
    first_index = min(like.first_index if like else 1, 0 if (matrix.indices == 0).any() else 1)
    data = scipy.sparse.csr_array(matrix[:, first_index:])
    is_whole = not (labels % 1).any()
    contents = Contents("libsvm", data, labels.astype(np.int64) if is_whole else labels)
    contents.first_index = first_index
    if like and len(like.shape) == 1:
        if (n_extra := data.shape[1] - like.shape[0]) > 0:
            contents.notes.append(
                f"Left out {counted(n_extra, 'feature')} past the last of the training data"
            )
        data.resize(data.shape[0], like.shape[0])
    if request.options.label_column == "none":
        contents.labels = None
    return contents


def _first_bad_line(location: str) -> tuple[int, bytes]:
    """The reader does not say where it failed, so it is given ever smaller runs of lines."""
    from sklearn.datasets import load_svmlight_file

    with open_file(location) as file:
        lines, number = file.readlines(), 1
    while half := len(lines) // 2:
        try:
            load_svmlight_file(io.BytesIO(b"".join(lines[:half])), zero_based=True)
            lines, number = lines[half:], number + half
        except (ValueError, OverflowError):
            lines = lines[:half]
    return number, lines[0]


def matrix_market_shape(location: str) -> tuple[int, int]:
    with open_file(location) as file:
        lines = [file.readline()]
        while lines[-1] and not lines[-1].partition(b"%")[0].strip():
            lines.append(file.readline())
    n_rows, n_columns, n_entries, *_ = scipy.io.mminfo(io.BytesIO(b"".join(lines)))
    check_shape(location, (max(n_rows, n_columns),))
    check_unpacked(location, (n_entries, 2), np.float64)
    return n_rows, n_columns


def load_matrix_market(location: str) -> np.ndarray | scipy.sparse.coo_matrix:
    matrix_market_shape(location)
    # The parser's threads may read on after an error, so they get a buffer that is never closed.
    with open_file(location) as file:
        return scipy.io.mmread(io.BytesIO(file.read()))


def read_matrix_market(request: Request) -> Contents:
    samples_last = request.options.samples_in == "columns"
    matrix = samples_first(load_matrix_market(request.location), samples_last)
    return Contents("MatrixMarket", matrix, first_id=1)
