"""Any supported input as one kind of xarray data set.

It has `data(sample, ...)`, lazy where the source allows, and the coordinate `sample`. With labels
it has `label(sample)` and the mask `labeled(sample)`. Named columns are the coordinate `feature`.
"""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import pandas as pd
import xarray as xr

from distsparse.errors import InputError, without_secrets
from distsparse.features.shapes import is_image
from distsparse.io import formats
from distsparse.io.contents import (
    OPTIONS_FOR_ARRAYS,
    Collect,
    Contents,
    IsRaster,
    Layout,
    Request,
    Role,
)
from distsparse.io.formats.memory import read_object
from distsparse.io.labels import require_classes, settle_labels
from distsparse.io.limits import MAX_TEXT_LENGTH, check_shape
from distsparse.io.names import counted, quoted
from distsparse.io.options import DEFAULT_OPTIONS, ReadOptions
from distsparse.io.samples import is_sparse, labels_of, rows_source
from distsparse.io.shaping import describe_shape, genes_in_common, shape_samples
from distsparse.samples import rows
from distsparse.samples.types import Samples
from distsparse.stores import locations

__all__ = ["Layout", "as_dataset", "layout", "open_dataset", "shared_layout"]

logger = logging.getLogger(__name__)

type Source = locations.Location | xr.Dataset | xr.DataArray | pd.DataFrame | Samples

_CLASSES_SHOWN = 12
_FOR_CELLS = ["text_columns", "category_columns", "date_order"]


def open_dataset(
    source: Source,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    role: Role = "data",
    like: xr.Dataset | Layout | None = None,
    quiet: bool = False,
    collect: Collect = rows.collect,
) -> xr.Dataset:
    """Open a file, folder or URL in any supported format, and log what was understood.

    The jobs read their inputs through this. Call it to see what they will see.

    Parameters
    ----------
    source : str, path, xarray.Dataset, DataFrame, AnnData or array
        A path or URL, or data in memory with samples first.
    options : ReadOptions
        How to read it.
    role : {"data", "train", "queries", "cluster"}, default "data"
        "train" and "cluster" need labels from two classes; "queries" and "data" need none. Of a
        file with a training and a test part, "train" takes the first and "queries" the second.
    like : xarray.Dataset, optional
        The training data, or its layout. Columns are matched to it by name, and shapes must agree.
    quiet : bool, default False
        Whether to keep the summary out of the log.
    collect : callable, optional
        Joins the blocks of a format that can only be read from start to end.

    Returns
    -------
    xarray.Dataset
        `data(sample, ...)`, which is read as it is needed where the format allows, and the ids as
        the coordinate `sample`. With labels it has `label` and the mask `labeled`. Named features
        are the coordinate `feature`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from distsparse import open_dataset
    >>> _ = Path("pets.csv").write_text("id,kg,cm,label\\nrex,31.5,60,dog\\ntom,4.2,25,cat\\n")
    >>> pets = open_dataset("pets.csv")
    >>> pets["data"].values.tolist()
    [[31.5, 60.0], [4.2, 25.0]]
    >>> pets["sample"].values.tolist(), pets["label"].values.tolist()
    (['rex', 'tom'], ['dog', 'cat'])
    """
    location = locations.absolute(source) if isinstance(source, str | os.PathLike) else None
    request = Request(
        location or f"the given {type(source).__name__}",
        options,
        role,
        layout(like) if isinstance(like, xr.Dataset) else like,
        collect=collect,
    )
    if not (request.like and request.like.context):
        with suppress(IsRaster):
            plain = request.with_files(formats.read_label_files(options))
            contents = formats.read_location(plain) if location else read_object(source, plain)
            return as_dataset(contents, plain, quiet=quiet)
    from distsparse.io.rasters.scenes import read_scene

    return as_dataset(*read_scene(None if location else source, request), quiet=quiet)


def as_dataset(contents: Contents, request: Request, *, quiet: bool = False) -> xr.Dataset:
    """Check what a reader found, settle its labels and shape, and wrap it for xarray."""
    _check_contents(contents, request)
    _refuse_idle_options(contents, request)
    if request.label_file:
        from distsparse.io.formats.label_files import join_labels

        join_labels(contents, request.label_file, request)
    settle_labels(contents, request)
    if request.amendments:
        from distsparse.io.amendments import amend_labels

        amend_labels(contents, request)
    require_classes(contents, request)
    if contents.column_kinds or (request.like and request.like.column_kinds):
        from distsparse.io.tables.matching import shape_cells

        shape_cells(contents, request)
    elif contents.kind != "scene":
        shape_samples(contents, request)

    data, source = contents.data, rows.as_rows(contents.data)
    variables: dict[str, tuple[object, object]] = {
        "data": (sample_dimensions(data.shape), rows.for_xarray(data))
    }
    if contents.labels is not None:
        variables |= {"label": ("sample", contents.labels), "labeled": ("sample", contents.labeled)}
    numbers = pd.RangeIndex(contents.first_id, contents.first_id + len(source))
    coordinates = {"sample": numbers if contents.ids is None else contents.ids}
    if contents.feature_names is not None and data.shape[1:] == contents.feature_names.shape:
        coordinates["feature"] = contents.feature_names
    attributes = {
        "source": without_secrets(request.location),
        "format": contents.format,
        "label_column": contents.label_column,
        "id_column": contents.id_column,
        "resize": request.options.resize,
        "first_index": contents.first_index,
        "kind": contents.kind,
        "column_kinds": contents.column_kinds,
        "column_roles": contents.column_roles,
        "folders": contents.folders,
        "notes": contents.notes,
        "block_rows": source.block_rows,
        "shared": source.shared,
        "sparse": source.sparse,
    }
    dataset = xr.Dataset(variables, coordinates, attributes)
    if not quiet and logger.isEnabledFor(logging.INFO):
        logger.info(_summary(dataset, contents.class_sizes, request.role))
    return dataset


