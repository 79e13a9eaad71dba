"""Images and signals, made small for a plot or a page. All values come out between 0 and 1."""

import numpy as np

from distsparse.io.shaping import resize_arrays
from distsparse.samples.gaps import interpolated, span_of


def thumbnail(image: np.ndarray, longest_side: int, white: float | None = None) -> np.ndarray:
    """The image as (height, width, 3), from 0 to `white`, or else over its own range."""
    pixels = np.nan_to_num(np.atleast_3d(image).astype(np.float32), posinf=0, neginf=0)
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1]
    if (factor := longest_side / max(pixels.shape[:2])) < 1:
        size = [max(1, round(side * factor)) for side in pixels.shape[:2]]
        pixels = resize_arrays(size, pixels[None])[0]
    black, span = (pixels.min(), np.ptp(pixels)) if white is None else (0, white)
    return np.broadcast_to(((pixels - black) / (span or 1)).clip(0, 1), (*pixels.shape[:2], 3))


def traces(signal: np.ndarray, most_points: int = 300) -> np.ndarray:
    """A signal of (length,) or (length, channels) as (points, channels), on one scale.

    Gaps are bridged and padding is cut off. A long signal keeps the least and the greatest value
    of each stretch, so that no spike is lost.
    """
    values = np.where(np.isfinite(signal), signal, np.nan).reshape(len(signal), -1)
    values = np.nan_to_num(interpolated(values, np.linspace(*span_of(values), len(values))))
    if len(values) > most_points:
        starts = np.linspace(0, len(values), most_points // 2, endpoint=False).astype(int)
        ends = [extreme.reduceat(values, starts) for extreme in (np.minimum, np.maximum)]
        values = np.stack(ends, axis=1).reshape(-1, values.shape[1])
    return (values - values.min()) / span if (span := np.ptp(values)) else np.full_like(values, 0.5)
