"""Letting the labels choose between a pretrained encoder and the samples as they are."""

import logging
import math
from dataclasses import replace

import numpy as np

from distsparse.coding.tuning import draw_rows, held_out_losses, leaves_room
from distsparse.features.chain import FitData
from distsparse.features.encoding import Encoded, Encoder, Encoding, Offer, offer_for
from distsparse.features.shapes import shifted_shape
from distsparse.features.steps.table import Table
from distsparse.kernels.threads import map_in_threads, spans
from distsparse.samples.blocks import dense, read_flat
from distsparse.samples.cells import TEXT, UNUSED, first_kinds
from distsparse.samples.labels import Labels
from distsparse.samples.rows import stack
from distsparse.samples.types import Samples

logger = logging.getLogger(__name__)

_TRIED_SAMPLES = 200
_TRIED_SIDE = 64  # Pixels are tried on a grid of at most so many, each way.


def partly_labelled(samples: Samples, given: Labels, seed: int) -> FitData:
    """The samples of a clustering, whose labels are `given` by row."""
    classes = np.full(samples.shape[0], -1)
    classes[given.vertex] = given.class_index
    return FitData(samples, classes, shifted_shape(samples.shape[1:], None), seed)


def encode(data: FitData, encoder: Encoder, n_jobs: int | None) -> Encoded | None:
    """The vectors of all the samples, computed in this process, if an encoder is chosen."""
    offer = offer_for(data, encoder)
    if not (encoding := offer and choose_encoding(offer, data, n_jobs)):
        return None
    blocks = map_in_threads(
        lambda rows: encoding.vectors_of(read_flat(data.samples, rows), rows.start),
        spans(data.samples.shape[0], encoding.block_rows),
        n_jobs,
    )
    return Encoded(encoding, stack(blocks))


def choose_encoding(offer: Offer, data: FitData, n_jobs: int | None) -> Encoding | None:
    """Take the `offer`, unless some labelled samples are told apart better without it.

    That is, photos by their pixels, and a table's rows by the columns beside their text.
    """
    is_text = offer.kind == "text"
    if offer.is_named or (is_text and first_kinds(data.samples) <= {TEXT, UNUSED}):
        return offer.fit(data)
    assert data.classes is not None
    labelled = np.flatnonzero(data.classes >= 0)
    rows = labelled[draw_rows(data.classes[labelled], _TRIED_SAMPLES, data.seed)]
    plain = _other_columns(data, rows) if is_text else _coarse_pixels(data, rows)
    is_valid = np.isfinite(plain).all(axis=1)
    rows, classes = rows[is_valid], data.classes[rows[is_valid]]

    def losses(numbers: np.ndarray) -> np.ndarray:
        return held_out_losses(FitData(numbers, seed=data.seed), classes, n_jobs)

    if len(np.unique(classes)) < 2 or not len(without := losses(plain[is_valid])):
        return offer.fit(data)  # No label can be held out, and most data gains by the encoder.
    rival = "the columns beside the text" if is_text else "the pixels"
    if not leaves_room(without):
        logger.info("No encoder is used, as %s leave it little to gain.", rival)
        return None
    encoding = offer.fit(data)
    vectors = stack(
        map_in_threads(
            lambda part: encoding.conversion.apply(read_flat(data.samples, rows[part])),
            spans(len(rows), encoding.block_rows // 2 or 1),
            n_jobs,
        )
    )
    encoded = losses(vectors)
    logger.info(
        "On %d held-out samples, the error is about %.0f%% by %s and %.0f%% with %s.",
        *(len(encoded), 100 * without.mean(), rival, 100 * encoded.mean(), offer.model),
    )
    if without.mean() < encoded.mean():
        return None
    return replace(encoding, known_rows=rows, known_vectors=vectors)


def _other_columns(data: FitData, rows: np.ndarray) -> np.ndarray:
    return dense(Table(reads_text=False).fit(data).transform(read_flat(data.samples, rows)))


def _coarse_pixels(data: FitData, rows: np.ndarray) -> np.ndarray:
    down, across = (math.ceil(side / _TRIED_SIDE) for side in data.shape)

    def coarse(part: np.ndarray) -> np.ndarray:
        photos = dense(read_flat(data.samples, part)).reshape(len(part), *data.shape, -1)
        return photos[:, ::down, ::across].reshape(len(part), -1).copy()

    return np.concatenate([coarse(rows[part]) for part in spans(len(rows), 8)])