def sample_dimensions(shape: tuple[int, ...]) -> tuple[str, ...]:
    if len(shape) == 2:
        return ("sample", "feature")
    if is_image(shape[1:]):
        return ("sample", "y", "x", "channel")[: len(shape)]
    return ("sample", *(f"axis_{axis}" for axis in range(len(shape) - 1)))


def layout(dataset: xr.Dataset) -> Layout:
    """What queries must agree with to be classified against `dataset`."""
    names = dataset["feature"].to_numpy() if "feature" in dataset.coords else None
    return Layout(
        shape=dataset["data"].shape[1:],
        feature_names=None if names is None else [str(name) for name in names],
        label_column=dataset.attrs.get("label_column"),
        id_column=dataset.attrs.get("id_column"),
        dtype=dataset["data"].dtype.name,
        resize=dataset.attrs.get("resize"),
        first_index=dataset.attrs.get("first_index"),
        column_kinds=dataset.attrs.get("column_kinds"),
        column_roles=dataset.attrs.get("column_roles"),
        kind=dataset.attrs.get("kind"),
        context=getattr(rows_source(dataset), "context", None),
    )


def shared_layout(training: xr.Dataset, others: Iterable[Source], options: ReadOptions) -> Layout:
    """The layout of `training` but, for counts, with only the genes that all `others` have too.

    To fit on those genes, open the training data again `like` it.
    """
    whole = layout(training)
    if training.attrs["kind"] != "counts" or not (genes := whole.feature_names):
        return whole
    unlabelled = replace(options, labels=(), label_column="none")
    for source in others:
        other = open_dataset(source, unlabelled, role="queries", quiet=True)
        if names := layout(other).feature_names:
            genes = genes_in_common(names, genes, other.attrs["source"])
    if len(genes) < whole.shape[0]:
        logger.info(f"The inputs have {len(genes):,} of the {whole.shape[0]:,} genes in common")
    return replace(whole, shape=(len(genes),), feature_names=genes)


def _summary(dataset: xr.Dataset, class_sizes: dict[object, int], role: Role) -> str:
    """What was understood: samples, features, the id and label columns, and the classes."""
    attributes, (n_samples, *shape) = dataset.attrs, dataset["data"].shape
    facts = [counted(n_samples, "sample")]
    if 0 not in shape:
        facts[0] += f" of {describe_shape(shape)}{', sparse' if is_sparse(dataset) else ''}"
    for kind in ("id", "label"):
        if name := attributes.get(f"{kind}_column"):
            facts.append(f"{kind}s in {f'column {name}' if name.isdecimal() else quoted(name)}")
    lines = [f"Read {attributes['source']} ({attributes['format']}): {'; '.join(facts)}"]
    labels, labeled = labels_of(dataset)
    if labels is None:
        lines.append("No labels")
    else:
        shown = [
            f"{quoted(name)[1:-1]} ({count:,})"
            for name, count in list(class_sizes.items())[:_CLASSES_SHOWN]
        ]
        shown += ["..."] * (len(class_sizes) > _CLASSES_SHOWN)
        unlabeled = "" if labeled.all() else f"; {(~labeled).sum():,} unlabelled"
        unlabeled += ", which are left out of training" * (role == "train" and not labeled.all())
        lines.append(f"{counted(len(class_sizes), 'class')}: {', '.join(shown)}{unlabeled}")
    return "\n  ".join([*lines, *attributes.get("notes", ())])


def _refuse_idle_options(contents: Contents, request: Request) -> None:
    """An option must not silently do nothing. Where there are queries, it may be meant for them."""
    if request.role in ("train", "queries") or request.like:
        return
    is_table = "ignore_columns" in contents.heeded
    for option in sorted(OPTIONS_FOR_ARRAYS - contents.heeded) + _FOR_CELLS * (not is_table):
        is_for_labels = request.label_file and option in ("label_column", "id_column")
        if getattr(request.options, option) not in (None, (), "none") and not is_for_labels:
            raise InputError(
                f"{request.location} ({contents.format}) has nothing for `{option}` to choose. "
                "Leave that option out."
            )


def _check_contents(contents: Contents, request: Request) -> None:
    place, data = request.location, contents.data
    if data.dtype.kind not in ("biufOT" if contents.column_kinds else "biuf"):
        raise InputError(f"{place} holds values of type {data.dtype}; real numbers are needed.")
    if data.ndim < 2:
        raise InputError(
            f"{place} holds an array of shape {data.shape}; it needs one row for each sample."
        )
    check_shape(place, data.shape)
    # The labels of a graph's vertices need no features.
    if 0 in data.shape and request.role != "cluster":
        raise InputError(f"{place} has no features: no numbers, dates, categories or free text.")
    for name, values in (("labels", contents.labels), ("ids", contents.ids)):
        if values is not None and values.shape != data.shape[:1]:
            raise InputError(
                f"{place} has {counted(data.shape[0], 'sample')}, but {name} of shape "
                f"{values.shape}."
            )
    if contents.ids is not None and contents.ids.dtype.kind == "O":
        longest = contents.ids[pd.Index(contents.ids).str.len().argmax()]
        if len(longest) > MAX_TEXT_LENGTH:
            raise InputError(
                f"{place} has an id of {len(longest):,} characters, {quoted(longest)}; the limit "
                f"is {MAX_TEXT_LENGTH:,}. Name the ids with `id_column`, or give it none."
            )
