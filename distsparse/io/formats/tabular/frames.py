"""DataFrames: as inputs of the jobs, and as the samples of an estimator."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Request
from distsparse.io.files import reading
from distsparse.io.formats.tabular import typed
from distsparse.io.labels import as_text
from distsparse.io.limits import check_shape
from distsparse.io.options import ReadOptions
from distsparse.io.tables.features import describe_columns, with_date_orders
from distsparse.io.tables.kinds import CellReader, count_gaps
from distsparse.io.tables.preview import PREVIEW_CELLS, PREVIEW_ROWS
from distsparse.io.tables.roles import choose_roles
from distsparse.samples.cells import DATES, UNUSED

if TYPE_CHECKING:
    import dask.dataframe

logger = logging.getLogger(__name__)

_ALONE = ReadOptions(label_column="none")


@dataclass(frozen=True)
class _Partition:
    frame: dask.dataframe.DataFrame
    n_rows: int

    def read(self, columns: Sequence[str] | None = None, n_rows: int | None = None) -> pa.Table:
        frame = self.frame.compute().iloc[:n_rows]
        # Unless Dask knows its divisions, an unnamed index starts again in every partition.
        has_ids = (
            self.frame.known_divisions
            or frame.index.name is not None
            or frame.index.dtype.kind != "i"
        )
        table = _to_arrow(frame, preserve_index=has_ids)
        return table if columns is None else table.select(columns)

    def null_counts(self) -> None:
        return None


def read_frame(frame: pd.DataFrame | dask.dataframe.DataFrame, request: Request) -> Contents:
    if isinstance(frame, pd.DataFrame):
        with reading(request.location, "a table"):
            return typed.read_held(_to_arrow(frame), request, "DataFrame")
    sizes = frame.map_partitions(len).compute()
    parts = [_Partition(frame.partitions[i], size) for i, size in enumerate(sizes) if size]
    check_shape(request.location, (sum(sizes),))
    return typed.read_parts(parts, request, "Dask DataFrame", shared=False)


def frame_cells(frame: pd.DataFrame, kinds: Sequence[str] | None) -> tuple[np.ndarray, list[str]]:
    """The cells of a frame that has no labels, and its columns' kinds, unless those are given.

    A column that is no feature keeps its place, with every cell missing.
    """
    request, names = Request("X", _ALONE, asks=False), list(map(str, frame.columns))
    with reading("X", "a table"):
        numbered = frame.set_axis(range(len(names)), axis=1).reset_index(drop=True)
        arrow = _to_arrow(numbered, preserve_index=False).rename_columns(names)
    notes = None
    if kinds is None or not set(DATES).isdisjoint(kinds):
        head = arrow[: max(PREVIEW_ROWS, PREVIEW_CELLS // len(names))]
        table = typed.preview_arrow(head, "X", len(head) == len(arrow))
        if kinds is None:
            roles = choose_roles(table, request)
            found, notes = roles.features, roles.notes
            notes += [] if roles.id is None else [f"Left out, as ids: {table.title(roles.id)}"]
            if not found or set(found) & set(table.vectors):
                raise InputError(
                    "X has no column of numbers, dates, categories or free text. If its cells "
                    "hold vectors, stack them into an array."
                )
        else:
            found = with_date_orders(table, dict(enumerate(kinds)), request)
        kinds = [found.get(column, UNUSED) for column in range(len(names))]
    block = typed.to_cells(arrow, CellReader("X", list(map(repr, names)), kinds))
    if notes is not None and logger.isEnabledFor(logging.INFO):
        gaps = count_gaps(block) * (np.array(kinds) != UNUSED)
        logger.info("\n  ".join(["Read X", *describe_columns(names, kinds, gaps), *notes]))
    return block, list(kinds)


def _to_arrow(frame: pd.DataFrame, preserve_index: bool | None = None) -> pa.Table:
    frame = frame.rename(columns=str)
    if frame.index.nlevels > 1 or frame.index.dtype == object:
        names = [name for name in frame.index.names if name is not None]
        index = frame.index.to_flat_index().map(
            lambda key: as_text(str(key) if isinstance(key, tuple) else key)
        )
        frame = frame.set_axis(index.rename(names[0] if len(names) == 1 else None))
    if frame.index.name in frame.columns:
        frame = frame.rename_axis(None)
    for place, kind in enumerate(frame.dtypes):
        if isinstance(kind, pd.SparseDtype):
            frame.isetitem(place, frame.iloc[:, place].astype(kind.subtype))
        elif isinstance(kind, pd.PeriodDtype):
            frame.isetitem(place, frame.iloc[:, place].dt.start_time)
        elif kind.kind == "m":
            frame.isetitem(place, frame.iloc[:, place].dt.total_seconds())
        elif kind.kind == "O" and _has_several_types(column := frame.iloc[:, place]):
            frame.isetitem(place, column.astype(object).map(as_text))
    return pa.Table.from_pandas(frame, preserve_index=preserve_index)


def _has_several_types(column: pd.Series) -> bool:
    """Whether it has text among other values, such as numbers and "?", which Arrow refuses."""
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    is_mixed = pd.api.types.infer_dtype(values).startswith("mixed")
    return is_mixed and any(isinstance(cell, str) for cell in values)
