"""The layout of the model store, which docs/formats.md describes."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import zarr
from scipy import sparse

from distsparse.coding.dictionaries.shifted import ShiftedDictionary
from distsparse.coding.training import Training
from distsparse.errors import InputError
from distsparse.features.catalogue import is_numeric
from distsparse.samples.blocks import read_flat, row_slices, width_of
from distsparse.samples.cells import are_numbers, to_text
from distsparse.samples.rows import IN_MEMORY_BYTES
from distsparse.samples.types import Samples
from distsparse.stores.chains import (
    EVERY_CHUNK,
    Variables,
    pack,
    pack_layout,
    read_array,
    unpack,
    unpack_layout,
    write_array,
)
from distsparse.stores.groups import open_store
from distsparse.stores.locations import Location, public

_VARIABLES: Variables = {
    ("linear", "mean"): ("mean", ["value"]),
    ("linear", "gains"): ("gains", ["value"]),
    ("linear", "projection"): ("projection", ["value", "component"]),
    ("eigenmap", "landmarks"): ("eigenmap_landmarks", ["landmark", "component"]),
    ("eigenmap", "coordinates"): ("eigenmap_coordinates", ["landmark", "eigenvector"]),
    ("eigenmap", "eigenvalues"): ("eigenmap_eigenvalues", ["eigenvector"]),
    ("eigenmap", "bandwidth"): ("eigenmap_bandwidth", []),
    ("eigenmap", "n_neighbors"): ("eigenmap_n_neighbors", []),
}
_CSR = ("data", "indices", "indptr")


class ModelStore:
    """A fitted classifier in a zarr group. Each part is read when it is asked for."""

    def __init__(self, group: zarr.Group) -> None:
        self.group: Any = group

    @classmethod
    def open(cls, location: Location) -> Self:
        group = open_store(location, "model")
        if "model" not in group.attrs:
            raise InputError(f"{public(location)} holds a clustering; a classifier is needed.")
        return cls(group)

    def write(
        self,
        estimator: str,
        parameters: Mapping[str, Any],
        classes: np.ndarray,
        value_names: np.ndarray | None,
        training: Training,
    ) -> None:
        group, shapes = self.group, {"samples": training.samples.shape}
        write_array(group, "class", classes, ["class"])
        write_array(group, "sample_class", training.classes, ["sample"])
        self._write_samples("samples", training.samples, "")
        if training.conversion.steps:
            shapes["numbers"] = training.numbers.shape
            self._write_samples("numbers", training.numbers, "number_")
        model = {"estimator": estimator, "parameters": parameters, "shapes": shapes}
        for name in ("conversion", "shape", "chain", "settings", "choices", "threshold", "extras"):
            model[name] = getattr(training, name)
        group.attrs["model"] = {
            name: pack(group, (name,), value, _VARIABLES if name == "chain" else {})
            for name, value in model.items()
        }
        if value_names is not None:
            is_raw = len(value_names) == group["mean"].shape[0]
            write_array(group, "value_name", value_names, ["value" if is_raw else "column"])

    def write_source(self, rows: np.ndarray, source: Mapping[str, Any]) -> None:
        """Record the files that the model was fitted to, and each sample's row in them."""
        write_array(self.group, "source_row", rows, ["sample"])
        self.group.attrs["source"] = {"layout": pack_layout(self.group, source["layout"])}

    def create_dictionary(self, shifted: ShiftedDictionary) -> zarr.Array:
        """Lay out the atoms, with a chunk for each block of them."""
        return self.group.create_array(
            "dictionary",
            shape=(shifted.n_atoms, shifted.n_features),
            chunks=(shifted.atom_range(shifted.block_rows()[0]).stop, shifted.n_features),
            dtype=shifted.dtype,
            compressors=None,  # Atoms hardly compress, and would read several times more slowly.
            dimension_names=["atom", "feature"],
        )

    @property
    def estimator(self) -> str:
        return self._model["estimator"]

    @property
    def parameters(self) -> dict[str, Any]:
        return unpack(self.group, self._model["parameters"])

    @property
    def classes(self) -> np.ndarray:
        return read_array(self.group, "class")

    @property
    def sample_classes(self) -> np.ndarray:
        return read_array(self.group, "sample_class")

    @property
    def value_names(self) -> np.ndarray | None:
        if "value_name" in self.group:
            return self.group["value_name"][:].astype(object)
        # A table's columns can only be told apart by name, as some of them were left out.
        layout = (self.source or {}).get("layout", {})
        names = None if are_numbers(layout.get("column_kinds")) else layout["feature_names"]
        return np.array(names, object) if names else None

    @property
    def column_kinds(self) -> list[str] | None:
        """Those of the training table's columns, unless it was plain numbers."""
        layout = (self.source or {}).get("layout", {})
        return layout.get("column_kinds") or (self._model.get("extras") or {}).get("column_kinds")

    @property
    def source(self) -> dict[str, Any] | None:
        source = self.group.attrs.get("source")
        return source and {"layout": unpack_layout(self.group, source["layout"])}

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the training samples."""
        return tuple(self._model["shapes"]["samples"])

    @property
    def is_sparse(self) -> bool:
        return "samples" not in self.group

    @property
    def source_rows(self) -> np.ndarray:
        has_gaps = "source_row" in self.group
        return self.group["source_row"][:] if has_gaps else np.arange(self.shape[0])

    @property
    def dictionary(self) -> zarr.Array | None:
        return self.group.get("dictionary")

    def samples(self, name: str = "samples", most_bytes: float = 0) -> Samples:
        """The training samples. Dense ones stay in the store unless they fit in `most_bytes`."""
        if name in self.group:
            stored = self.group[name]
            return stored[:] if stored.nbytes <= most_bytes else stored
        arrays = tuple(self.group[f"{name}_{part}"][:] for part in _CSR)
        return sparse.csr_array(arrays, shape=tuple(self._model["shapes"][name]))

    def training(self) -> Training:
        state = unpack(self.group, self._model)
        del state["estimator"], state["parameters"]
        is_converted = "numbers" in state.pop("shapes")
        numbers = self.samples("numbers" if is_converted else "samples", IN_MEMORY_BYTES)
        samples = self.samples() if is_converted else numbers
        state |= {"classes": self.sample_classes, "n_classes": self.group["class"].shape[0]}
        state["extras"] = state.get("extras", {}) | {"column_kinds": self.column_kinds}
        return Training(samples=samples, numbers=numbers, **state)

    @cached_property
    def _model(self) -> dict[str, Any]:
        model = self.group.attrs["model"]
        return model if "chain" in model else _from_version_1(model, self.group)

    def _write_samples(self, name: str, samples: Samples, prefix: str) -> None:
        if sparse.issparse(read_flat(samples, slice(1))):
            whole = read_flat(samples, slice(None))
            for part, axis in zip(_CSR, ("nonzero", "nonzero", "sample_edge"), strict=True):
                write_array(self.group, f"{name}_{part}", getattr(whole, part), [prefix + axis])
            return
        blocks, shape = row_slices(samples.shape[0], width_of(samples)), samples.shape[1:]
        dtype = samples.dtype if is_numeric(samples) else np.dtypes.StringDType()
        stored = self.group.create_array(
            name,
            shape=samples.shape,
            dtype=dtype,
            chunks=(blocks[0].stop, *shape),
            dimension_names=["sample", *(f"{prefix}axis_{axis}" for axis in range(len(shape)))],
            config=EVERY_CHUNK,
        )
        for rows in blocks:
            block = read_flat(samples, rows)
            stored[rows] = (block if is_numeric(samples) else to_text(block)).reshape(-1, *shape)


def write_atoms(shifted: ShiftedDictionary, dictionary: zarr.Array, rows: slice) -> None:
    dictionary.with_config(EVERY_CHUNK)[shifted.atom_range(rows)] = shifted.atoms_of(rows)


def _from_version_1(model: Mapping[str, Any], group: Any) -> dict[str, Any]:
    """Version 1 has the same variables, and a `recipe` of switches in place of the chain."""
    model = dict(model)
    switches, stored = model.pop("recipe"), {"linear": {}, "eigenmap": {}}  # type: Any, Any
    for (step, field), (name, _) in _VARIABLES.items():
        stored[step] |= {field: {"$variable": name}} if name in group else {}
    size, normalize = switches["n_components"], switches["normalize"]
    linear = {"centre": bool(normalize), "rescale": bool(normalize), **stored["linear"]}
    steps = {
        "equalize": switches["equalize"] and {},
        "deskew": switches["deskew"] and {"shape": model["shape"]},
        "linear": {"standardize": switches["standardize"], "n_components": size, **linear},
        "eigenmap": bool(stored["eigenmap"]) and {"n_components": size, **stored["eigenmap"]},
        "unit_length": bool(normalize) and {"lift": 0.7 if normalize == "lift" else 0.0},
    }
    chain = [{"$step": name, **state} for name, state in steps.items() if state is not False]
    flat = group["sample_class"].shape + group["mean"].shape
    return model | {
        "shapes": {"samples": group["samples"].shape if "samples" in group else flat},
        "conversion": {"$chain": "", "steps": []},
        "chain": {"$chain": "", "steps": chain},
        "settings": model["settings"] | {"normalize": normalize and "unit"},
    }
