"""Which of a folder's files hold its samples: images, or the parts of a table."""

import re
from collections.abc import Callable, Sequence
from typing import IO

from distsparse.errors import InputError
from distsparse.io.contents import Request
from distsparse.io.files import list_files, open_file, suffix_of
from distsparse.io.names import SPLIT, listed, split_named
from distsparse.stores import locations

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".pgm", ".ppm", ".pbm", ".pnm", ".tif", ".tiff"),
    *(".bmp", ".gif", ".webp"),
)
PART_SUFFIXES = {
    "Parquet": (".parquet", ".pq"),
    "JSON Lines": (".jsonl", ".ndjson", ".json"),
    "a text table": (".csv", ".tsv", ".txt", ".part", ""),
}
_IMAGE_START = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8|P[1-6]\s|II\*\0|MM\0\*|BM....\0\0|RIFF....WEBP", re.DOTALL
)
_NOTES = (".txt", ".xml", ".json", ".csv", ".md", ".html", ".db")
_SPLIT_BY_ROLE = {"train": "train", "queries": "test"}


def folder_format(folder: str) -> str:
    top = locations.list_names(folder)
    if is_zarr(top):
        return "zarr"
    if cell_ranger_files(folder, top):
        return "Cell Ranger"
    # A README or a stray picture does not decide: parts lie at the top or in key=value folders.
    may_have_parts = any("=" in name or suffix_of(name) in PART_SUFFIXES["Parquet"] for name in top)
    if not may_have_parts:
        # Listing all of a large folder of images is slow, and a glance settles most.
        child = next((name for name in top if "." not in name), None)
        glance = [*top, *(locations.list_names(f"{folder}/{child}") if child else ())]
        if any(suffix_of(name) in IMAGE_SUFFIXES for name in glance):
            return "images"
    names = list_files(folder)
    if _parts(names, "Parquet"):
        return "Parquet"
    if image_names(names, lambda name: open_file(f"{folder}/{name}")):
        return "images"
    found = (name for name in ("a text table", "JSON Lines") if _parts(names, name))
    return next(found, "images")


def is_zarr(names: Sequence[str]) -> bool:
    return not {"zarr.json", ".zgroup", ".zarray"}.isdisjoint(names)


def cell_ranger_files(folder: str, names: Sequence[str]) -> list[str]:
    """The matrix, barcodes and features among a folder's names, if it has all three."""
    endings = (r"matrix\.mtx", r"barcodes\.tsv", r"(features|genes)\.tsv")
    patterns = (re.compile(rf".*{ending}(\.gz)?") for ending in endings)
    found = [list(filter(pattern.fullmatch, names)) for pattern in patterns]
    if not all(found):
        return []
    if len({name.removesuffix(".gz") for name in found[0]}) > 1:
        raise InputError(
            f"{folder} has several Cell Ranger matrices: {listed(found[0])}. Give one."
        )
    return [f"{folder}/{matches[0]}" for matches in found]


def image_names(names: Sequence[str], open_member: Callable[[str], IO[bytes]]) -> list[str]:
    """The images by their extensions or, where most files have none of those, by their content."""
    named = [name for name in names if name.lower().endswith(IMAGE_SUFFIXES)]
    if 2 * len(named) > len(names):
        return named
    others = [name for name in names if not name.lower().endswith(IMAGE_SUFFIXES + _NOTES)]

    def is_image(name: str) -> bool:
        with open_member(name) as file:
            return bool(_IMAGE_START.match(file.read(12)))

    if len(others) <= len(named) or not is_image(others[len(others) // 2]):
        return named
    images = {*named, *filter(is_image, others)}
    return [name for name in names if name in images]


def table_parts(request: Request, format_name: str) -> list[str]:
    """The files of a table, in order: the one at the request's location, or a folder's parts."""
    files, path = locations.filesystem(request.location)
    if not files.isdir(path):
        return [request.location]
    names = _parts(list_files(request.location), format_name)
    splits = [(found := SPLIT.search(name)) and found[1].lower() for name in names]
    if len(set(splits)) > 1 and all(splits):
        chosen = choose_split(sorted(set(map(str, splits))), request)
        names = [name for name, split in zip(names, splits, strict=True) if split == chosen]
    elif len(set(splits)) > 1:
        raise InputError(
            f"{request.location} mixes training or test data with other files: {listed(names)}. "
            "Give one file, or a folder with the parts of one table."
        )
    return [f"{request.location}/{name}" for name in names]


def choose_split(splits: Sequence[str], request: Request) -> str:
    """The split that `features` names, or else the one that suits the input's role."""
    wanted = split_named(request.options.features) or _SPLIT_BY_ROLE.get(request.role)
    for split in splits:
        if split_named(split) == wanted:
            return split
    raise InputError(
        f"{request.location} holds the splits {listed(splits)}, which are not merged. Choose one "
        "with `features`."
    )


def _parts(names: Sequence[str], format_name: str) -> list[str]:
    """Spark and Hadoop keep marks and unfinished work under names that start with "_"."""
    aside = re.compile(r"(^|/)(_[^/=]*(/|$)|readme|licen[cs]e)", re.IGNORECASE)
    suffixes = PART_SUFFIXES[format_name]
    return [name for name in names if suffix_of(name) in suffixes and not aside.search(name)]
