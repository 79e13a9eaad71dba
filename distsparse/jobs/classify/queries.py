"""Cutting a job's queries into blocks that workers read for themselves."""

import logging
import math
from typing import Any

import numpy as np
import xarray as xr

from distsparse.features.steps.context import Context
from distsparse.io.datasets import Layout, open_dataset, sample_dimensions
from distsparse.io.options import ReadOptions
from distsparse.io.rasters.pixels import grid_in, with_context
from distsparse.io.samples import (
    holds_signals,
    ids_of,
    invalid_rows,
    labels_of,
    refuse_invalid,
    refuse_invalid_if_quick,
    rows_source,
)
from distsparse.jobs.runtime.job import Source, location_of
from distsparse.samples import cells
from distsparse.samples.rows import Rows, for_xarray, stack
from distsparse.samples.types import Block
from distsparse.stores import groups, locations
from distsparse.stores.grids import Grid

logger = logging.getLogger(__name__)

# Ids and labels are read whole up to this many queries, and beyond it block by block.
_WHOLE_IDS = 100_000
_HEAD, _SAMPLED_RUNS = 256, 8
_PLAIN_VARIABLES = {"data", "label", "labeled"}
# Dask warns of a task that carries more than 10 MB.
_SENT_BYTES = 8e6
_READ_BYTES = 64e6
_SPARSE_ROWS = 2048


