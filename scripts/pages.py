"""Runs the code on a page of the manual, as a reader would, and keeps the pictures that it draws.

    python scripts/pages.py docs/guides/tables.md ...

A page's blocks run in order, in one empty folder. Its `python` blocks share their names. In a
guide, each line of an `sh` block is a distsparse command, and runs too. A block that follows a
comment such as `<!-- not run: it needs a cluster -->` is passed over. If the code saves NAME.png
and the page shows images/NAME.png, this script puts a small copy there. The tests run every page.
"""

import contextlib
import os
import re
import shlex
import sys
import tempfile
from pathlib import Path

from PIL import Image

from distsparse.cli.app import main

_BLOCK = re.compile(r"^(<!-- not run[^\n]*\n+)?```(\w*)\n(.*?)^```", re.S | re.M)
_PICTURE_BOUNDS = (1100, 1100)
_PICTURE_COLOURS = 128


def is_guide(page: Path) -> bool:
    return page.parent.name == "guides"


def runnable_blocks(page: Path) -> list[tuple[str, str]]:
    """The language and the code of each block that runs."""
    languages = {"python", "sh"} if is_guide(page) else {"python"}
    blocks = _BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(kind, code) for skipped, kind, code in blocks if kind in languages and not skipped]


def pictures(page: Path) -> list[Path]:
    """The pictures that a page shows."""
    targets = re.findall(r"!\[[^\]]*\]\(([^)]+\.png)\)", page.read_text(encoding="utf-8"))
    return [(page.parent / target).resolve() for target in targets]


def run(page: Path, folder: Path) -> None:
    names = {"__name__": "__main__"}
    blocks = runnable_blocks(page)
    with contextlib.chdir(folder):
        for language, code in blocks:
            if language == "python":
                exec(compile(code, str(page), "exec"), names)
            else:
                _run_commands(code)


def _run_commands(code: str) -> None:
    for line in code.replace("\\\n", " ").splitlines():
        if words := shlex.split(line, comments=True):
            print("$", line, flush=True)
            if words[0] != "distsparse" or main(words[1:]) != 0:
                raise RuntimeError(f"This is no distsparse command, or it failed: {line}")


def _keep_small_copy(drawn: Path, target: Path) -> None:
    with Image.open(drawn) as image:
        image.thumbnail(_PICTURE_BOUNDS)
        palette = image.convert("RGB").quantize(_PICTURE_COLOURS, Image.Quantize.FASTOCTREE)
    palette.save(target, optimize=True)
    print(f"Wrote {target} ({target.stat().st_size / 1000:.0f} kB)")


if __name__ == "__main__":
    os.environ["DISTSPARSE_ENCODER"] = "none"  # As in the tests, whether or not the extra is there.
    for page in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            run(page, Path(folder))
            for picture in pictures(page):
                if (drawn := Path(folder, picture.name)).exists():
                    _keep_small_copy(drawn, picture)
