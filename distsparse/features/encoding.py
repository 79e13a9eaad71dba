"""Which pretrained encoder is on offer for some samples, and applying it once to each."""

import logging
import math
import os
from dataclasses import dataclass, field

import numpy as np

from distsparse.errors import InputError
from distsparse.features.chain import Chain, FitData
from distsparse.features.pretrained.sources import INSTALL, is_installed, pinned
from distsparse.features.steps.encoders import PhotoEncoder, TextEncoder, glance_at, white_of
from distsparse.features.steps.table import Table
from distsparse.samples.blocks import read_flat, width_of
from distsparse.samples.cells import has_text
from distsparse.samples.rows import rows_per_block
from distsparse.samples.types import Block, Samples

logger = logging.getLogger(__name__)

type Encoder = str | os.PathLike | None  # "auto", a name on the hub, or a folder.

DEFAULT_MODELS = {
    "text": "sentence-transformers/all-MiniLM-L6-v2",
    "photos": "facebook/dinov2-small",
}

_SMALLEST_PHOTO = 32
_BLOCK_ROWS = {"text": 1024, "photos": 32}  # Several seconds of one core.


@dataclass(frozen=True)
class Offer:
    """A `model` for the "text" or the "photos" in some samples. Nothing is fetched as yet."""

    kind: str
    model: str | os.PathLike
    is_named: bool = False

    def fit(self, data: FitData) -> Encoding:
        model = pinned(self.model)
        step = PhotoEncoder(model) if self.kind == "photos" else Table(TextEncoder(model))
        size = min(_BLOCK_ROWS[self.kind], rows_per_block(data.samples.shape, data.samples.dtype))
        name = PhotoEncoder.name if self.kind == "photos" else TextEncoder.name
        return Encoding(model, Chain((step,), name).fit(data), size)


@dataclass(frozen=True)
class Encoding:
    """A fitted `conversion` through the pinned `model`, to apply to `block_rows` at a time.

    The `known_rows`, on which it was tried, have their `known_vectors` already.
    """

    model: str
    conversion: Chain
    block_rows: int
    known_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    known_vectors: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    def vectors_of(self, block: Block, start: int) -> Block:
        """Those of the samples in `block`, which begins at row `start`."""
        flat, known = read_flat(block, slice(None)), self.known_rows - start
        if not (is_here := (known >= 0) & (known < flat.shape[0])).any():
            return self.conversion.apply(flat)
        vectors = np.empty((flat.shape[0], self.known_vectors.shape[1]), np.float32)
        vectors[known[is_here]] = self.known_vectors[is_here]
        if len(others := np.setdiff1d(np.arange(len(vectors)), known)):
            vectors[others] = self.conversion.apply(flat[others])
        return vectors


@dataclass(frozen=True)
class Encoded:
    """Every sample's `vectors`, and the `encoding` that made them."""

    encoding: Encoding
    vectors: Samples


def offer_for(data: FitData, encoder: Encoder) -> Offer | None:
    """The encoder that `encoder` stands for on this data, if any. It reads a few rows at most."""
    if encoder is None:
        return None
    if encoder != "auto":
        return insist_on(data, encoder)
    if os.environ.get("DISTSPARSE_ENCODER", "").lower() == "none":
        return None
    kind = "text" if has_text(data.samples) else "photos" if _has_colour_photos(data) else None
    if kind and not is_installed():
        logger.info(
            "A pretrained encoder tells most %s apart far better than %s do. To have it tried: %s",
            *(("photos", "their pixels") if kind == "photos" else ("texts", "word counts")),
            INSTALL,
        )
    return Offer(kind, DEFAULT_MODELS[kind]) if kind and is_installed() else None


def insist_on(data: FitData, encoder: Encoder) -> Offer:
    """An offer that no labels can turn down. For "auto" it is of the default model."""
    kind = _kind_of(data)
    return Offer(kind, DEFAULT_MODELS[kind] if not encoder or encoder == "auto" else encoder, True)


def _kind_of(data: FitData) -> str:
    if has_text(data.samples):
        return "text"
    if not _n_channels(data):
        raise InputError(
            "An encoder needs images or free text, and these samples are neither. "
            "Leave out `encoder`, or say what they are with `image_shape` or `text_columns`."
        )
    if white_of(glance_at(data)) is None:
        raise InputError(
            "An encoder needs images whose values run from 0 to 1, 255 or 65,535. "
            "Give them as they were before any centring, or leave out `encoder`."
        )
    return "photos"


def _n_channels(data: FitData) -> int:
    """Those of an image, or 0 for other samples."""
    count = width_of(data.samples) // math.prod(data.shape)
    return count if len(data.shape) == 2 and count <= 4 else 0


def _has_colour_photos(data: FitData) -> bool:
    """Grey images are not, even in three channels: digits and aligned faces do better as pixels."""
    if (count := _n_channels(data)) < 3 or min(data.shape) < _SMALLEST_PHOTO:
        return False
    pixels = np.nan_to_num(glance_at(data)).reshape(-1, count)
    return bool(white_of(pixels) and (pixels[:, 1:3] != pixels[:, :1]).any())
