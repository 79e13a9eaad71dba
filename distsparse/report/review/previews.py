"""What a person needs to see of a sample to label it: a photo, a text, a signal or a row."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from distsparse.features.shapes import is_image
from distsparse.io.datasets import Layout
from distsparse.kernels.threads import spans
from distsparse.report.pictures import thumbnail, traces
from distsparse.report.style import short
from distsparse.samples.blocks import dense
from distsparse.samples.cells import TEXT, Date, Prose
from distsparse.samples.types import Block

_ROWS_AT_ONCE = 32
_MOST_FIELDS = 40  # A longer row of numbers is drawn as a line.
_MOST_PEAKS = 14
_MOST_CHANNELS = 8
_SHARP_SIDE = 64  # JPEG's blocks would show when an image this small is enlarged.


@dataclass(frozen=True)
class Preview:
    """A sample as a page shows it. Most have one of these."""

    picture: bytes = b""
    picture_format: str = ""
    lines: Sequence[str] = ()  # The points of each channel, in a square of side 1,000.
    extent: str = ""  # The range of those lines, each preview having a scale of its own.
    text: str = ""
    fields: Sequence[tuple[str, str]] = ()
    peaks: Sequence[tuple[str, str]] = ()  # The largest of many values that are mostly zero.


@dataclass(frozen=True)
class Detail:
    """How much of a sample is shown."""

    pixels: int
    characters: int
    points: int


FULL, BRIEF = Detail(448, 5000, 600), Detail(160, 240, 200)


@dataclass(frozen=True)
class Viewer:
    """Makes previews of the samples that `read` gives by row."""

    read: Callable[[np.ndarray], Block]
    layout: Layout

    def previews(self, rows: Sequence[int] | np.ndarray, detail: Detail) -> dict[int, Preview]:
        chosen = np.unique(rows).astype(int)
        return dict(zip(chosen.tolist(), self._previews(chosen, detail), strict=True))

    def _previews(self, rows: np.ndarray, detail: Detail) -> Iterator[Preview]:
        for part in spans(len(rows), _ROWS_AT_ONCE):
            block = self.read(rows[part])
            is_sparse = not isinstance(block, np.ndarray)
            for values in dense(block) if is_sparse else block:
                yield self._preview(values, is_sparse, detail)

    def _preview(self, values: np.ndarray, is_sparse: bool, detail: Detail) -> Preview:
        if values.dtype == object:
            return self._row(values, detail)
        if self.layout.kind != "signals" and is_image(values.shape):
            return _picture(values, detail.pixels)
        if self.layout.kind != "signals" and values.size <= _MOST_FIELDS:
            return self._row(values.ravel(), detail)
        if is_sparse or self.layout.kind == "counts":
            largest = np.argsort(-np.abs(values), kind="stable")[:_MOST_PEAKS]
            return Preview(peaks=self._named(values, largest[values[largest] != 0]))
        heights = 1000 * (1 - traces(values, detail.points).T[:_MOST_CHANNELS])
        places = np.linspace(0, 1000, heights.shape[1])
        point = "{:.0f},{:.0f}".format
        lines = [" ".join(map(point, places, channel, strict=True)) for channel in heights]
        least, greatest = (extreme.reduce(values, None) for extreme in (np.fmin, np.fmax))
        return Preview(lines=lines, extent=f"{least:.3g} to {greatest:.3g}")

    def _row(self, cells: np.ndarray, detail: Detail) -> Preview:
        text = "\n".join(cell for cell in cells if isinstance(cell, Prose))
        text = text if len(text) <= detail.characters else f"{text[: detail.characters - 1]}…"
        kinds = self.layout.column_kinds or [""] * len(cells)
        others = [column for column, kind in enumerate(kinds) if kind != TEXT]
        return Preview(text=text, fields=self._named(cells, others[:_MOST_FIELDS]))

    def _named(self, values: np.ndarray, columns: Iterable[int]) -> list[tuple[str, str]]:
        names = self.layout.feature_names
        return [(names[c] if names else f"feature {c}", _spelt(values[c])) for c in columns]


def _picture(image: np.ndarray, longest_side: int) -> Preview:
    is_photo = image.dtype == np.uint8 and image.ndim == 3 and image.shape[2] >= 3
    pixels = np.rint(255 * thumbnail(image, longest_side, 255 if is_photo else None))
    content, name = io.BytesIO(), "png" if max(pixels.shape[:2]) <= _SHARP_SIDE else "jpeg"
    Image.fromarray(pixels.astype(np.uint8)).save(content, name, quality=85)
    return Preview(content.getvalue(), name)


def _spelt(cell: Any) -> str:
    if cell is None or isinstance(cell, str):
        return short(cell or "–", 60)
    if isinstance(cell, Date):
        return str(cell).removesuffix("T00:00:00").replace("T", " ")
    return f"{float(cell):.0f}" if 1e4 <= abs(float(cell)) < 1e15 else f"{float(cell):.5g}"
