"""Sparse matrices written as text: libsvm and MatrixMarket."""

import io
from collections.abc import Iterator
from typing import IO

import numpy as np
import scipy.io
import scipy.sparse

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Request
from distsparse.io.files import open_file
from distsparse.io.formats.containers import samples_first
from distsparse.io.limits import (
    check_shape,
    check_sparse_shape,
    check_unpacked,
    lines_of,
    rest_of_line,
)
from distsparse.io.names import counted, quoted


class _Lines:
    """A file as scikit-learn's reader uses it, with a limit on the length of a line."""

    def __init__(self, file: IO[bytes], place: str) -> None:
        self.read, self._lines = file.read, lines_of(file, place)

    def __iter__(self) -> Iterator[bytes]:
        return self._lines


def read_libsvm(request: Request) -> Contents:
    from sklearn.datasets import load_svmlight_file

    location, like = request.location, request.like
    try:
        with open_file(location) as file:
            matrix, labels = load_svmlight_file(_Lines(file, location), zero_based=True)
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        number, line = _first_bad_line(location)
        raise InputError(
            f"{location}, line {number:,}, is not a label and index:value pairs in rising "
            f"order. It ends in {quoted(line.decode(errors='replace').strip()[-50:])}."
        ) from error
    check_shape(location, (matrix.shape[0], matrix.shape[1] - 1))
    first_index = _first_index(matrix.indices, request)
    data = scipy.sparse.csr_array(matrix[:, first_index:])
    is_whole = not (labels % 1).any()
    contents = Contents("libsvm", data, labels.astype(np.int64) if is_whole else labels)
    contents.first_index = first_index
    if data.nnz < matrix.nnz:
        contents.notes.append("Left out the feature 0, as the first is 1")
    if like and len(like.shape) == 1:
        if (n_extra := data.shape[1] - like.shape[0]) > 0:
            contents.notes.append(
                f"Left out {counted(n_extra, 'feature')} past the last of the training data"
            )
        data.resize(data.shape[0], like.shape[0])
    if request.options.label_column == "none":
        contents.labels = None
    return contents


def _first_index(indices: np.ndarray, request: Request) -> int:
    """A file does not say whether its first feature is 0 or 1. Two files must mean the same."""
    like = request.like
    # Models of format version 1 record a first index for any input, but libsvm names no column.
    if like and like.first_index is not None and not (like.label_column or like.feature_names):
        return like.first_index
    return 0 if (indices == 0).any() or request.options.numbered_from == 0 else 1


def _first_bad_line(location: str) -> tuple[int, bytes]:
    """The reader does not say where it failed, so it is given ever smaller runs of lines."""
    from sklearn.datasets import load_svmlight_file

    with open_file(location) as file:
        lines, number = list(lines_of(file, location)), 1
    while half := len(lines) // 2:
        try:
            load_svmlight_file(io.BytesIO(b"".join(lines[:half])), zero_based=True)
            lines, number = lines[half:], number + half
        except ValueError, OverflowError:
            lines = lines[:half]
    return number, lines[0]


def matrix_market_header(location: str) -> tuple[int, int, int]:
    """The declared numbers of rows, columns and entries."""
    with open_file(location) as file:
        lines = [rest_of_line(file, location)]
        while lines[-1] and not lines[-1].partition(b"%")[0].strip():
            lines.append(rest_of_line(file, location))
    n_rows, n_columns, n_entries, *_ = scipy.io.mminfo(io.BytesIO(b"".join(lines)))
    check_sparse_shape(location, (n_rows, n_columns), n_entries)
    check_unpacked(location, (n_entries, 2), np.float64)
    return n_rows, n_columns, n_entries


def load_matrix_market(location: str) -> np.ndarray | scipy.sparse.coo_matrix:
    *_, n_entries = matrix_market_header(location)
    with open_file(location) as file:
        content = file.read()
    if n_entries > 2 * len(content):
        raise InputError(f"{location} is cut short: it declares {n_entries:,} entries.")
    # The parser's threads may read on after an error, so they get a buffer that is never closed.
    return scipy.io.mmread(io.BytesIO(content), spmatrix=False)


def read_matrix_market(request: Request) -> Contents:
    samples_last = request.options.samples_in == "columns"
    matrix = samples_first(load_matrix_market(request.location), samples_last)
    return Contents("MatrixMarket", matrix, first_id=1)
