"""What a format's reader is asked for, and what it hands back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import pandas as pd

from distsparse.errors import InputError
from distsparse.io.options import DEFAULT_OPTIONS, ReadOptions
from distsparse.samples import rows
from distsparse.samples.types import Block

if TYPE_CHECKING:
    from distsparse.features.steps.context import Context

type Data = Block | rows.Rows  # Samples along the first axis, in memory or not.
type Collect = Callable[[Iterable[np.ndarray]], Data]
Role = Literal["train", "queries", "cluster", "data"]

OPTIONS_FOR_ARRAYS = frozenset({"features", "label_column", "id_column"})
OPTIONS_FOR_TABLES = OPTIONS_FOR_ARRAYS | {"ignore_columns"}


class IsRaster(InputError):
    """A reader has met a scene or a map of labels. `open_dataset` then reads them as such."""

    def __init__(self, place: str) -> None:
        super().__init__(
            f"{place} is a raster, whose pixels are the samples. Give a job one scene, and "
            "`labels` its map."
        )


@dataclass(frozen=True)
class Layout:
    """The form of the training samples, which queries are brought to. A model stores it."""

    shape: Sequence[int]
    feature_names: Sequence[str] | None = None
    label_column: str | None = None
    id_column: str | None = None
    dtype: str = "float64"
    resize: str | None = None
    first_index: int | None = None  # The number of the first feature, if it was a libsvm file.
    # For a table of cells: each feature's kind, and what each column of its file was.
    column_kinds: Sequence[str] | None = None
    column_roles: Sequence[str] | None = None
    kind: str | None = None  # As in `Contents`.
    context: Context | None = None  # For a scene: from its bands to its pixels' features.

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))
        if self.dtype.startswith("StringDType"):  # As which a store keeps a table's cells.
            object.__setattr__(self, "dtype", "object")


@dataclass
class Contents:
    """One input as its format gives it, before labels are joined and samples are shaped."""

    format: str
    data: Data
    labels: np.ndarray | None = None
    labeled: np.ndarray | None = None
    ids: np.ndarray | pd.Index | None = None  # None numbers the samples from `first_id`.
    feature_names: np.ndarray | None = None
    label_column: str | None = None
    id_column: str | None = None
    first_id: int = 0
    first_index: int | None = None
    kind: Literal["counts", "signals", "scene"] | None = None  # What the format says it holds.
    column_kinds: Sequence[str] | None = None  # As in `Layout`. None for plain numbers.
    column_roles: Sequence[str] | None = None
    heeded: frozenset[str] = frozenset()  # The `OPTIONS_FOR_TABLES` that the reader has applied.
    pixel_order: Literal["rows", "columns"] = "rows"
    # Where the files are that the ids name. Of several inputs, by the name of each.
    folders: dict[str, str] = field(default_factory=dict)
    class_sizes: dict[object, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class LabelFile:
    """A file that `labels` names. Without ids, its labels are in the samples' order."""

    location: str
    labels: np.ndarray
    ids: np.ndarray | None = None
    columns: Sequence[str] = ()
    # What only a sheet from `review` has.
    is_sheet: bool = False
    proposed: frozenset[str] = frozenset()
    source: str | None = None  # The name of the input that it is about, if a job had several.
    rows: np.ndarray | None = None  # Which sample each id means, where samples share ids.

    @cached_property
    def id_set(self) -> frozenset[str]:
        return frozenset(() if self.ids is None else self.ids)


@dataclass(frozen=True)
class Request:
    location: str
    options: ReadOptions = DEFAULT_OPTIONS
    role: Role = "data"
    like: Layout | None = None
    label_file: LabelFile | None = None
    # Where the blocks of a format that reads only from start to end are put.
    collect: Collect = rows.collect
    asks: bool = True  # Whether there are options with which to settle a doubt about ids.
    # The files to lay over the labels of the input, or over those of `label_file`.
    amendments: Sequence[LabelFile] = ()

    def with_files(self, files: Sequence[LabelFile]) -> Self:
        """The first of the `files` takes the place of the input's labels, unless it is a sheet."""
        if files and not files[0].is_sheet:
            return replace(self, label_file=files[0], amendments=files[1:])
        return replace(self, amendments=files)

    @property
    def needs_own_labels(self) -> bool:
        return self.role in ("train", "cluster") and self.label_file is None
