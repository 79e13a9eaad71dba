"""The look that every plot shares."""

import functools
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure

BLUE, RED, GREY, INK = "#2f6db5", "#d1495b", "#9aa3ad", "#1f2933"
WIDTH = 9.0  # Inches, which a page shows at about its own width.

_SETTINGS: Any = {
    "text.parse_math": False,  # A label such as $5-$10 is text.
    "text.usetex": False,
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e7eb",
    "legend.frameon": False,
}


def styled[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Run a function that draws under our settings, and leave the caller's as they were."""

    @functools.wraps(function)
    def wrapper(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        with matplotlib.rc_context(_SETTINGS):
            return function(*arguments, **options)

    return wrapper


def new_figure(height: float, width: float = WIDTH) -> Figure:
    return Figure((width, height), layout="constrained")


def colours(count: int) -> list[Any]:
    """Colours for `count` groups. The first ten are strong, and they repeat after twenty."""
    pairs = [matplotlib.colormaps["tab20"](index) for index in range(20)]
    palette = pairs[::2] + pairs[1::2]
    return [palette[index % len(palette)] for index in range(count)]


def short(text: object, length: int = 24) -> str:
    """Users' text on one line, without the control characters that would break an SVG file."""
    plain = "".join(character if character.isprintable() else " " for character in str(text))
    return plain if len(plain) <= length else f"{plain[: length - 1]}…"


def class_name(name: str, length: int = 24) -> str:
    """A class for a plot. A long name loses its middle, since many differ only at the end."""
    whole = short(name or "(no label)", len(name) + length)
    head = length // 2
    return whole if len(whole) <= length else f"{whole[:head]}…{whole[head + 1 - length :]}"
