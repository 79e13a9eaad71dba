"""Queries beside the training images that explain them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from distsparse.errors import InputError
from distsparse.features.shapes import is_image
from distsparse.io.labels import as_text
from distsparse.io.samples import read_rows
from distsparse.io.shaping import resize_arrays
from distsparse.report.inputs import Inputs
from distsparse.report.style import INK, RED, WIDTH, short, styled
from distsparse.report.tallies import CubeLike, Tally, as_cube, as_tally, read_samples

_THUMBNAIL = 80  # Pixels along the longer side, which keeps a page of colour images small.
_EACH_KIND = 3
_NEGLIGIBLE = 0.005  # Of the largest coefficient.
# In inches.
_TEXT_WIDTH, _PICTURE, _CAPTION = 2.0, 0.86, 0.42


def telling_rows(tally: Tally) -> list[int]:
    """The least certain queries, the surest mistakes, and the surest answers of some classes."""
    surest = tally.most_certain.drop_duplicates("label")
    kinds = (tally.least_certain, tally.surest_mistakes, surest)
    return list(dict.fromkeys(row for kind in kinds for row in kind.index[:_EACH_KIND]))


def plot_explanations(cube: CubeLike, rows: Sequence[int] | None = None) -> Figure:
    """Query images, each beside its five strongest training images and any occlusion found.

    Parameters
    ----------
    cube : path, URL or xarray.Dataset
        A classification of images. The job's inputs must still be as it read them.
    rows : sequence of int, optional
        Positions among the queries. By default they are the least certain queries, the surest
        mistakes and some of the surest answers.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from distsparse import classify, plot_explanations
    >>> digits = load_digits()
    >>> np.savez("train.npz", X=digits.images[:50], y=digits.target[:50])
    >>> np.save("queries.npy", digits.images[50:55])
    >>> cube = classify("train.npz", "queries.npy", "answers.zarr")
    >>> plot_explanations(cube, rows=[0, 1]).savefig("why.png")
    """
    cube = as_cube(cube, "classification")
    return draw_explanations(Inputs(cube), telling_rows(as_tally(cube)) if rows is None else rows)


@styled
def draw_explanations(inputs: Inputs, rows: Sequence[int]) -> Figure:
    cube, training, chosen = inputs.cube, inputs.training, np.asarray(rows, int)
    if not is_image(training.layout.shape) or not len(chosen):
        raise InputError("There are no images to show.")
    queries = read_rows(inputs.queries, chosen)
    errors = inputs.error_images(queries)
    sources = cube["atom_sample"][chosen].to_numpy()
    coefficients = cube["coefficient"][chosen].to_numpy()
    matters = np.abs(coefficients) > _NEGLIGIBLE * np.abs(coefficients[:, :1])
    shifts = cube["atom_shift"][chosen].to_numpy() if "atom_shift" in cube else None
    used, positions = np.unique(sources.clip(0), return_inverse=True)
    images, labels = training.samples(used), training.labels(used)
    answers = read_samples(cube, chosen)
    ids = cube["sample"][chosen].to_numpy().tolist()

    n_first = 1 + (errors is not None)
    pitch = (WIDTH - _TEXT_WIDTH - 0.2) / (n_first + sources.shape[1])
    page = _Page(len(chosen), training.layout.shape)
    lefts = _TEXT_WIDTH + pitch * np.arange(n_first + sources.shape[1])
    lefts[n_first:] += 0.2
    for left, title in zip(lefts, ["Query", "Error image"][:n_first], strict=False):
        page.heading(left, title)
    page.heading(lefts[n_first], "The training images with the largest coefficients")
    for line, answer in enumerate(answers.itertuples()):
        page.describe(line, as_text(ids[line]), answer)
        page.picture(line, lefts[0], queries[line])
        if errors is not None:
            page.picture(line, lefts[1], np.abs(errors[line]), white=np.ptp(queries[line]))
        for rank in np.flatnonzero((sources[line] >= 0) & matters[line]):
            position, left = positions.reshape(sources.shape)[line, rank], lefts[n_first + rank]
            page.picture(line, left, images[position])
            note = f"{coefficients[line, rank]:+.2f}"
            if shifts is not None and shifts[line, rank].any():
                note += f" at {','.join(map(str, shifts[line, rank]))}"
            colour = INK if labels[position] == answer.label else RED
            page.caption(line, left, f"{short(labels[position], 13)}\n{note}", colour)
    return page.figure


class _Page:
    """One set of axes measured in inches, which draws far faster than axes for every picture."""

    def __init__(self, n_lines: int, shape: Sequence[int]) -> None:
        self.height, self.width = (_PICTURE * side / max(shape[:2]) for side in shape[:2])
        self.pitch = max(self.height + _CAPTION, 0.9)
        bottom = n_lines * self.pitch
        self.figure = Figure((WIDTH, bottom + 0.3))
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(bottom, -0.3))
        self.axes.set_axis_off()

    def heading(self, left: float, text: str) -> None:
        self.axes.text(left, -0.1, text, size=9, weight="bold")

    def describe(self, line: int, sample: str, answer: Any) -> None:
        # The end of a path says more than its beginning.
        facts = [short(sample[::-1])[::-1], f"answer: {short(answer.label or 'none', 17)}"]
        facts += [f"truth: {short(answer.true_label, 18)}"] * bool(answer.true_label)
        facts += [f"confidence: {answer.confidence:.2f}"]
        colour = RED if answer.true_label not in ("", answer.label) else INK
        text = "\n".join(facts)
        self.axes.text(
            0.05, line * self.pitch, text, va="top", size=9, color=colour, linespacing=1.4
        )

    def caption(self, line: int, left: float, text: str, colour: str) -> None:
        top = line * self.pitch + self.height + 0.04
        self.axes.text(left, top, text, va="top", size=8, color=colour)

    def picture(
        self, line: int, left: float, image: np.ndarray, white: float | None = None
    ) -> None:
        pixels = np.nan_to_num(np.atleast_3d(image).astype(np.float32))
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1]
        if (factor := _THUMBNAIL / max(pixels.shape[:2])) < 1:
            size = [max(1, round(side * factor)) for side in pixels.shape[:2]]
            pixels = resize_arrays(size, pixels[None])[0]
        black, span = (pixels.min(), np.ptp(pixels)) if white is None else (0, white)
        colours = np.broadcast_to(
            ((pixels - black) / (span or 1)).clip(0, 1), (*pixels.shape[:2], 3)
        )
        top = line * self.pitch
        extent = (left, left + self.width, top + self.height, top)
        self.axes.imshow(colours, extent=extent, aspect="auto", interpolation="none")
