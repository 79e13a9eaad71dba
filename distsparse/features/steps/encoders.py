"""Steps that turn photos and text into a pretrained model's vectors.

They are slow, so they suit nothing by themselves: `features.encoding` offers them, and whoever
takes the offer applies them once to each sample.
"""

import math
import threading
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Self, cast

import numpy as np

from distsparse.errors import InputError
from distsparse.features.chain import FitData, Step
from distsparse.samples.blocks import dense, read_flat, width_of
from distsparse.samples.types import Block

if TYPE_CHECKING:
    from distsparse.features.pretrained.networks import Network


_WHITES = (1, 255, 65535)
_OVERSHOOT = 0.2  # Resampling can take values this far beyond black and white.
_ROWS_SEEN = 16
_loading = threading.Lock()


@dataclass(frozen=True, eq=False)
class TextEncoder(Step):
    """The vectors that the pinned `model` makes of one column of text."""

    name, converts = "text_encoder", True
    model: str = ""

    def transform(self, block: Block) -> np.ndarray:
        from distsparse.features.pretrained.networks import TextNetwork

        places: dict[str, int] = {}
        order = [places.setdefault(str(text), len(places)) for text in block[:, 0]]
        return _network(TextNetwork, self.model).encode(list(places))[order]


@dataclass(frozen=True, eq=False)
class PhotoEncoder(Step):
    """The vectors that the pinned `model` makes of photos, whose values run from 0 to `white`.

    A photo that holds NaN gets a vector of NaN.
    """

    name, converts = "photo_encoder", True
    model: str = ""
    shape: tuple[int, ...] = ()
    white: int = 255

    def fit(self, data: FitData) -> Self:
        shape = (*data.shape, width_of(data.samples) // math.prod(data.shape))
        return replace(self, shape=shape, white=white_of(glance_at(data)) or self.white)

    def transform(self, block: Block) -> np.ndarray:
        from distsparse.features.pretrained.networks import PhotoNetwork

        photos = dense(block).reshape(-1, *self.shape)
        if not len(photos):  # Only the model knows the width.
            return self.transform(np.zeros((1, block.shape[1]), np.uint8))[:0]
        is_valid = np.isfinite(photos).all(axis=(1, 2, 3))
        photos = photos[..., [0, 1, 2] if self.shape[2] >= 3 else [0, 0, 0]]
        if (photos.dtype, self.white) != (np.uint8, 255):
            scaled = np.nan_to_num(photos.clip(0, self.white) * np.float32(255 / self.white))
            photos = scaled.round().astype(np.uint8)
        vectors = _network(PhotoNetwork, self.model).encode(photos)
        vectors[~is_valid] = np.nan
        return vectors

    def refuse_other_white(self, queries: np.ndarray) -> None:
        """The model makes plausible vectors of any pixels, so only those can show their units."""
        if np.nanmax(queries) > 0 and white_of(queries) != self.white:
            raise InputError(
                "The queries seem to be in other units than the training data: their values run "
                f"from {np.nanmin(queries):.8g} to {np.nanmax(queries):.8g}, and the training "
                f"data's from 0 to {self.white}. Prepare both in the same way or, if they are, "
                "give `unit_check=False`."
            )


def glance_at(data: FitData) -> np.ndarray:
    """A few flat samples from all over the data."""
    rows = np.unique(np.linspace(0, data.samples.shape[0] - 1, _ROWS_SEEN, dtype=int))
    return dense(read_flat(data.samples, rows))


def white_of(photos: np.ndarray) -> int | None:
    """The least usual value of white that holds these photos, or None if they are no such thing."""
    values = photos[np.isfinite(photos)] if photos.dtype.kind == "f" else photos
    least, greatest = float(values.min(initial=0)), float(values.max(initial=0))
    if least < -_OVERSHOOT * greatest:
        return None
    return next((white for white in _WHITES if greatest <= (1 + _OVERSHOOT) * white), None)


def _network[Loaded: "Network"](kind: type[Loaded], model: str) -> Loaded:
    """The one copy that this process has."""
    with _loading:
        return cast(Loaded, _load(cast(Hashable, kind), model))


@lru_cache(maxsize=2)
def _load(kind: type[Network], model: str) -> Network:
    return kind(model)
