"""A folder of images, with a folder for each class, or a single image."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from distsparse.errors import InputError
from distsparse.io.contents import Contents, Request
from distsparse.io.files import list_files, open_file, reading
from distsparse.io.formats import IMAGE_SUFFIXES
from distsparse.io.labels import written
from distsparse.io.limits import MAX_IMAGE_PIXELS, check_image_size
from distsparse.io.names import counted, listed
from distsparse.io.options import parse_shape
from distsparse.io.shaping import resize_arrays
from distsparse.samples.rows import Rows
from distsparse.stores import locations

# Pillow has more decoders, some of which run other programs.
_DECODERS = ("PNG", "JPEG", "PPM", "TIFF", "BMP", "GIF", "WEBP")
_HEADERS_READ = 1_000
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}
_ORIENTATION = 0x0112
_GREY_MODES = ("1", "L", "LA")
_WHITES = {"uint8": 255, "uint16": 65535}


@dataclass(frozen=True)
class _Form:
    """What every image is brought to."""

    size: tuple[int, ...]
    is_colour: bool
    dtype: str
    resize: bool = False


class ImageRows(Rows):
    def __init__(self, folder: str, names: Sequence[str], form: _Form, skip_invalid: bool) -> None:
        shape = (len(names), *form.size, *[3] * form.is_colour)
        # Only a float can say that an image could not be read.
        super().__init__(shape, np.float32 if skip_invalid else form.dtype)
        self.block_rows = min(self.block_rows, 1024)
        self.folder, self.names = folder, names
        self.form, self.skip_invalid = form, skip_invalid

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.take(np.arange(start, stop))

    def take(self, rows: np.ndarray) -> np.ndarray:
        block = np.empty((len(rows), *self.shape[1:]), self.dtype)
        for position, row in enumerate(rows.tolist()):
            location = f"{self.folder}/{self.names[row]}"
            try:
                pixels = _pixels(location, self.form)
            except InputError:
                if not self.skip_invalid:
                    raise
                block[position] = np.nan
                continue
            if pixels.shape[:2] != self.form.size:
                raise _mixed_sizes(location, pixels.shape[:2], self.form.size)
            block[position] = pixels[..., None] if pixels.ndim < block.ndim - 1 else pixels
        return block


def read_images(request: Request) -> Contents:
    files, path = locations.filesystem(request.location)
    if files.isdir(path):
        folder, everything = request.location, list_files(request.location)
    else:
        folder, _, name = request.location.rpartition("/")
        everything = [name]
    names = [name for name in everything if name.lower().endswith(IMAGE_SUFFIXES)]
    if not names:
        found = f" It has {listed(everything, 3)}." if everything else ""
        raise InputError(f"{folder} has no images, Parquet parts or zarr store.{found}")
    classes = [name.partition("/")[0] if "/" in name else "" for name in names]
    is_nested = any(name.count("/") > 1 for name in names)
    if is_nested and request.label_file is None and set(map(str.lower, classes)) <= _SPLITS:
        raise InputError(
            f"{folder} holds {listed(sorted(set(classes)))} rather than a folder for each class. "
            "Give one of those folders."
        )
    skip_invalid = request.options.on_invalid == "skip"
    # Pillow warns below our own limit.
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        data = ImageRows(folder, names, _common_form(folder, names, request), skip_invalid)
    contents = Contents("images", data, ids=np.array(names, dtype=object))
    if request.options.label_column != "none":
        contents.labels = written(classes)
    if strays := sorted(set(everything).difference(names)):
        contents.notes.append(
            f"Passed over {counted(len(strays), 'other file')}: {listed(strays, 3)}"
        )
    return contents


def _common_form(folder: str, names: Sequence[str], request: Request) -> _Form:
    """The size, colour and depth that hold the images, judged by the headers of up to 1,000."""
    like = request.like if request.like and len(request.like.shape) in (2, 3) else None
    resize = request.options.resize or (like and like.resize)
    # Each header is a request of its own to an object store.
    n_headers = _HEADERS_READ if locations.is_local(folder) else _HEADERS_READ // 20
    forms, failure = {}, None
    for name in names[:: math.ceil(len(names) / n_headers)]:
        try:
            forms[name] = _own_form(f"{folder}/{name}")
        except InputError as error:
            failure = failure or error
    if failure and (not forms or request.options.on_invalid == "refuse"):
        raise failure
    size = parse_shape(resize) if resize else next(iter(forms.values())).size
    for name, form in forms.items():
        if not resize and form.size != size:
            raise _mixed_sizes(f"{folder}/{name}", form.size, size)
    is_colour = any(form.is_colour for form in forms.values())
    dtype = np.result_type(*{form.dtype for form in forms.values()}).name
    if like:
        is_colour = tuple(like.shape[2:]) == (3,)
        dtype = like.dtype if like.dtype in _WHITES and dtype in _WHITES else dtype
    check_image_size(request.location, (*size, *[3] * is_colour))
    return _Form(size, is_colour, dtype, bool(resize))


def _mixed_sizes(location: str, own: Sequence[int], usual: Sequence[int]) -> InputError:
    return InputError(
        f"{location} is {own[0]}x{own[1]} (height x width), but the first image is "
        f"{usual[0]}x{usual[1]}. Bring all to one size with `resize='{usual[0]}x{usual[1]}'`."
    )


@contextmanager
def _opened(location: str) -> Iterator[Image.Image]:
    with reading(location, "an image"), open_file(location) as file:
        try:
            image = Image.open(file, formats=_DECODERS)
        except Image.UnidentifiedImageError:
            raise InputError(f"{location} is empty, damaged or not an image.") from None
        except Image.DecompressionBombError:
            image = None
        if image is None or image.width * image.height > MAX_IMAGE_PIXELS:
            raise InputError(f"{location} has more pixels than the limit, {MAX_IMAGE_PIXELS:,}.")
        if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
            raise InputError(f"{location} has several pages. Save each image as its own file.")
        yield image


def _orientation(image: Image.Image) -> int:
    # Pillow turns a TIFF itself, and would decode a whole PNG to look for EXIF data at its end.
    has_exif = "exif" in image.info and image.format != "TIFF"
    return image.getexif().get(_ORIENTATION, 1) if has_exif else 1


def _own_form(location: str) -> _Form:
    with _opened(location) as image:
        size = image.size if _orientation(image) > 4 else image.size[::-1]
        dtype = _dtype(image)
        is_grey = dtype != "uint8" or image.mode in _GREY_MODES
        if image.mode == "P":
            is_grey = not np.ptp(np.reshape(image.getpalette() or (), (-1, 3)), axis=1).any()
        return _Form(size, not is_grey, dtype)


def _dtype(image: Image.Image) -> str:
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format != "TIFF"):
        return "uint16"
    return "float32" if image.mode in ("I", "F") else "uint8"


def _pixels(location: str, form: _Form) -> np.ndarray:
    """The upright image at the form's depth, and at its size if it resizes."""
    with _opened(location) as image:
        dtype = _dtype(image)
        if form.resize:
            # A JPEG decodes several times faster at a fraction of its size.
            image.draft(None, (4 * max(form.size),) * 2)
        if _orientation(image) != 1:
            ImageOps.exif_transpose(image, in_place=True)
        if dtype == "uint8":
            image = _without_transparency(image)
            if image.mode != (mode := "RGB" if form.is_colour else "L"):
                image = image.convert(mode)
            if form.resize:
                image = image.resize((form.size[1], form.size[0]), Image.Resampling.BILINEAR)
        pixels = np.asarray(image)
    if form.resize and dtype != "uint8":
        pixels = resize_arrays(form.size, pixels[None])[0]
    if dtype != form.dtype and dtype in _WHITES and form.dtype in _WHITES:
        pixels = (pixels * (_WHITES[form.dtype] / _WHITES[dtype])).round()
    return pixels


def _without_transparency(image: Image.Image) -> Image.Image:
    """The image on white, as viewers show it: a drawing may be all black but for its alpha."""
    if not image.has_transparency_data:
        return image
    colours = image if image.mode == "RGBA" else image.convert("RGBA")
    page = Image.new("RGB", image.size, "white")
    page.paste(colours, mask=colours)
    return page
