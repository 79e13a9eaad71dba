"""Reading the samples, labels and ids of a data set that `open_dataset` has opened."""

import logging
from collections.abc import Sequence

import numpy as np
import xarray as xr

from distsparse.errors import InputError
from distsparse.io.names import counted, listed
from distsparse.io.options import ReadOptions
from distsparse.samples.cells import is_invalid
from distsparse.samples.gaps import is_unusable
from distsparse.samples.rows import QUICK_BYTES, ArrayRows, LazyArray, Rows
from distsparse.samples.types import Block

logger = logging.getLogger(__name__)


def rows_source(dataset: xr.Dataset) -> Rows:
    """The samples, to index by row. If it is `shared`, it pickles small, for workers to read."""
    data = dataset["data"].data
    return data.rows if isinstance(data, LazyArray) else ArrayRows(data)


def read_rows(dataset: xr.Dataset, rows: slice | Sequence[int] | np.ndarray = slice(None)) -> Block:
    """The samples in a slice, a mask or an array of row numbers: CSR if they are sparse."""
    return rows_source(dataset)[rows]


def is_sparse(dataset: xr.Dataset) -> bool:
    return rows_source(dataset).sparse


def has_gaps(dataset: xr.Dataset) -> bool:
    """Whether NaN is no fault in it: a scene's pixels without data are always passed over."""
    return dataset.attrs.get("kind") == "scene"


def labels_of(dataset: xr.Dataset) -> tuple[np.ndarray | None, np.ndarray]:
    """The labels, if there are any, and a mask of the samples that have one."""
    if "label" not in dataset:
        return None, np.zeros(dataset.sizes["sample"], bool)
    return dataset["label"].to_numpy(), dataset["labeled"].to_numpy()


def ids_of(dataset: xr.Dataset) -> np.ndarray:
    ids = dataset["sample"].to_numpy()
    return ids.astype(str) if ids.dtype == object else ids


def holds_signals(dataset: xr.Dataset) -> bool:
    """Whether the samples are signals, in which NaN is a gap and no fault."""
    return dataset.attrs.get("kind") == "signals"


def invalid_rows(block: Block, gaps: bool = False) -> np.ndarray:
    """A mask of the samples that hold infinity, or NaN other than the `gaps` of signals."""
    invalid = np.zeros(block.shape[0], bool)
    invalid[_invalid_cells(block, gaps)[0]] = True
    return invalid


def refuse_invalid(dataset: xr.Dataset, block: Block | None = None, start: int = 0) -> None:
    """Refuse NaN and infinity: in `block`, which begins at row `start`, or else anywhere."""
    if has_gaps(dataset):
        return
    if block is None:
        source = rows_source(dataset)
        for index, part in enumerate(source.blocks() if source.dtype.kind in "fO" else ()):
            refuse_invalid(dataset, part, index * source.block_rows)
        return
    rows, columns = (
        np.unique(indices) for indices in _invalid_cells(block, holds_signals(dataset))
    )
    if not rows.size:
        return
    ids = dataset["sample"][start + rows].to_numpy()
    where = f"the samples {listed(ids)}"
    if np.array_equal(ids, start + rows):
        where = f"the rows {listed(ids)} (counted from 0)"
    if "feature" in dataset.coords:
        where += f" and the columns {listed(dataset['feature'].to_numpy()[columns])}"
    else:
        where += f" and the features {listed(columns)} (counted from 0)"
    raise InputError(
        f"{dataset.attrs['source']} has missing or infinite values, first in {where}. "
        "Fill them in, or pass over such samples with `on_invalid='skip'`."
    )


def refuse_invalid_if_quick(dataset: xr.Dataset, options: ReadOptions) -> None:
    """Refuse NaN before a job starts, unless the input is so large that the workers must look."""
    source = rows_source(dataset)
    is_quick = not source.shared or source.dense_bytes <= QUICK_BYTES
    if is_quick and options.on_invalid == "refuse":
        refuse_invalid(dataset)


def usable(dataset: xr.Dataset, options: ReadOptions) -> np.ndarray:
    """A mask of the samples to train on: labelled, and free of NaN, unless that is refused."""
    source, labeled = rows_source(dataset), labels_of(dataset)[1]
    if has_gaps(dataset):  # Few of its pixels have labels, and only those are read.
        labeled = labeled.copy()
        labeled[labeled] = ~invalid_rows(source[labeled])
    elif options.on_invalid == "refuse":
        refuse_invalid(dataset)
    elif source.dtype.kind in "fO":
        gaps = holds_signals(dataset)
        invalid = labeled & np.concatenate([invalid_rows(block, gaps) for block in source.blocks()])
        if invalid.any():
            logger.warning(
                f"Left out of training, for missing or infinite values: "
                f"{counted(invalid.sum(), 'sample')} of {dataset.attrs['source']} "
                f"({listed(ids_of(dataset)[invalid])})"
            )
        return labeled & ~invalid
    return labeled


def _invalid_cells(block: Block, gaps: bool) -> tuple[np.ndarray, np.ndarray]:
    if block.dtype == object:
        rows, columns = np.nonzero(is_invalid(block))
        return rows, columns
    dense = isinstance(block, np.ndarray)
    if block.dtype.kind != "f" or (finite := np.isfinite(block if dense else block.data)).all():
        return np.empty(0, int), np.empty(0, int)
    if isinstance(block, np.ndarray):
        is_faulty = is_unusable(block) if gaps else ~finite
        rows, columns = np.nonzero(is_faulty.reshape(len(block), -1))
        return rows, columns
    positions = np.flatnonzero(~finite)
    return np.searchsorted(block.indptr, positions, side="right") - 1, block.indices[positions]
