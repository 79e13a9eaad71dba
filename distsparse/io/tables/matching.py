"""Bringing a table or a stored data set to cells, and to the training data's kinds of them."""

from functools import partial

import numpy as np

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Layout, Request
from distsparse.io.names import listed, quoted
from distsparse.io.shaping import positions, shape_samples
from distsparse.io.tables.kinds import CellReader
from distsparse.samples import cells
from distsparse.samples.rows import as_rows, map_rows


def shape_cells(contents: Contents, request: Request) -> None:
    """`shape_samples`, where the input or the training data is more than plain numbers."""
    _type_cells(contents, request)
    if like := request.like:
        _add_missing_columns(contents, like)
    shape_samples(contents, request)
    if like and len(like.shape) == 1:
        _retype_cells(contents, like, request.location)


def _type_cells(contents: Contents, request: Request) -> None:
    """Make cells of a table's numbers with gaps, or of the text as which a store keeps cells."""
    kinds, data = contents.column_kinds, contents.data
    if not kinds:
        return
    if len(kinds) != data.shape[1]:
        raise InputError(f"{request.location} has other columns than its `column_kinds` describe.")
    if data.dtype.kind in "biuf":
        if request.options.on_invalid == "skip" and request.role != "data":
            contents.column_kinds = None
        else:
            contents.data = map_rows(data, cells.with_gaps, data.shape[1:], dtype=object)
    elif data.dtype.kind == "T" or (len(data) and type(data[:1][0, 0]) is str):
        contents.data = map_rows(
            data, partial(cells.from_text, kinds), data.shape[1:], dtype=object
        )


def _add_missing_columns(contents: Contents, like: Layout) -> None:
    """Give empty cells to the columns, other than numbers, that a data set was made without."""
    if contents.feature_names is None or as_rows(contents.data).sparse:
        return
    if not (like.column_kinds and like.feature_names):
        return
    found = positions(contents.feature_names.tolist(), like.feature_names)
    pairs = zip(like.feature_names, like.column_kinds, found, strict=True)
    lacking = {name: kind for name, kind, at in pairs if at < 0 and kind != cells.NUMBER}
    if not lacking or max(found) < 0:
        return
    if used := [name for name, kind in lacking.items() if kind != cells.UNUSED]:
        contents.notes.append(f"Taken as missing, as it lacks these columns: {listed(used)}")
    width = contents.data.shape[1]
    contents.column_kinds = [*(contents.column_kinds or [cells.NUMBER] * width), *lacking.values()]
    contents.feature_names = np.array([*contents.feature_names, *lacking], object)
    widen = partial(_widened, len(lacking))
    contents.data = map_rows(contents.data, widen, (width + len(lacking),), dtype=object)


def _widened(n_more: int, block: np.ndarray) -> np.ndarray:
    block = block if block.dtype == object else block.astype(np.float64).astype(object)
    return np.hstack([block, np.full((len(block), n_more), None)])


def _retype_cells(contents: Contents, like: Layout, place: str) -> None:
    """Read a data set's cells as the kinds that the training data's columns have."""
    kinds = like.column_kinds or [cells.NUMBER] * like.shape[0]
    own = contents.column_kinds or [cells.NUMBER] * len(kinds)
    if any(a != b and not {a, b} <= set(cells.DATES) for a, b in zip(own, kinds, strict=True)):
        names = (
            range(1, len(kinds) + 1) if contents.feature_names is None else contents.feature_names
        )
        reader = CellReader(place, list(map(quoted, names)), kinds)
        contents.data = map_rows(contents.data, reader.reread, (len(kinds),), dtype=object)
        contents.column_kinds = kinds
