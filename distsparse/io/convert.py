"""Copying any supported input into a chunked data set store, in bounded memory."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any, Self

import numcodecs
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from zarr.codecs import BloscCodec

from distsparse.errors import InputChanged, without_secrets
from distsparse.io.datasets import open_dataset, sample_dimensions
from distsparse.io.encoding import encoded_dataset
from distsparse.io.fingerprints import files_named, stamp_of
from distsparse.io.formats.zarr_stores import CSR_ARRAYS, ZarrRows
from distsparse.io.options import ReadOptions
from distsparse.io.samples import holds_signals, invalid_rows, refuse_invalid, rows_source
from distsparse.samples import cells, rows
from distsparse.stores import groups, locations

_VECTOR_CHUNK = 2**18
_SPARSE_CHUNK = 2**20


def convert(
    source: Any,
    output: locations.Location,
    *,
    overwrite: bool = False,
    encoder: str | None = None,
    **reading: Any,
) -> int:
    """Copy a file, folder or data set into a zarr store from which workers read their own blocks.

    Parameters
    ----------
    source
        A path or URL in any supported format, an xarray data set, a DataFrame or an array.
    output
        The store to write: a path or URL.
    overwrite
        Whether to replace a store of ours at `output`. It stays until the new one is complete.
    encoder
        A pretrained model's name or folder, or "auto". The store then holds its vectors of the
        photos or the text. A call that was interrupted encodes no finished block again.
    **reading
        The fields of `ReadOptions`.

    Returns
    -------
    int
        The number of samples.

    Examples
    --------
    >>> import distsparse
    >>> from sklearn.datasets import load_iris
    >>> load_iris(as_frame=True).frame.to_csv("iris.csv", index=False)
    >>> distsparse.convert("iris.csv", "iris.zarr")
    150
    """
    options, output = ReadOptions(**reading), locations.absolute(output)
    named = files_named(source, options)
    locations.refuse_to_replace(output, named)
    stamps = [stamp_of(location) for location in named]
    vectors_so_far = f"{output}.vectors.partial"
    with groups.new_store(output, "dataset", overwrite=overwrite) as group:
        writer = _DataWriter(group, output)
        # A stream goes straight into the store, unless its samples are to be changed first.
        is_changed = options.image_shape or options.resize or encoder
        collect = rows.collect if is_changed else writer.write_dense
        dataset = open_dataset(source, options, collect=collect)
        if encoder:
            dataset = encoded_dataset(dataset, encoder, vectors_so_far)
        samples = rows_source(dataset)
        if samples.sparse:
            writer.write_sparse(samples)
        elif "data" not in group:
            are_numbers = cells.are_numbers(dataset.attrs.get("column_kinds"))
            as_stored = _as_floats if are_numbers and cells.holds_cells(samples) else np.asarray
            writer.write_dense(map(as_stored, samples.blocks()))
        if writer.first_invalid and options.on_invalid == "refuse":
            # What the writer took for NaN may have been a table's missing cell, or a signal's gap.
            has_gaps = cells.holds_cells(samples) or holds_signals(dataset)
            refuse_invalid(dataset, *(() if has_gaps else writer.first_invalid))
        _write_description(group, dataset)
        for location, stamp in zip(named, stamps, strict=True):
            if stamp_of(location) != stamp:
                raise InputChanged(f"{location} changed while it was read. Convert it again.")
    if encoder:
        locations.remove(vectors_so_far)
    return dataset.sizes["sample"]


def _as_floats(block: np.ndarray) -> np.ndarray:
    return block.astype(np.float64)


class _DataWriter:
    def __init__(self, group: zarr.Group, location: str) -> None:
        self.group, self.location = group, location
        # It is reported at the end, when the samples' ids are known.
        self.first_invalid: tuple[rows.Block, int] | None = None

    def write_dense(self, blocks: Iterable[np.ndarray]) -> rows.Rows:
        blocks = (cells.to_text(b) if b.dtype == object else b for b in self._checked(blocks))
        first = next(blocks)
        if 0 in first.shape[1:]:  # To be refused as having no features.
            return rows.as_rows(np.concatenate([first, *blocks]))
        chunk = rows.rows_per_block(first.shape, first.dtype)
        with _Appender(self.group, "data", sample_dimensions(first.shape), first, chunk) as data:
            for block in chain([first], blocks):
                data.append(block)
        return ZarrRows(data.array, self.location)

    def write_sparse(self, samples: rows.Rows) -> None:
        from scipy.sparse import csr_array

        def vector(name: str, dimension: str, dtype: Any) -> _Appender:
            return _Appender(self.group, name, (dimension,), np.empty(0, dtype), _SPARSE_CHUNK)

        with (
            vector(CSR_ARRAYS[0], "entry", samples.dtype) as values,
            vector(CSR_ARRAYS[1], "entry", np.int32) as indices,
            vector(CSR_ARRAYS[2], "row_bound", np.int64) as pointers,
        ):
            pointers.append(np.zeros(1))
            n_entries = np.int64(0)
            for block in map(csr_array, self._checked(samples.blocks())):
                values.append(block.data)
                indices.append(block.indices)
                pointers.append(block.indptr[1:] + n_entries)
                n_entries += block.nnz
        self.group.attrs["sparse_shape"] = samples.shape

    def _checked(self, blocks: Iterable[rows.Block]) -> Iterator[rows.Block]:
        start = 0
        for block in blocks:
            if self.first_invalid is None and invalid_rows(block).any():
                self.first_invalid = (block, start)
            start += block.shape[0]
            yield block


class _Appender:
    """Grows an array by whole chunks, whatever the sizes of the blocks that it is given.

    One chunk fills while the one before it is written. Leaving the context writes the rest.
    """

    def __init__(
        self,
        group: zarr.Group,
        name: str,
        dimensions: tuple[str, ...],
        like: np.ndarray,
        chunk: int,
    ) -> None:
        self.group, self.name, self.dimensions = group, name, dimensions
        self.buffers = [np.empty((chunk, *like.shape[1:]), like.dtype) for _ in range(2)]
        self.n_held = 0
        self.array: Any = None
        self.writer = ThreadPoolExecutor(1)
        self.writing = self.writer.submit(lambda: None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self.writer:
            if failure is None:
                self._flush()
                self.writing.result()

    def append(self, block: np.ndarray) -> None:
        while len(block):
            buffer = self.buffers[0]
            part, block = np.split(block, [len(buffer) - self.n_held])
            buffer[self.n_held : self.n_held + len(part)] = part
            self.n_held += len(part)
            if self.n_held == len(buffer):
                self._flush()

    def _flush(self) -> None:
        self.writing.result()
        self.writing = self.writer.submit(self._write, self.buffers[0][: self.n_held])
        self.buffers.reverse()
        self.n_held = 0

    def _write(self, chunk: np.ndarray) -> None:
        if self.array is None:
            self.array = self.group.create_array(
                self.name,
                shape=(0, *chunk.shape[1:]),
                chunks=(max(1, len(chunk)), *chunk.shape[1:]),
                dtype=chunk.dtype,
                compressors=_compressor(chunk),
                dimension_names=self.dimensions,
                # So that a missing chunk means damage, and is not read as zeros.
                config={"write_empty_chunks": True},
            )
        if len(chunk):
            self.array.append(chunk)


def _compressor(first_chunk: np.ndarray) -> Any:
    """LZ4, which keeps up with the parsers, unless it would gain little, as on measured floats."""
    if first_chunk.dtype.kind != "T" and first_chunk.size:
        trial = first_chunk.ravel()[: 2**17]
        if len(numcodecs.Blosc("lz4", 1).encode(trial)) > 0.8 * trial.nbytes:
            return None
    return BloscCodec(cname="lz4", clevel=1, shuffle="shuffle")


def _write_description(group: zarr.Group, dataset: xr.Dataset) -> None:
    for name in {"sample", "feature", "label", "labeled"}.intersection(dataset.variables):
        variable = dataset.variables[name]
        like = np.empty(0, "T" if variable.dtype.kind in "OUT" else variable.dtype)
        # Through its variable, an index of text would be turned into Python strings whole.
        values = dataset.indexes[name] if name in dataset.indexes else variable.to_numpy()
        with _Appender(group, name, tuple(map(str, variable.dims)), like, _VECTOR_CHUNK) as stored:
            for start in range(0, len(values), _VECTOR_CHUNK):
                stored.append(np.asarray(values[start : start + _VECTOR_CHUNK]))
    kept = ("label_column", "id_column", "first_index", "column_kinds", "column_roles")
    ids = dataset.indexes["sample"]
    is_numbered = ids.dtype.kind == "i" and ids.equals(pd.RangeIndex(len(ids)))
    group.update_attributes(
        {name: dataset.attrs.get(name) for name in kept}
        | {"source": without_secrets(dataset.attrs["source"]), "numbered": is_numbered}
        | {"sample_kind": dataset.attrs["kind"]}
    )
