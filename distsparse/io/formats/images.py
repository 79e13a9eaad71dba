"""A folder or zip archive of images, with a folder for each class, or a single image."""

import math
import posixpath
import warnings
import weakref
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import IO

import numpy as np
from PIL import Image

from distsparse.errors import InputError, without_secrets
from distsparse.io.contents import Contents, Request
from distsparse.io.files import content_in_order, list_files, open_file
from distsparse.io.formats.folders import choose_split, image_names
from distsparse.io.formats.pixels import WHITES, Form, ImageFiles, own_form, read_pixels
from distsparse.io.labels import written
from distsparse.io.limits import MAX_SAMPLE_VALUES, check_image_size
from distsparse.io.names import counted, listed, quoted, split_named
from distsparse.io.options import parse_shape
from distsparse.samples.rows import Rows
from distsparse.stores import locations

_HEADERS_READ = 1_000
_ENCODERS_SIDE = 224


class _Archive:
    """The members of a zip archive. Each process reads its table of contents once."""

    def __init__(self, location: str) -> None:
        self.location = location

    def __reduce__(self) -> tuple[object, ...]:
        return _Archive, (self.location,)

    def __call__(self, name: str) -> IO[bytes]:
        return self.members.open(name)

    @cached_property
    def members(self) -> zipfile.ZipFile:
        weakref.finalize(self, (file := open_file(self.location)).close)
        return zipfile.ZipFile(file)


def _open_in(folder: str, name: str) -> IO[bytes]:
    return open_file(f"{folder}/{name}")


class ImageRows(Rows):
    def __init__(
        self, files: ImageFiles, names: Sequence[str], form: Form, skip_invalid: bool
    ) -> None:
        shape = (len(names), *form.size, *[3] * form.is_colour)
        # Only a float can say that an image could not be read.
        super().__init__(shape, np.float32 if skip_invalid else form.dtype)
        self.block_rows = min(self.block_rows, 1024)
        self.files, self.names = files, names
        self.form, self.skip_invalid = form, skip_invalid

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.take(np.arange(start, stop))

    def take(self, rows: np.ndarray) -> np.ndarray:
        block = np.empty((len(rows), *self.shape[1:]), self.dtype)
        for position, row in enumerate(rows.tolist()):
            try:
                pixels = read_pixels(self.files, self.names[row], self.form)
            except InputError:
                if not self.skip_invalid:
                    raise
                block[position] = np.nan
                continue
            block[position] = pixels[..., None] if pixels.ndim < block.ndim - 1 else pixels
        return block


def read_images(request: Request) -> Contents:
    files, path = locations.filesystem(request.location)
    if files.isdir(path):
        folder, everything = request.location, list_files(request.location)
    else:
        folder, _, name = request.location.rpartition("/")
        everything = [name]
    images = ImageFiles(folder, partial(_open_in, folder))
    if not (names := image_names(everything, images.open)):
        found = f" It has {listed(everything, 3)}." if everything else ""
        raise InputError(f"{folder} has no images, parts of a table or zarr store.{found}")
    return _read(images, names, everything, request)


def read_zip(request: Request) -> Contents:
    archive = _Archive(request.location)
    everything = content_in_order(archive.members.namelist())
    everything = [name for name in everything if not name.endswith("/")]
    if not (names := image_names(everything, archive)):
        raise InputError(
            f"{request.location} is a zip archive without images. Unpack it, and give the file "
            f"that holds the data. It has {listed(everything, 3) or 'no files'}."
        )
    # Packing a folder puts everything below that folder's name.
    root = posixpath.commonpath([posixpath.dirname(name) for name in names])
    images, start = (
        ImageFiles(request.location, archive, f"{root}/".lstrip("/")),
        len(root) + bool(root),
    )
    inside = [name[start:] for name in everything if name.startswith(images.root)]
    return _read(images, [name[start:] for name in names], inside, request)


def _read(files: ImageFiles, names: list[str], everything: list[str], request: Request) -> Contents:
    strays, notes = sorted(set(everything).difference(names)), []
    tops = sorted({name.partition("/")[0] for name in names if "/" in name})
    is_nested = any(name.count("/") > 1 for name in names) and request.label_file is None
    if has_splits := is_nested and all(map(split_named, tops)):
        split = choose_split(tops, request)
        files = replace(files, root=f"{files.root}{split}/")
        names = [name[len(split) + 1 :] for name in names if name.startswith(f"{split}/")]
        notes.append(f"Images from the folder {quoted(split)}")
    skip_invalid = request.options.on_invalid == "skip"
    # Pillow warns below our own limit.
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        form, is_resized = _common_form(files, names, request)
    if is_resized:
        notes.append(f"Images brought to one size, {form.size[0]}x{form.size[1]}")
    data = ImageRows(files, names, form, skip_invalid)
    contents = Contents("images", data, ids=np.array(names, dtype=object), notes=notes)
    contents.folders = {"": f"{without_secrets(files.location)}/{files.root}"}
    contents.heeded = frozenset(["features"] * has_splits)
    if request.options.label_column != "none":
        contents.labels = written([name.partition("/")[0] * ("/" in name) for name in names])
    if strays:
        contents.notes.append(
            f"Passed over {counted(len(strays), 'other file')}: {listed(strays, 3)}"
        )
    return contents


def _common_form(files: ImageFiles, names: Sequence[str], request: Request) -> tuple[Form, bool]:
    """The size, colour and depth that hold the images, judged by the headers of up to 1,000.

    With it comes whether any of those is resized unasked.
    """
    like = request.like if request.like and len(request.like.shape) in (2, 3) else None
    resize = request.options.resize or (like and like.resize)
    # Each header is a request of its own to an object store.
    n_headers = _HEADERS_READ if locations.is_local(files.location) else _HEADERS_READ // 20
    forms, failure = {}, None
    for name in names[:: math.ceil(len(names) / n_headers)]:
        try:
            forms[name] = own_form(files, name)
        except InputError as error:
            failure = failure or error
    if failure and (not forms or request.options.on_invalid == "refuse"):
        raise failure
    sizes = [form.size for form in forms.values()]
    is_colour = any(form.is_colour for form in forms.values())
    dtype = np.result_type(*{form.dtype for form in forms.values()}).name
    if like:
        is_colour = tuple(like.shape[2:]) == (3,)
        dtype = like.dtype if like.dtype in WHITES and dtype in WHITES else dtype
    if resize:
        size = parse_shape(resize)
    elif like and (is_colour or len(set(sizes)) > 1):
        size = tuple(like.shape[:2])
    else:  # Grey queries that are all of another size are more likely the wrong files.
        size = _usual_size(sizes, is_colour)
    check_image_size(request.location, (*size, *[3] * is_colour))
    return Form(size, is_colour, dtype), not resize and set(sizes) != {size}


def _usual_size(sizes: Sequence[tuple[int, ...]], is_colour: bool) -> tuple[int, ...]:
    """The images' own size if they have one that fits, else a typical one that an encoder needs."""
    is_too_large = is_colour and 3 * math.prod(sizes[0]) > MAX_SAMPLE_VALUES
    if len(set(sizes)) == 1 and not is_too_large:
        return sizes[0]
    typical = np.quantile(sizes, 0.5, axis=0, method="lower")
    return tuple(round(side * min(1, _ENCODERS_SIDE / typical.min())) for side in typical)
