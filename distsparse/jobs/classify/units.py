"""Noticing queries that are in other units than the training data."""

from dataclasses import dataclass

import numpy as np

from distsparse.errors import InputError
from distsparse.samples.blocks import read_flat, row_peaks
from distsparse.samples.types import Block

_FACTOR = 3.0


@dataclass(frozen=True)
class Magnitudes:
    """The range of some samples' values, and quantiles of each sample's root mean square."""

    least: float
    greatest: float
    negative_share: float
    quantiles: list[float]  # At 0, 5, 50, 95 and 100%.


def measure(samples: Block) -> Magnitudes | None:
    """The magnitudes of those `samples` that are finite and not all zero, if there are any."""
    values = read_flat(samples, slice(None)).astype(np.float64)
    peaks = row_peaks(values)
    if not len(rows := np.flatnonzero(np.isfinite(peaks) & (peaks > 0))):
        return None
    values, peaks, width = values[rows], peaks[rows].clip(min=1e-300), values.shape[1]
    scaled = values * (1 / peaks)[:, None]  # So that the squares are finite.
    sizes = peaks * np.sqrt((scaled * scaled).sum(axis=1) / width).clip(max=1)
    quantiles = np.quantile(sizes, [0, 0.05, 0.5, 0.95, 1]).tolist()
    negative_share = float((values < 0).sum() / len(rows) / width)
    return Magnitudes(float(values.min()), float(values.max()), negative_share, quantiles)


def refuse_other_units(training: Magnitudes | None, queries: Magnitudes | None) -> None:
    """Refuse queries whose typical size no training sample comes near, or which were centred."""
    if training is None or queries is None:
        return
    smallest, small, _, large, largest = training.quantiles
    is_scaled = not (
        min(smallest, small / _FACTOR) <= queries.quantiles[2] <= max(largest, large * _FACTOR)
    )
    is_centred = (
        training.least >= 0
        and queries.negative_share > 0.4
        and (-queries.least > training.greatest / 1000)
    )
    if is_scaled or is_centred:
        raise InputError(
            "The queries seem to be in other units than the training data: their values run from "
            f"{queries.least:.4g} to {queries.greatest:.4g}, and the training data's from "
            f"{training.least:.4g} to {training.greatest:.4g}. Prepare both in the same way or, "
            "if they are, give `unit_check=False`."
        )