class Queries:
    """The queries of a job, as the coordinator holds them.

    `block` gives a task's argument, which `reader` opens on the worker. The values go with it only
    if workers cannot read the source.
    """

    def __init__(self, source: Source, options: ReadOptions, like: Layout) -> None:
        name = location_of(source) or "the given data set"
        self._unread = None if like.context else _unread_table(source, options)
        if self._unread is None:
            self._dataset = open_dataset(source, options, role="queries", like=like)
            refuse_invalid_if_quick(self._dataset, options)
            self.size = self._dataset.sizes["sample"]
            rows = rows_source(self._dataset)
            self.reader = BlockReader(name, options, like, rows if rows.shared else None)
        else:
            self.size = self._unread.sizes["sample"]
            self.reader = BlockReader(name, options, like, None)
            self._dataset = self.reader.open(self.block(slice(0, min(_HEAD, self.size))))
            logger.info("Read %s: %s samples, in blocks", name, f"{self.size:,}")

    @property
    def grid(self) -> Grid | None:
        """Where the queries lie, if they are a scene's pixels."""
        return grid_in(self._dataset)

    def take_context(self, context: Context) -> None:
        """Read a scene's pixels with the features that a fitted `context` gives them."""
        self._dataset = with_context(self._dataset, context)
        rows = rows_source(self._dataset)
        self.reader.rows, self.reader.context = rows if rows.shared else None, context

    def sample(self) -> Block:
        """A few valid queries from all over the input, in runs that read quickly."""
        length = math.ceil(min(_HEAD, self.largest_block() // 8 + 1) / _SAMPLED_RUNS)
        starts = np.unique(np.linspace(0, self.size, _SAMPLED_RUNS, endpoint=False, dtype=int))
        stops = np.minimum(starts + length, [*starts[1:], self.size])
        if self._unread is None:
            values = rows_source(self._dataset)[
                np.concatenate([*map(np.arange, starts, stops, strict=True)])
            ]
        else:
            runs = map(slice, starts.tolist(), stops.tolist(), strict=True)
            values = stack([rows_source(self.reader.open(self.block(run)))[:] for run in runs])
        if cells.holds_cells(values) and cells.are_numbers(self._dataset.attrs["column_kinds"]):
            values = values.astype(np.float64)  # The model may have no step that fills gaps.
        return values[~invalid_rows(values, holds_signals(self._dataset))]

    def id_dtype(self) -> np.dtype:
        return ids_of(self._dataset.isel(sample=slice(1))).dtype

    def true_labels(self) -> np.ndarray | None:
        """Some labels that have the type and the least value of all, if the queries have any."""
        if self._unread is None or "label" not in self._unread:
            return labels_of(self._dataset)[0]
        labels = self._unread["label"]
        if labels.dtype.kind not in "iu":
            known = labels_of(self._dataset)[0]
            return np.empty(0, labels.dtype) if known is None else known
        starts = range(0, self.size, _WHOLE_IDS)
        return np.array([labels[start : start + _WHOLE_IDS].to_numpy().min() for start in starts])

    def largest_block(self) -> int:
        """The most queries that one task may read or carry."""
        data = self._dataset["data"]
        carried = self._unread is None and self.reader.rows is None
        row_bytes = math.prod(data.shape[1:]) * (data.dtype.itemsize if carried else 8) + 100
        if cells.holds_cells(data):
            head = rows_source(self._dataset)[:_HEAD]
            row_bytes += 2 * cells.to_bytes(head).size // len(head)
        if (rows := rows_source(self._dataset)).sparse:  # Its own blocks have a bounded size.
            return max(1, min(rows.block_rows // 2, _SPARSE_ROWS))
        return max(1, int((_SENT_BYTES if carried else _READ_BYTES) / row_bytes))

    def block(self, rows: slice) -> xr.Dataset:
        if self._unread is not None:
            block = self._unread.isel(sample=rows)
        else:
            block = self._dataset.drop_vars("data").isel(sample=rows)
            if self.reader.rows is None:
                values = for_xarray(rows_source(self._dataset)[rows])
                block["data"] = (self._dataset["data"].dims, values)
        return block.assign_attrs(start=rows.start, stop=rows.stop, opened=self._unread is None)


class BlockReader:
    """A worker's side of `Queries`."""

    def __init__(self, name: str, options: ReadOptions, like: Layout, rows: Rows | None) -> None:
        self._name, self._options, self._like = name, options, like
        self.rows, self.context = rows, like.context

    def open(self, block: xr.Dataset) -> xr.Dataset:
        """The data set of one block, with its `data` in memory."""
        rows = block_rows(block)
        if not block.attrs["opened"]:
            block = block.compute(scheduler="synchronous")
            if "sample" not in block.coords:
                block = block.assign_coords(sample=np.arange(rows.start, rows.stop))
            block = open_dataset(block, self._options, role="queries", like=self._like, quiet=True)
        values = for_xarray(rows_source(block)[:] if self.rows is None else self.rows[rows])
        data = (sample_dimensions(values.shape), values)
        block = block.assign(data=data).assign_attrs(source=self._name)
        if self._options.on_invalid == "refuse":
            refuse_invalid(block)
        return block


def block_rows(block: xr.Dataset) -> slice:
    """Where a block from `Queries.block` lies among the queries."""
    return slice(block.attrs["start"], block.attrs["stop"])


def _unread_table(source: Any, options: ReadOptions) -> xr.Dataset | None:
    """`source` with nothing read, if it is a data set of which blocks can be opened singly."""
    location = location_of(source)
    if options.labels or options.features or options.samples_in == "columns":
        return None
    if location is not None:
        table = _open_zarr(location)
    elif isinstance(source, xr.DataArray):
        table = source.to_dataset(name="data")
    elif hasattr(source, "dask") and hasattr(source, "chunks") and source.ndim > 1:
        table = xr.Dataset({"data": (sample_dimensions(source.shape), source)})
    else:
        table = source
    if not isinstance(table, xr.Dataset) or not {"data"} <= set(table) <= _PLAIN_VARIABLES:
        return None
    data = table["data"]
    is_large = location is not None and len(data) > _WHOLE_IDS
    return table if data.dims[0] == "sample" and data.size and (is_large or data.chunks) else None


def _open_zarr(location: str) -> xr.Dataset | None:
    metadata = locations.read_json(f"{location}/data/zarr.json") or {}
    if "sample" not in metadata.get("dimension_names", ()) or metadata["shape"][0] <= _WHOLE_IDS:
        return None
    if groups.store_kind(location):
        groups.refuse_missing_chunks(groups.open_store(location, "dataset"), location)
    store = groups.zarr_store(location)
    return xr.open_zarr(store, chunks=None, consolidated=False, create_default_indexes=False)
