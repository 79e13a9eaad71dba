"""Decoding one image file to upright pixels of a given size, colour and depth."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np
from PIL import Image, ImageOps
from PIL.ImageFile import ImageFile

from distsparse.errors import InputError
from distsparse.io.files import reading
from distsparse.io.limits import MAX_IMAGE_PIXELS
from distsparse.io.shaping import resize_arrays

WHITES = {"uint8": 255, "uint16": 65535}

# Pillow has more decoders, some of which run other programs.
_DECODERS = ("PNG", "JPEG", "PPM", "TIFF", "BMP", "GIF", "WEBP")
_ORIENTATION = 0x0112
_COLOUR_MODES = ("RGB", "RGBA")
_GREY_MODES = ("1", "L", "LA")
_LUMA = (0.299, 0.587, 0.114)
# Pillow holds colour at 8 bits. Told the other byte order, it keeps the low bytes instead.
_OTHER_ORDER = {
    f"{bands};16{order}": f"{bands};16{other}"
    for bands in ("RGB", "RGBA", "RGBX")
    for order, other in ("BL", "LB", "NB" if np.little_endian else "NL")
}


@dataclass(frozen=True)
class ImageFiles:
    """The files below `root` in a folder or an archive."""

    location: str
    open_member: Callable[[str], IO[bytes]]
    root: str = ""

    def open(self, name: str) -> IO[bytes]:
        return self.open_member(self.root + name)

    def place(self, name: str) -> str:
        return f"{self.location}/{self.root}{name}"


@dataclass(frozen=True)
class Form:
    """What every image is brought to."""

    size: tuple[int, ...]
    is_colour: bool
    dtype: str


@contextmanager
def _opened(files: ImageFiles, name: str) -> Iterator[ImageFile]:
    location = files.place(name)
    with reading(location, "an image"), files.open(name) as file:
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


def _upright_size(image: Image.Image) -> tuple[int, ...]:
    """The height and the width."""
    return image.size if _orientation(image) > 4 else image.size[::-1]


def own_form(files: ImageFiles, name: str) -> Form:
    with _opened(files, name) as image:
        dtype = _dtype(image)
        is_grey = image.mode in _GREY_MODES if dtype == "uint8" else image.mode not in _COLOUR_MODES
        if image.mode == "P":
            is_grey = not np.ptp(np.reshape(image.getpalette() or (), (-1, 3)), axis=1).any()
        return Form(_upright_size(image), not is_grey, dtype)


def _raw_mode(image: ImageFile) -> str:
    """How the file lays out its pixels."""
    if not image.tile or image.mode not in _COLOUR_MODES:
        return ""
    codec, _, _, arguments = image.tile[0]
    mode, *rest = arguments if isinstance(arguments, tuple) else (arguments,)
    return "RGB;16B" if codec == "ppm" and rest[-1] > 255 else str(mode)


def _dtype(image: ImageFile) -> str:
    if (
        image.mode.startswith("I;16")
        or _raw_mode(image) in _OTHER_ORDER
        or (image.mode == "I" and image.format != "TIFF")
    ):
        return "uint16"
    return "float32" if image.mode in ("I", "F") else "uint8"


def read_pixels(files: ImageFiles, name: str, form: Form) -> np.ndarray:
    """The upright image at the form's depth and size."""
    with _opened(files, name) as image:
        dtype = _dtype(image)
        if _upright_size(image) != form.size:
            # A JPEG decodes several times faster at a fraction of its size.
            image.draft(None, (4 * max(form.size),) * 2)
        if dtype == "uint16" and image.mode in _COLOUR_MODES:
            with _opened(files, name) as again:
                pixels = _deep_colour(image, again, form.is_colour)
        else:
            _turn_upright(image)
            pixels = np.asarray(_in_form(image, form) if dtype == "uint8" else image)
    if pixels.shape[:2] != form.size:
        pixels = resize_arrays(form.size, pixels[None])[0]
    if dtype != form.dtype and dtype in WHITES and form.dtype in WHITES:
        pixels = (pixels * (WHITES[form.dtype] / WHITES[dtype])).round()
    return pixels


def _turn_upright(image: Image.Image) -> None:
    if _orientation(image) != 1:
        ImageOps.exif_transpose(image, in_place=True)


def _in_form(image: Image.Image, form: Form) -> Image.Image:
    image = _without_transparency(image)
    if image.mode != (mode := "RGB" if form.is_colour else "L"):
        image = image.convert(mode)
    size = (form.size[1], form.size[0])
    return image if image.size == size else image.resize(size, Image.Resampling.BILINEAR)


def _deep_colour(high: ImageFile, low: ImageFile, is_colour: bool) -> np.ndarray:
    """All 16 bits, from two openings of one file."""
    stored, white = _raw_mode(high), WHITES["uint16"]
    arguments = high.tile[0].args
    largest = arguments[-1] if high.format == "PPM" and isinstance(arguments, tuple) else white
    for image, mode in ((high, stored), (low, _OTHER_ORDER[stored])):
        if image.format == "PPM":
            image.tile = [image.tile[0]._replace(codec_name="raw", args=mode)]
        else:
            image.tile = [
                tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
                for tile in image.tile
            ]
        _turn_upright(image)
    pixels = (256.0 * np.asarray(high) + np.asarray(low)) * (white / largest)
    if high.mode == "RGBA":
        pixels = white - (white - pixels[..., :3]) * (pixels[..., 3:] / white)
    return (pixels if is_colour else pixels @ _LUMA).round().astype(np.uint16)


def _without_transparency(image: Image.Image) -> Image.Image:
    """The image on white, as viewers show it: a drawing may be all black but for its alpha."""
    if not image.has_transparency_data:
        return image
    colours = image if image.mode == "RGBA" else image.convert("RGBA")
    page = Image.new("RGB", image.size, "white")
    page.paste(colours, mask=colours)
    return page
