"""Data sets of a pretrained encoder's vectors, as `convert` stores them.

Each feature is named after the model and its revision. Queries are matched by those names, so the
vectors of two models are never mixed.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import xarray as xr

from distsparse.errors import InputError
from distsparse.features.chain import FitData
from distsparse.features.encoding import Encoder, Encoding, insist_on
from distsparse.features.shapes import shifted_shape
from distsparse.io.contents import Layout
from distsparse.io.names import listed
from distsparse.io.samples import rows_source
from distsparse.samples.blocks import dense
from distsparse.samples.cells import TEXT, UNUSED, holds_cells, to_bytes
from distsparse.samples.rows import LazyArray, Rows
from distsparse.stores import locations
from distsparse.stores.blocks import load_block, save_block

_FIRST_NAME = re.compile(r"(.+@[0-9a-f]{40}):0")


class _EncodedRows(Rows):
    """Samples that are encoded when they are read, unless the `folder` has their vectors."""

    def __init__(self, samples: Rows, encoding: Encoding, folder: str) -> None:
        width = encoding.vectors_of(samples[:0], 0).shape[1]
        super().__init__((len(samples), width), np.float32, encoding.block_rows)
        self._samples, self._encoding, self._folder = samples, encoding, folder
        self._kept = set(locations.list_names(folder))

    def read(self, start: int, stop: int) -> np.ndarray:
        block = dense(self._samples[start:stop])
        # Named by all that shapes them, vectors can never stand for other samples.
        digest = hashlib.sha256(repr((self._encoding.conversion, block.dtype)).encode())
        digest.update((to_bytes(block) if holds_cells(block) else block).tobytes())
        if (name := f"{digest.hexdigest()}.npz") in self._kept:
            return dense(load_block(f"{self._folder}/{name}"))
        vectors = np.asarray(self._encoding.vectors_of(block, start), np.float32)
        save_block(f"{self._folder}/{name}", vectors)
        return vectors


def encoded_dataset(dataset: xr.Dataset, encoder: Encoder, folder: str) -> xr.Dataset:
    """`dataset` with lazy vectors in place of its photos or its text. `folder` keeps them."""
    samples = rows_source(dataset)
    data = FitData(samples, shape=shifted_shape(samples.shape[1:], None))
    offer = insist_on(data, encoder)
    if offer.kind == "text":
        _refuse_other_columns(dataset)
    encoding = offer.fit(data)
    vectors = _EncodedRows(samples, encoding, folder)
    names = np.array([f"{encoding.model}:{place}" for place in range(vectors.shape[1])], object)
    return (
        dataset.drop_vars(["data", "feature"], errors="ignore")
        .assign(data=(("sample", "feature"), LazyArray(vectors)))
        .assign_coords(feature=names)
        .assign_attrs(kind=None, column_kinds=None, sparse=False)
    )


def _refuse_other_columns(table: xr.Dataset) -> None:
    """Those are scaled by the training data, so two stores of them would not agree."""
    columns = zip(table["feature"].to_numpy(), table.attrs["column_kinds"], strict=True)
    if others := [name for name, kind in columns if kind not in (TEXT, UNUSED)]:
        raise InputError(
            f"{table.attrs['source']} has columns besides its text, and a store of vectors would "
            f"lose them: {listed(others)}. Leave them out with `ignore_columns`, or give the table "
            "itself to the job."
        )


@contextmanager
def explaining_vectors(training: Layout) -> Iterator[None]:
    """If queries cannot be read like training data that is vectors, say how to make theirs."""
    try:
        yield
    except InputError as error:
        if not (found := _FIRST_NAME.fullmatch(next(iter(training.feature_names or ()), ""))):
            raise
        raise InputError(
            f"{error}\nThe training data is an encoder's vectors, and holds no record of the "
            "photos or text behind them. So the queries must be such vectors too: make them with "
            f"`distsparse convert` and `encoder='{found[1]}'`."
        ) from None
