"""Result cubes: the table of their variables, and writing them one whole chunk at a time."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
import zarr
from numpy.typing import ArrayLike, DTypeLike, NDArray

from distsparse.errors import InputChanged, InputError, JobError
from distsparse.kernels.threads import spans
from distsparse.status import Status
from distsparse.stores import groups, locations
from distsparse.stores.chunks import chunk_store
from distsparse.stores.grids import AXES, Grid
from distsparse.stores.groups import Kind
from distsparse.stores.locations import Location

Region = Mapping[str, slice]

_LABEL = "label"  # In place of a dtype: the type of the user's labels.
_EVERY_DIMENSION = ("...",)
_SAMPLE = ("sample",)
_RANKED = ("sample", "rank")
_ENTRIES = ("sample", "entry")
_LONGEST_INDEX = 100_000  # An index of string ids takes 270 bytes for each.
_SCAN = 1024


@dataclass(frozen=True)
class Variable:
    """One array of a cube. `fill` is what it reads as until it is computed."""

    dimensions: tuple[str, ...]
    dtype: str
    description: str
    fill: Any = math.nan
    optional: bool = False


_STATUS = Variable(_SAMPLE, "uint8", "What became of the sample", Status.NOT_COMPUTED.value)
_CONFIDENCE = Variable(_SAMPLE, "float32", "The probability that the answer is right")
_RUNNER_UP = Variable(_SAMPLE, _LABEL, "The next most probable class")
_TRUE_LABEL = Variable(_SAMPLE, _LABEL, "The label that the input gives as true", optional=True)

VARIABLES: dict[Kind, dict[str, Variable]] = {
    "classification": {
        "label": Variable(_SAMPLE, _LABEL, "The most probable class"),
        "confidence": _CONFIDENCE,
        "runner_up": _RUNNER_UP,
        "concentration": Variable(_SAMPLE, "float32", "How far the code keeps to one class"),
        "unfamiliar": Variable(_SAMPLE, "bool", "Whether it is unlike the training data", False),
        "gap": Variable(_SAMPLE, "float32", "The relative duality gap of the code"),
        "status": _STATUS,
        "residual": Variable(("sample", "class"), "float32", "What the class leaves unexplained"),
        "atom": Variable(_RANKED, "int64", "The strongest atoms, strongest first", -1),
        "coefficient": Variable(_RANKED, "float32", "The coefficients of those atoms", 0),
        "atom_sample": Variable(_RANKED, "int64", "The training rows of those atoms", -1),
        "atom_shift": Variable(
            (*_RANKED, "axis"), "int32", "The shifts of those atoms", 0, optional=True
        ),
        "true_label": _TRUE_LABEL,
        "code_atom": Variable(_ENTRIES, "int64", "Every atom in the code", -1, optional=True),
        "code_coefficient": Variable(
            _ENTRIES, "float64", "Every coefficient in the code", 0, optional=True
        ),
    },
    "clustering": {
        "label": Variable(_SAMPLE, _LABEL, "The model's answer"),
        "given_label": Variable(_SAMPLE, _LABEL, "The label that the input gives"),
        "input": Variable(_SAMPLE, "str", "Which of several inputs has it", "", optional=True),
        "confidence": _CONFIDENCE,
        "runner_up": _RUNNER_UP,
        "novelty": Variable(_SAMPLE, "float32", "How far it is from every label, from 0 to 1"),
        "suspicion": Variable(_SAMPLE, "float32", "The chance that the given label is wrong"),
        "suspect": Variable(_SAMPLE, "bool", "Whether the given label is probably wrong", False),
        "status": _STATUS,
        "score": Variable(("sample", "class"), "float32", "The model's score for the class"),
        "true_label": _TRUE_LABEL,
    },
    "experiment": {
        "error": Variable(_EVERY_DIMENSION, "float64", "The error in percent"),
        "seconds": Variable(_EVERY_DIMENSION, "float64", "The time to fit and predict"),
        "status": Variable(_EVERY_DIMENSION, "uint8", "Whether the round is computed", 0),
    },
}


class Cube:
    """A cube that a job is filling. It pickles small, and any process may write chunks of it.

    `guard` is called before a region is written, and raises if its values cannot be trusted.
    A raster's pixels are read and written as samples too. Its chunks are whole rows of them.
    """

    def __init__(self, location: Location) -> None:
        self.location = locations.absolute(location)
        self.guard: Callable[[], None] | None = None
        group = groups.open_store(location, *VARIABLES, allow_incomplete=True)
        arrays = dict(group.arrays())
        status = arrays["status"]
        self._result_id = group.attrs.get("result_id")
        self.sizes = dict(zip(_dimensions(status), status.shape, strict=True))
        self.chunks = dict(zip(_dimensions(status), status.chunks, strict=True))
        self._width = self.sizes.get("x") if tuple(self.sizes) == AXES else None
        if self._width:
            self.sizes = {"sample": status.size}
            self.chunks = {"sample": math.prod(status.chunks)}
        self.fills = {name: array.fill_value for name, array in arrays.items()}
        self.classes = _plain(arrays["class"][:]) if "class" in arrays else np.empty(0)

    @property
    def grid(self) -> Grid | None:
        return Grid.read(self._open("r")) if self._width else None

    def labels(self, class_index: ArrayLike) -> NDArray[Any]:
        """The user's labels for these positions in `classes`, and the mark for -1."""
        return np.append(self.classes, self.fills["label"])[np.asarray(class_index)]

    def class_index(self, name: str) -> NDArray[Any]:
        """The positions in `classes` of the labels in a variable, and -1 for the mark."""
        return pd.Index(self.classes).get_indexer(self.read(name).ravel())

    def regions(self) -> Iterator[Region]:
        """The region of every chunk, in order."""
        along = [spans(size, self.chunks[name]) for name, size in self.sizes.items()]
        return (dict(zip(self.sizes, parts, strict=True)) for parts in itertools.product(*along))

    def pending(self) -> list[Region]:
        """The regions that are still to be computed."""
        stored = self._open()["status"]
        status = np.ravel(stored[tuple(slice(None, None, step) for step in stored.chunks)])
        return list(itertools.compress(self.regions(), status == Status.NOT_COMPUTED))

    def is_finished(self, region: Region) -> bool:
        return bool(np.all(self.read("status", region) != Status.NOT_COMPUTED))

    def read(self, name: str, region: Region | None = None) -> NDArray[Any]:
        if self._width and name == "sample":
            return np.arange(self.sizes[name])[(region or {}).get(name, slice(None))]
        array = self._open("r")[name]
        values = _plain(array[tuple(self._selection(array, region or {}))])
        return values.reshape(-1, *values.shape[2:]) if self._is_map(array) else values

    def write(self, region: Region, **values: ArrayLike) -> None:
        """Store `values` in `region`, which must be whole chunks: writers of one would collide.

        `status` is written last, so that a region is finished exactly if its status says so.
        """
        for name, part in region.items():
            start, stop, _ = part.indices(self.sizes[name])
            if start % self.chunks[name] or (stop % self.chunks[name] and stop < self.sizes[name]):
                raise ValueError(f"{start}:{stop} is not whole chunks of {name}.")
        if self.guard:
            self.guard()
        group = self._open()
        if self._width:
            values.pop("sample", None)  # A pixel is known by its place.
        for name in sorted(values, key=lambda name: (name == "status", name == "label")):
            try:
                self._store(group[name], region, np.asarray(values[name]))
            except OSError:
                if name == "status" and "label" in values and not self.is_finished(region):
                    # Take the labels back. This deletes their chunk, so it works on a full disk.
                    self._store(group["label"], region, np.asarray(self.fills["label"]))
                raise

    def _store(self, array: Any, region: Region, value: NDArray[Any]) -> None:
        selection = self._selection(array, region)
        if _dimensions(array)[-1] == "entry":
            value = value[:, : array.shape[-1]]
            selection[-1] = slice(value.shape[1])
        if self._is_map(array) and value.ndim:
            value = value.reshape(len(value) // array.shape[1], array.shape[1], *value.shape[1:])
        array[tuple(selection)] = value

    def _selection(self, array: Any, region: Region) -> list[slice]:
        if self._width and "sample" in region:
            start, stop, _ = region["sample"].indices(self.sizes["sample"])
            region = {**region, "y": slice(start // self._width, stop // self._width)}
        return [region.get(dimension, slice(None)) for dimension in _dimensions(array)]

    def _is_map(self, array: Any) -> bool:
        return bool(self._width) and _dimensions(array)[:2] == AXES

    def check(self) -> None:
        """Raise unless the store still is this cube. Call it before writing anything beside it."""
        if self.guard:
            self.guard()
        self._open()

    def trim_codes(self) -> None:
        """Cut the padded codes down to the length of the longest."""
        group, n_entries = self._open(), 0

        def n_used(region: Region) -> int:
            atoms = group["code_atom"]
            entries = {**region, "entry": slice(n_entries, n_entries + _SCAN)}
            is_used = atoms[tuple(self._selection(atoms, entries))] >= 0
            return int(is_used.any(axis=tuple(range(atoms.ndim - 1))).sum())

        for region in self.regions():
            while found := n_used(region):
                n_entries += found
        for name in ("code_atom", "code_coefficient"):
            group[name].resize((*group[name].shape[:-1], n_entries))

    def _open(self, mode: Literal["r", "r+"] = "r+") -> Any:
        # A task can outlive its job. It must not write into the job that replaced it.
        replaced = JobError(f"{self.location} has been replaced by another job.")
        if locations.is_local(self.location) and not Path(self.location).is_dir():
            raise replaced  # zarr would make the folder again.
        try:
            group = zarr.open_group(chunk_store(self.location), mode=mode)
        except FileNotFoundError:
            raise replaced from None
        if group.attrs.get("result_id") != self._result_id:
            raise replaced
        return group


def create_cube(
    location: Location,
    kind: Kind,
    *,
    attributes: Mapping[str, Any],
    coordinates: Mapping[str, ArrayLike],
    sizes: Mapping[str, int] | None = None,
    chunks: Mapping[str, int] | None = None,
    id_dtype: DTypeLike = "int64",
    optional: Collection[str] = (),
    without: Collection[str] = (),
    true_labels: ArrayLike | None = None,
    grid: Grid | None = None,
) -> Cube:
    """Lay out an empty cube at `location`, in place of whatever arrays are there.

    A dimension has `coordinates` or an entry in `sizes`, and is one chunk unless `chunks` names it.
    It has the `optional` variables that are named, and is `without` those that do not apply.
    `true_labels` has the type and the least value of `true_label`, where the classes do not.
    With a `grid`, the samples are its pixels.
    """
    group = groups.start_over(location, kind)
    known = {name: np.asarray(values) for name, values in coordinates.items()}
    lengths = {name: len(values) for name, values in known.items()} | dict(sizes or {})
    root, chunks, placement = dict(attributes), dict(chunks or {}), {}
    if grid:
        root["grid"], placement = grid.shape, grid.write(group)
        chunks["y"] = chunks.pop("sample") // grid.shape[1]
        del lengths["sample"]
        lengths |= zip(AXES, grid.shape, strict=True)

    def add(name: str, dimensions: tuple[str, ...], dtype: Any, fill: Any, **notes: Any) -> Any:
        if grid and dimensions[0] == "sample":
            dimensions, notes = (*AXES, *dimensions[1:]), notes | placement
        return group.create_array(
            name,
            shape=[lengths[d] for d in dimensions],
            chunks=tuple(max(1, chunks.get(d, lengths[d])) for d in dimensions),
            dtype=dtype,
            fill_value=fill,
            dimension_names=dimensions,
            attributes=notes,
        )

    for name, values in known.items():
        add(name, (name,), *_coding(values))[:] = values
    if "sample" in lengths:
        add("sample", _SAMPLE, *_coding(np.empty(0, id_dtype)))
    for name, variable in VARIABLES[kind].items():
        if name in without or (variable.optional and name not in optional):
            continue
        notes: dict[str, Any] = {"description": variable.description}
        dtype, fill = variable.dtype, variable.fill
        if dtype == _LABEL:
            own = true_labels if name == "true_label" else None
            dtype, fill = _coding(known["class"] if own is None else np.asarray(own))
            notes["mark"] = None if dtype == "float64" else fill  # JSON has no NaN.
            root.setdefault("unlabeled_mark", notes["mark"])
        elif name == "status":
            notes["flag_values"] = [status.value for status in Status]
            notes["flag_meanings"] = " ".join(status.name.lower() for status in Status)
        every = variable.dimensions == _EVERY_DIMENSION
        add(name, tuple(lengths) if every else variable.dimensions, dtype, fill, **notes)
    groups.publish(location, root)
    return Cube(location)


def open_cube(location: Location, *, allow_incomplete: bool = False) -> xr.Dataset:
    """Open a job's result. Its values are read when they are used.

    Parameters
    ----------
    location
        The output of `classify`, `cluster`, `evaluate` or `reproduce`: a path or URL.
    allow_incomplete
        Whether to open an unfinished cube too. Where its `status` is 0, nothing is computed yet.

    Returns
    -------
    xarray.Dataset
        The answers, with the job's parameters and `summary` among the attributes.

    Examples
    --------
    >>> import distsparse
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris(as_frame=True).frame
    >>> _ = distsparse.classify(iris[::2], iris[1::2], "iris.zarr", method="nn")
    >>> distsparse.open_cube("iris.zarr")["label"].values[:3].tolist()
    [0, 0, 0]
    """
    groups.open_store(location, *VARIABLES, allow_incomplete=allow_incomplete)
    cube = xr.open_zarr(groups.zarr_store(location), chunks=None, create_default_indexes=False)
    short = [cube[d] for d, size in cube.sizes.items() if d in cube and size <= _LONGEST_INDEX]
    cube = cube.assign_coords({c.name: (c.name, _plain(c.values), c.attrs) for c in short})
    cube.encoding["source"] = locations.absolute(location)
    return cube


def input_locations(cube: xr.Dataset) -> list[str]:
    """The cube's own location and those of its job's inputs, as far as they are known."""
    inputs = (each.get("inputs", {}) for each in (cube.attrs, cube.attrs.get("origin", {})))
    named = (cube.encoding.get("source"), *(place for each in inputs for place in each.values()))
    return list(filter(None, named))


@contextmanager
def held_still(cube: xr.Dataset) -> Iterator[None]:
    """Raise if the cube is replaced during the block, which may then have read parts of each."""

    source = cube.encoding.get("source")
    if not (source and groups.store_kind(source)):
        yield
        return
    place = str(groups.zarr_store(source))
    yield
    is_same = (groups.store_attributes(source) or {}).get("result_id") == cube.attrs.get(
        "result_id"
    )
    if not is_same or str(groups.zarr_store(source)) != place:
        raise InputChanged(f"{source} has been replaced since it was opened. Open it again.")


def model_location(location: Location) -> str:
    """Where the model that made a classification cube is kept."""
    model = (groups.store_attributes(location) or {}).get("model")
    if model is None:
        raise InputError(f"The model that made {location} was not kept.")
    inside = model.startswith(f"{groups.JOB_FOLDER}/")
    return f"{locations.absolute(location)}/{model}" if inside else model


def _coding(labels: NDArray[Any]) -> tuple[Any, Any]:
    """The dtype in which to store `labels`, and a value of it that is none of them."""
    if labels.dtype.kind in "biu":
        return "int64", int(labels.astype(np.int64).min(initial=0)) - 1
    return ("float64", math.nan) if labels.dtype.kind == "f" else (str, "")


def _plain(values: Any) -> NDArray[Any]:
    """Text as fixed-width strings, which NumPy, pandas and pickle all handle."""
    values = np.asarray(values)
    return np.array(values.tolist(), dtype=str) if values.dtype.kind in "OT" else values


def _dimensions(array: Any) -> tuple[str, ...]:
    return array.metadata.dimension_names
