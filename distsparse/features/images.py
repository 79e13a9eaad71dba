"""Preparing single images: histogram equalisation and deskewing."""

import numpy as np

from distsparse.compiled import kernel

_LEVELS = 1024


def equalize(images: np.ndarray) -> np.ndarray:
    """Replace each value of each image by the share of that image's values below it."""
    rows = np.array(images, dtype=np.float64, order="C").reshape(len(images), -1)
    _equalize(rows)
    return rows.reshape(images.shape)


def deskew(images: np.ndarray) -> np.ndarray:
    """Centre each `(height, width)` image on its ink, and shear it so that the ink is upright.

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
        gain = _LEVELS / (greatest - least) if greatest > least else 0.0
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
        if greatest == least:
            continue
        background = least if 2 * values.sum() <= (least + greatest) * len(values) else greatest
        mass = by_row = by_column = by_row_row = by_row_column = 0.0
        for row in range(height):
            line = line_by_column = 0.0
            for column in range(width):
                value = ink[row + 1, column + 1] = image[row, column] - background
                line += value
                line_by_column += value * column
            mass, by_row, by_row_row = mass + line, by_row + line * row, by_row_row + line * row**2
            by_column, by_row_column = (
                by_column + line_by_column,
                by_row_column + line_by_column * row,
            )
        middle_row, middle_column = by_row / mass, by_column / mass
        spread = by_row_row / mass - middle_row**2
        slant = (by_row_column / mass - middle_row * middle_column) / spread if spread > 1e-6 else 0

        for row in range(height):
            rise = row - (height - 1) / 2
            y = min(max(middle_row + rise + 1, 0.0), height + 1.0)
            start = middle_column + slant * rise - (width - 1) / 2 + 1
            top, down, first = int(y), y % 1, int(np.floor(start))
            across = start - first
            for column in range(width):
                value, left = background, first + column
                if 0 <= left <= width:
                    upper = ink[top, left] * (1 - across) + ink[top, left + 1] * across
                    lower = ink[top + 1, left] * (1 - across) + ink[top + 1, left + 1] * across
                    value += upper * (1 - down) + lower * down
                image[row, column] = value


@kernel
def _extremes(values: np.ndarray) -> tuple[float, float]:
    least = greatest = values[0]
    for value in values:
        least = value if value < least else least
        greatest = value if value > greatest else greatest
    return least, greatest
