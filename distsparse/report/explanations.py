"""Queries beside the training images or signals that explain them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from distsparse.errors import InputError
from distsparse.features.shapes import is_image
from distsparse.io.labels import as_text
from distsparse.io.samples import read_rows
from distsparse.report.inputs import Inputs
from distsparse.report.pictures import thumbnail
from distsparse.report.signals import Explained, Source, draw_signals
from distsparse.report.style import INK, RED, WIDTH, short, styled
from distsparse.report.tallies import CubeLike, Tally, as_cube, as_tally, read_samples
from distsparse.samples.blocks import dense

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

    A query signal is drawn over its five strongest training signals, each under its shift.

    Parameters
    ----------
    cube : path, URL or xarray.Dataset
        A classification of images or signals. The job's inputs must still be as it read them.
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
    layout, chosen = inputs.training.layout, np.asarray(rows, int)
    are_signals = layout.kind == "signals"
    if not (are_signals or is_image(layout.shape)) or not len(chosen):
        raise InputError("There are no images or signals to show.")
    queries = read_rows(inputs.queries, chosen)
    lines = list(_explained(inputs, chosen, dense(queries)))
    if are_signals:
        return draw_signals(lines, inputs.cube.attrs.get("choices", {}))
    return _draw_images(lines, inputs.error_images(queries), inputs.cube["atom_sample"].shape[1])


def _explained(inputs: Inputs, rows: np.ndarray, queries: np.ndarray) -> Iterator[Explained]:
    cube, training = inputs.cube, inputs.training
    sources, coefficients = (cube[name][rows].to_numpy() for name in ("atom_sample", "coefficient"))
    matters = (sources >= 0) & (abs(coefficients) > _NEGLIGIBLE * abs(coefficients[:, :1]))
    has_shifts = "atom_shift" in cube
    shifts = cube["atom_shift"][rows].to_numpy() if has_shifts else np.zeros((*sources.shape, 0))
    used = np.unique(sources.clip(0))
    samples, labels = dense(training.samples(used)), training.labels(used)
    ids = cube["sample"][rows].to_numpy().tolist()
    for line, answer in enumerate(read_samples(cube, rows).itertuples()):
        kept = matters[line]
        found = [
            Source(samples[place], labels[place], coefficient, tuple(shift))
            for place, coefficient, shift in zip(
                np.searchsorted(used, sources[line, kept]),
                coefficients[line, kept],
                shifts[line, kept].tolist(),
                strict=True,
            )
        ]
        yield Explained(queries[line], answer.label, *_facts(as_text(ids[line]), answer), found)


def _facts(sample: str, answer: Any) -> tuple[str, str]:
    """Some lines on an answer, and their colour."""
    # The end of a path says more than its beginning.
    facts = [short(sample[::-1])[::-1], f"answer: {short(answer.label or 'none', 17)}"]
    facts += [f"truth: {short(answer.true_label, 18)}"] * bool(answer.true_label)
    facts += [f"confidence: {answer.confidence:.2f}"]
    return "\n".join(facts), RED if answer.true_label not in ("", answer.label) else INK


def _draw_images(lines: Sequence[Explained], errors: np.ndarray | None, n_sources: int) -> Figure:
    n_first = 1 + (errors is not None)
    pitch = (WIDTH - _TEXT_WIDTH - 0.2) / (n_first + n_sources)
    page = _Page(len(lines), lines[0].query.shape)
    lefts = _TEXT_WIDTH + pitch * np.arange(n_first + n_sources)
    lefts[n_first:] += 0.2
    for left, title in zip(lefts, ["Query", "Error image"][:n_first], strict=False):
        page.heading(left, title)
    page.heading(lefts[n_first], "The training images with the largest coefficients")
    for line, (query, answer, facts, colour, sources) in enumerate(lines):
        page.describe(line, facts, colour)
        page.picture(line, lefts[0], query)
        if errors is not None:
            page.picture(line, lefts[1], np.abs(errors[line]), white=np.ptp(query))
        for left, (image, label, coefficient, shift) in zip(lefts[n_first:], sources, strict=False):
            page.picture(line, left, image)
            note = f"{coefficient:+.2f}" + f" at {','.join(map(str, shift))}" * any(shift)
            page.caption(line, left, f"{short(label, 13)}\n{note}", INK if label == answer else RED)
    return page.figure


def _white_of(image: np.ndarray) -> float | None:
    """A photo keeps its colours. Any other image is drawn over its own range."""
    if image.ndim < 3 or image.shape[2] < 3 or not image.min() >= 0:
        return None
    return 255 if image.dtype == np.uint8 else 1 if image.max() <= 1 else None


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

    def describe(self, line: int, facts: str, colour: str) -> None:
        top = line * self.pitch
        self.axes.text(0.05, top, facts, va="top", size=9, color=colour, linespacing=1.4)

    def caption(self, line: int, left: float, text: str, colour: str) -> None:
        top = line * self.pitch + self.height + 0.04
        self.axes.text(left, top, text, va="top", size=8, color=colour)

    def picture(
        self, line: int, left: float, image: np.ndarray, white: float | None = None
    ) -> None:
        colours = thumbnail(image, _THUMBNAIL, _white_of(image) if white is None else white)
        top = line * self.pitch
        extent = (left, left + self.width, top + self.height, top)
        self.axes.imshow(colours, extent=extent, aspect="auto", interpolation="none")
