"""Preparing single images: histogram equalisation and deskewing."""

import numpy as np

from distsparse.kernels.compiled import kernel

_LEVELS = 1024
_NARROWEST = 1e-280  # An image whose range is below this, or above its inverse, counts as blank.
_SPREAD = 0.18  # Of the frame. Ink with this standard deviation fills it, with a margin.


def equalize(images: np.ndarray) -> np.ndarray:
    """Replace each value of each image by the share of that image's values below it."""
    rows = np.array(images, dtype=np.float64, order="C").reshape(len(images), -1)
    _equalize(rows)
    return rows.reshape(images.shape)


def deskew(images: np.ndarray) -> np.ndarray:
    """Centre each `(height, width)` image on its ink, shear the ink upright, and even its size.

    Height and width move halfway, by ratio, to a common size, so a thin stroke stays thin.
    Ink is what differs from the background, which is the image's extreme nearest to its mean.
    """
    images = np.array(images, dtype=np.float64, order="C")
    _deskew(images)
    return images


@kernel
def _equalize(rows: np.ndarray) -> None:
    n_values = rows.shape[1]
    shares = np.empty(_LEVELS + 1)
    for row in rows:
        least, greatest = _extremes(row)
        if not _NARROWEST < greatest - least < 1 / _NARROWEST:
            row[:] = 0.5
            continue
        gain = _LEVELS / (greatest - least)
        for level in range(len(shares)):
            shares[level] = 0.0
        # Off centre, so that rounding in other units moves no grey level across a boundary.
        for value in row:
            shares[int((value - least) * gain + 0.4142)] += 1 / n_values
        below = 0.0
        for level, share in enumerate(shares):
            shares[level] = below + share / 2
            below += share
        for at in range(n_values):
            row[at] = shares[int((row[at] - least) * gain + 0.4142)]


@kernel
def _deskew(images: np.ndarray) -> None:
    _, height, width = images.shape
    ink = np.zeros((height + 3, width + 3))  # With a blank border to interpolate into.
    for image in images:
        values = image.ravel()
        least, greatest = _extremes(values)
        if not _NARROWEST < greatest - least < 1 / _NARROWEST:
            continue
        background = least if 2 * values.sum() <= (least + greatest) * len(values) else greatest
        for row in range(height):
            for column in range(width):
                ink[row + 1, column + 1] = image[row, column] - background
        middle_y, middle_x, slant, spread_y, spread_x = _pose(ink)
        step_y, step_x = (
            np.sqrt(spread_y / (_SPREAD * height)),
            np.sqrt(spread_x / (_SPREAD * width)),
        )

        for row in range(height):
            rise = step_y * (row - (height - 1) / 2)
            y = min(max(middle_y + rise, 0.0), height + 1.0)
            top = int(y)
            for column in range(width):
                x = middle_x + slant * rise + step_x * (column - (width - 1) / 2)
                x = min(max(x, 0.0), width + 1.0)
                left = int(x)
                upper = ink[top, left] + (x - left) * (ink[top, left + 1] - ink[top, left])
                lower = ink[top + 1, left] + (x - left) * (
                    ink[top + 1, left + 1] - ink[top + 1, left]
                )
                image[row, column] = background + upper + (y - top) * (lower - upper)


@kernel
def _pose(ink: np.ndarray) -> tuple[float, float, float, float, float]:
    """The ink's centre, its slant, and its standard deviations once upright."""
    mass = y = x = yy = xy = xx = 0.0
    for row in range(ink.shape[0]):
        for column in range(ink.shape[1]):
            value = ink[row, column]
            mass, y, x = mass + value, y + value * row, x + value * column
            yy, xy, xx = yy + value * row**2, xy + value * row * column, xx + value * column**2
    y, x = y / mass, x / mass
    # A pixel's own extent adds 1/12, which keeps a single line of ink from having no spread.
    yy, xy, xx = yy / mass - y * y + 1 / 12, xy / mass - x * y, xx / mass - x * x + 1 / 12
    return y, x, xy / yy, np.sqrt(yy), np.sqrt(xx - xy * xy / yy)


@kernel
def _extremes(values: np.ndarray) -> tuple[float, float]:
    least = greatest = values[0]
    for value in values:
        least = value if value < least else least
        greatest = value if value > greatest else greatest
    return least, greatest
