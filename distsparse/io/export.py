"""A result cube as a flat table, written a slab at a time."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import xarray as xr

from distsparse.errors import InputError
from distsparse.io.names import FORMULA
from distsparse.io.outputs import new_file
from distsparse.kernels.threads import map_ahead
from distsparse.stores import cubes, grids, groups, locations

_SLAB_CELLS = 2_000_000
_MAPS = (".tif", ".tiff")
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def export(
    cube: locations.Location,
    output: locations.Location,
    *,
    copy_of: locations.Location | None = None,
    overwrite: bool = False,
) -> int:
    """Write a finished cube as a table.

    There is one row per sample, in input order, with `sample` and `label` first. An experiment
    gives one row per round.

    Parameters
    ----------
    cube
        The output of a finished job: a path or URL.
    output
        The file to write, whose name ends in .csv, .tsv or .parquet. With .h5ad it is a copy of the
        job's AnnData input, with the answers in `obs`. With .tif it is a raster's map, whose two
        bands are the label and the confidence.
    copy_of
        For .h5ad, which of a clustering's inputs to copy, if several have samples without labels.
    overwrite
        Whether to replace a file that is not an unedited earlier export.

    Returns
    -------
    int
        The number of rows, or of pixels.

    Examples
    --------
    >>> import distsparse
    >>> from sklearn.datasets import load_iris
    >>> iris = load_iris(as_frame=True).frame
    >>> _ = distsparse.classify(iris[::2], iris[1::2], "iris.zarr", method="nn")
    >>> distsparse.export("iris.zarr", "answers.csv")
    75
    """
    suffix = PurePosixPath(locations.absolute(output)).suffix.lower()
    if suffix not in (*_DELIMITERS, ".parquet", ".h5ad", *_MAPS):
        raise InputError(
            f"Cannot export to {output}: the name must end in .csv, .tsv, .parquet, .h5ad or .tif."
        )
    dataset = cubes.open_cube(cube)
    if suffix == ".h5ad":
        from distsparse.io.cell_export import export_cells

        return export_cells(dataset, output, copy_of, overwrite)
    if copy_of is not None:
        raise InputError("`copy_of` is for an .h5ad. A table has the samples of every input.")
    if suffix in _MAPS and not grids.is_raster(dataset):
        raise InputError(f"The samples of {cube} are no pixels of a scene. Export it as a table.")
    inputs = cubes.input_locations(dataset)
    with new_file(output, overwrite=overwrite, inputs=inputs) as file, cubes.held_still(dataset):
        if suffix in _MAPS:
            from distsparse.io.rasters.export import write_geotiff

            write_geotiff(dataset, file)
        else:
            _write_table(grids.as_samples(dataset), suffix, file)
    return dataset["status"].size


def _write_table(cube: xr.Dataset, suffix: str, file: IO[bytes]) -> None:
    is_experiment = cube.attrs[groups.KIND] == "experiment"
    slabs = iter([_experiment_table(cube)]) if is_experiment else _sample_slabs(cube)
    first = next(slabs)
    slabs = itertools.chain([first], slabs)
    if suffix == ".parquet":
        _write_parquet(slabs, first.schema, file)
    else:
        delimiter = _DELIMITERS[suffix]
        file.write(_header(first.column_names, delimiter))
        file.writelines(map_ahead(lambda slab: _as_text(slab, delimiter), slabs))


def _sample_slabs(cube: xr.Dataset) -> Iterator[pa.Table]:
    per_sample = [str(name) for name in cube.data_vars if cube[name].dims[:1] == ("sample",)]
    order = list(cubes.VARIABLES[cube.attrs[groups.KIND]])
    rank = {name: position for position, name in enumerate(order)}
    per_sample.sort(key=lambda name: (cube[name].ndim > 1, rank.get(name, len(rank)), name))
    names = ["sample", *per_sample]
    titles = [title for name in names for title in _titles(cube, name)]
    chunk = cube["status"].encoding["chunks"][0]
    step = max(1, _SLAB_CELLS // len(titles) // chunk) * chunk
    for start in range(0, cube.sizes["sample"], step):
        slabs = (cube.variables[name][start : start + step] for name in names)
        yield pa.table([column for slab in slabs for column in _columns(slab)], names=titles)


def _titles(cube: xr.Dataset, name: str) -> list[str]:
    """ "residual_cat" along the classes, and "atom_1" along an axis without names."""
    along = (
        cube[axis].to_numpy().tolist() if axis in cube.coords else range(1, cube.sizes[axis] + 1)
        for axis in cube[name].dims[1:]
    )
    return ["_".join([name, *map(str, place)]) for place in itertools.product(*along)]


def _columns(variable: xr.Variable) -> Iterator[pa.Array]:
    values = variable.to_numpy()
    values = values.astype(object) if values.dtype.kind == "T" else values
    for column in np.ascontiguousarray(values.reshape(len(values), math.prod(values.shape[1:])).T):
        mark = variable.attrs.get("mark")
        yield pa.array(
            column,
            pa.string() if column.dtype.kind in "OU" else None,
            mask=None if mark is None else column == mark,
            from_pandas=True,
        )


def _experiment_table(cube: xr.Dataset) -> pa.Table:
    axes = cube["error"].dims
    frame = cube.drop_dims(set(cube.dims) - set(axes)).to_dataframe(dim_order=axes).reset_index()
    return pa.Table.from_pandas(frame, preserve_index=False)


def _write_parquet(slabs: Iterator[pa.Table], schema: pa.Schema, file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(file, schema) as writer:
        for slab in slabs:
            writer.write_table(slab)


def _header(names: list[str], delimiter: str) -> bytes:
    names = _defused(pa.array(names)).to_pylist()
    has_marks = any(re.search("[;\t,]", name) for name in names)
    quoting: Any = csv.QUOTE_ALL if has_marks else csv.QUOTE_MINIMAL
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter, quoting=quoting).writerow(names)
    return line.getvalue().removesuffix("\r\n").encode() + b"\n"


def _defused(texts: Any) -> Any:
    """Text that a spreadsheet would run, behind the apostrophe that keeps it text."""
    is_formula = pc.and_not(
        pc.match_substring_regex(texts, f"^{FORMULA}"), pc.match_substring_regex(texts, _NUMBER)
    )
    return pc.if_else(is_formula, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def _as_text(slab: pa.Table, delimiter: str) -> pa.Buffer:
    needs_quotes = False
    for index, field in enumerate(slab.schema):
        if pa.types.is_string(field.type) or pa.types.is_large_string(field.type):
            slab = slab.set_column(index, field, _defused(slab[index]))
            # Any delimiter counts, since the reader's spreadsheet may split on another one.
            needs_quotes |= bool(
                pc.any(pc.match_substring_regex(slab[index], '[,;"\t\r\n]')).as_py()
            )
    options = pyarrow.csv.WriteOptions(
        include_header=False,
        delimiter=delimiter,
        quoting_style="needed" if needs_quotes else "none",
    )
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(slab, text, options)
    return text.getvalue()
