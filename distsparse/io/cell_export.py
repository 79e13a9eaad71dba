"""A result as a copy of the job's AnnData input, with the answers in `obs`."""

import pandas as pd
import xarray as xr

from distsparse.errors import InputError, without_secrets
from distsparse.io.formats.cells.anndata import is_anndata
from distsparse.io.formats.cells.annotating import write_annotated
from distsparse.io.job_inputs import answered_roles, unchanged_input
from distsparse.io.names import listed
from distsparse.io.outputs import new_file
from distsparse.stores import cubes, groups, locations

_INSTEAD = "Export to .csv, .tsv or .parquet instead."


def export_cells(
    cube: xr.Dataset,
    output: locations.Location,
    copy_of: locations.Location | None,
    overwrite: bool,
) -> int:
    """Write the copy, and return the number of its cells."""
    if cube.attrs[groups.KIND] == "experiment":
        raise InputError(f"An experiment has no answers for cells. {_INSTEAD}")
    inputs = cubes.input_locations(cube)
    with new_file(output, overwrite=overwrite, inputs=inputs) as file, cubes.held_still(cube):
        role, rows = _choose_input(cube, copy_of)
        write_annotated(_anndata_input(cube, role), _answers(cube, rows), file)
        unchanged_input(cube, role)
    return rows.stop - rows.start


def _choose_input(cube: xr.Dataset, copy_of: locations.Location | None) -> tuple[str, slice]:
    """The role and rows of the input that is named, or else of the one that was to be labelled."""
    roles, size = answered_roles(cube), cube.sizes["sample"]
    places = [cube.attrs["inputs"][role] for role in roles]
    names, starts = places, [0]
    if "input" in cube:
        first = pd.Series(cube["input"].to_numpy().tolist()).drop_duplicates()
        names, starts = first.tolist(), first.index.tolist()
    parts = list(zip(roles, map(slice, starts, [*starts[1:], size], strict=True), strict=True))
    if copy_of is not None:
        spellings = {str(copy_of), without_secrets(locations.absolute(copy_of))}
        parts = [
            part for part, *own in zip(parts, names, places, strict=True) if spellings & {*own}
        ]
    elif len(parts) > 1:
        parts = [part for part in parts if _column(cube["given_label"][part[1]]).hasnans]
    if len(parts) != 1:
        raise InputError(
            f"An .h5ad is a copy of one input. Choose among {listed(names, 20)} with `copy_of`."
        )
    return parts[0]


def _anndata_input(cube: xr.Dataset, role: str) -> str:
    try:
        if is_anndata(location := unchanged_input(cube, role)):
            return location
        problem = f"{location} is no AnnData."
    except InputError as error:
        problem = str(error)
    raise InputError(f"{problem} An .h5ad is a copy of the AnnData that the job read. {_INSTEAD}")


def _answers(cube: xr.Dataset, rows: slice) -> dict[str, pd.Series]:
    names = [name for name in cubes.VARIABLES[cube.attrs[groups.KIND]] if name != "input"]
    return {
        name: _column(cube[name][rows]) for name in names if name in cube and cube[name].ndim == 1
    }


def _column(variable: xr.DataArray) -> pd.Series:
    """Labels become categories, as scanpy's plots expect, with no label as missing."""
    values = variable.to_numpy()
    if "mark" not in variable.attrs:
        return pd.Series(values)
    labels = pd.Categorical(values.astype(object) if values.dtype.kind in "TU" else values)
    is_mark = labels.categories.isin([variable.attrs["mark"]])
    return pd.Series(labels.set_categories(labels.categories[~is_mark]))
