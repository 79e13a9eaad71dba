"""Which of a sample's axes are those of an image, a signal or a volume."""

from collections.abc import Sequence

import numpy as np

from distsparse.errors import InputError
from distsparse.settings import Count

type ImageShape = Count | tuple[Count, ...] | None


def is_image(sample_shape: Sequence[int]) -> bool:
    """Whether it is a height and a width, with up to four channels."""
    return len(sample_shape) == 2 or (len(sample_shape) == 3 and sample_shape[2] <= 4)


def signal_length(image_shape: int | Sequence[int] | None) -> int | None:
    """The length of the signals, if `image_shape` has just one axis."""
    sizes = np.atleast_1d(() if image_shape is None else image_shape)
    return int(sizes[0]) if len(sizes) == 1 else None


def shifted_shape(
    sample_shape: tuple[int, ...], image_shape: int | Sequence[int] | None
) -> tuple[int, ...]:
    """The sizes of the axes that can shift. What remains of a sample is its channels."""
    if image_shape is None:
        return sample_shape[:2] if is_image(sample_shape) else ()
    shape = tuple(int(size) for size in np.atleast_1d(image_shape))
    if len(sample_shape) == 1:
        fits = min(shape) > 0 and sample_shape[0] % np.prod(shape) == 0
    else:
        fits = sample_shape[: len(shape)] == shape
    if not fits:
        raise InputError(f"`image_shape` {shape} does not fit samples of shape {sample_shape}.")
    return shape
