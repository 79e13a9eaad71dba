"""The papers' public data sets: from the folder that DISTSPARSE_DATA names, or downloaded."""

import io
import os
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pooch
from PIL import Image

from distsparse.errors import InputError

Labelled = tuple[np.ndarray, np.ndarray]

_LEUKEMIA_ON_OPENML = 1104


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str
    read: Callable[[Path], Labelled]

    def __call__(self) -> Labelled:
        path = pooch.retrieve(self.url, f"sha256:{self.sha256}", path=cache_folder())
        return self.read(Path(path))


def cache_folder() -> Path:
    return pooch.os_cache("distsparse")


def load(name: str) -> Labelled:
    """A data set's samples and labels. MNIST's test images follow its training images."""
    file = "banknote.csv" if name == "banknote" else f"{name}.npz"
    folder = os.environ.get("DISTSPARSE_DATA")
    if folder and (path := Path(folder, file)).is_file():
        return _read_table(path) if name == "banknote" else _read_arrays(path)
    try:
        return DOWNLOADS[name]()
    except (OSError, ValueError) as error:  # A wrong checksum is a ValueError.
        if isinstance(error, InputError):
            raise
        raise OSError(
            f"Could not download {name}: {error}\n"
            f"Try again, or put {file} in a folder and name that folder in DISTSPARSE_DATA."
        ) from error


def _read_arrays(path: Path) -> Labelled:
    with np.load(path) as arrays:
        if "x_train" in arrays:
            samples, labels = ([arrays[f"{a}_train"], arrays[f"{a}_test"]] for a in "xy")
            return np.concatenate(samples), np.concatenate(labels)
        for names in (("images", "labels"), ("X", "y")):
            if set(names) <= set(arrays):
                return arrays[names[0]], arrays[names[1]]
    raise InputError(f"{path} must hold the arrays X and y, or images and labels.")


def _read_table(file: Path | io.BytesIO) -> Labelled:
    table = np.loadtxt(file, delimiter=",")
    return table[:, :-1], table[:, -1].astype(int)


def _read_zipped_table(path: Path) -> Labelled:
    with zipfile.ZipFile(path) as archive:
        return _read_table(io.BytesIO(archive.read(archive.namelist()[0])))


def _read_faces(path: Path) -> Labelled:
    """A folder of PGM images for each subject. Yale B's unlit and damaged ones are left out."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if re.search(r"(?<!_Ambient)\.pgm$", name)]
        names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(6), name))
        images = [np.asarray(Image.open(io.BytesIO(archive.read(name)))) for name in names]
    subjects = [name.rpartition("/")[0] for name in names]
    number = {subject: index for index, subject in enumerate(dict.fromkeys(subjects))}
    return np.stack(images), np.array([number[subject] for subject in subjects])


def _read_lung(path: Path) -> Labelled:
    try:
        import rdata
    except ImportError:
        raise InputError("Reading the lung cancer data needs rdata: pip install rdata.") from None
    study = rdata.read_rda(path)["gordon"]
    return np.asarray(study["x"], float), _numbered(study["y"])


def _download_leukemia() -> Labelled:
    from sklearn.datasets import fetch_openml

    # It checks the file against the checksum that OpenML publishes.
    samples, labels = fetch_openml(
        data_id=_LEUKEMIA_ON_OPENML, data_home=cache_folder(), return_X_y=True
    )
    return np.asarray(samples, float), _numbered(labels)


def _numbered(labels: object) -> np.ndarray:
    return np.unique(np.asarray(labels, str), return_inverse=True)[1]


DOWNLOADS: dict[str, Callable[[], Labelled]] = {
    "mnist": Download(
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz",
        "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1",
        _read_arrays,
    ),
    "banknote": Download(
        "https://archive.ics.uci.edu/static/public/267/banknote+authentication.zip",
        "1e2acd9a2085fadf3d8145c12d3d22af853320d52294a6590c2eaf75fdc05227",
        _read_zipped_table,
    ),
    "orl": Download(
        "https://www.cl.cam.ac.uk/research/dtg/attarchive/pub/data/att_faces.zip",
        "509d763bd2276aa054d260d7f1000e8be212738134f2f83d8ff13bc2adf1c8ec",
        _read_faces,
    ),
    "yaleb": Download(
        "https://web.archive.org/web/20220127084451id_/"
        "http://vision.ucsd.edu/extyaleb/CroppedYaleBZip/CroppedYale.zip",
        "8bbabf3836d077d60626c9ee3c54c2d2851a8d2c15c8b7e13b9bc162e86ea573",
        _read_faces,
    ),
    "leukemia": _download_leukemia,
    "lung": Download(
        "https://raw.githubusercontent.com/ramhiser/datamicroarray/master/data/gordon.RData",
        "09173f9c7b7d30bbbeca08b945755a03ad7601f4560bb185d47e3e441fc096f3",
        _read_lung,
    ),
}
