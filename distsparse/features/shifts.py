"""Circular shifts of signals, images and volumes."""

import itertools
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from distsparse.errors import InputError
from distsparse.samples.blocks import dense
from distsparse.samples.types import Block
from distsparse.settings import Range

type Radius = Annotated[int, Range(0)] | Literal["all"]
type Radii = Radius | Literal["columns"] | tuple[Radius, ...]

_MANY_SHIFTS = 200  # From here one FFT correlation is cheaper than a matrix product per shift.


@dataclass(frozen=True)
class Shifts:
    """The shifts of samples whose leading axes have `shape`. Further axes never shift."""

    shape: tuple[int, ...]
    vectors: np.ndarray  # (shifts, axes), no shift first

    @classmethod
    def within(cls, radii: Radii, shape: tuple[int, ...], step: int = 1) -> Shifts:
        """Every distinct shift up to a radius or "all", given for every axis or for each.

        "columns" is a radius of 1 on the last axis alone. Only multiples of `step` are taken.
        """
        if radii == "columns":
            radii = (0,) * (len(shape) - 1) + (1,)
        each = radii if isinstance(radii, tuple) else (radii,) * max(len(shape), 1)
        if not shape:
            if any(each):
                raise InputError(
                    "Shifts need signals, images or volumes, and these samples are flat rows. "
                    "Give their shape with `image_shape`, or use no shifts."
                )
            return cls((), np.zeros((1, 0), np.int64))
        if len(each) != len(shape):
            raise InputError(
                f"`shifts` has {len(each)} radii for the {len(shape)} axes of {shape}."
            )
        steps = (_steps(radius, size, step) for radius, size in zip(each, shape, strict=True))
        return cls(shape, np.array(list(itertools.product(*steps))))

    def __len__(self) -> int:
        return len(self.vectors)

    def roll(self, rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """Flat samples moved by `vector`."""
        if not vector.any():
            return rows
        samples = rows.reshape(len(rows), *self.shape, -1)
        return np.roll(samples, vector, axis=self._axes).reshape(rows.shape)

    def pick(self, rows: Block, chosen: np.ndarray, shifts: np.ndarray) -> Block:
        """Each of the flat samples `rows[chosen]`, moved by its own one of these shifts."""
        if len(self) == 1:
            return rows[chosen]
        # In a sample laid twice along each axis, every shift is a window.
        samples = dense(rows).reshape(rows.shape[0], *self.shape, -1)
        tiled = np.tile(samples, (1, *[2] * len(self.shape), 1))
        windows = np.moveaxis(
            sliding_window_view(tiled, self.shape, self._axes), len(self.shape) + 1, -1
        )
        corners = -self.vectors[shifts] % self.shape
        return windows[(chosen, *corners.T)].reshape(len(chosen), -1)

    def correlate(self, rows: np.ndarray, filters: np.ndarray) -> np.ndarray:
        """The product of every shift of every row with every filter: (rows, shifts, filters)."""
        products = np.empty((len(rows), len(self), len(filters)), rows.dtype)
        if len(self) < _MANY_SHIFTS:
            for shift, vector in enumerate(self.vectors):
                if len(rows) < len(filters):
                    np.matmul(self.roll(rows, vector), filters.T, out=products[:, shift])
                else:
                    np.matmul(rows, self.roll(filters, -vector).T, out=products[:, shift])
            return products

        def spectra(flat: np.ndarray) -> np.ndarray:
            return fft.rfftn(flat.reshape(len(flat), *self.shape, -1), axes=self._axes)

        # With the filters along the last axis, the transforms run side by side in vector lanes.
        filter_spectra = np.ascontiguousarray(np.moveaxis(spectra(filters), (0, -1), (-1, 0)))
        places = np.ravel_multi_index(tuple(self.vectors.T), self.shape, mode="wrap")
        for row, spectrum in enumerate(spectra(rows).conj()):
            cross = spectrum[..., :1] * filter_spectra[0]
            for channel in range(1, len(filter_spectra)):
                cross += spectrum[..., channel, None] * filter_spectra[channel]
            every = fft.irfftn(cross, self.shape, axes=range(len(self.shape)), overwrite_x=True)
            np.take(every.reshape(-1, len(filters)), places, 0, out=products[row], mode="clip")
        return products

    @property
    def _axes(self) -> tuple[int, ...]:
        return tuple(range(1, len(self.shape) + 1))


def _steps(radius: Radius, size: int, step: int) -> list[int]:
    """0, 1, −1, 2, −2 steps and so on, until the radius or until they would meet."""
    distinct = -(-size // step)
    count = distinct if radius == "all" else min(distinct, 2 * (radius // step) + 1)
    return [(place + 1) // 2 * (step if place % 2 else -step) for place in range(count)]
