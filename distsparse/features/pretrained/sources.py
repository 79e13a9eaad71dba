"""Finding a pretrained model's files, on the hub or in a folder.

A model is *pinned* as `source@revision`. The source is a name on the hub or an absolute path, and
the revision is the hub's commit or a digest of the folder. Every process then loads the same files.
"""

import hashlib
import logging
import os
import re
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from distsparse.errors import InputError

logger = logging.getLogger(__name__)

INSTALL = "pip install 'distsparse[encoders]'"

# Weights, settings and vocabularies. Pickles and code are never fetched.
_FILES = ("model*.safetensors", "*.json", "*.txt", "*.model")
_REVISION = re.compile(r"(.+)@([0-9a-f]{40})")


def is_installed() -> bool:
    return all(map(find_spec, ("torch", "transformers")))


def pinned(model: str | os.PathLike[str]) -> str:
    """`model` with its revision. A model of the hub is downloaded, unless its cache has one."""
    model = os.fspath(model)
    if _REVISION.fullmatch(model):
        return model
    if (folder := Path(model).expanduser()).is_dir():
        return f"{folder.resolve()}@{_digest(folder)}"
    if folder.is_absolute() or model.startswith("."):
        raise unavailable(model, "there is no such folder")
    return f"{model}@{_snapshot(model, None).name}"


def with_pinned_encoder(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """`settings` in which a named encoder means the same at any time and in any process."""
    encoder = settings.get("encoder")
    is_named = isinstance(encoder, str | os.PathLike) and encoder != "auto"
    return {**settings, "encoder": pinned(settings["encoder"])} if is_named else settings


def folder_of(model: str) -> Path:
    """Where this machine has the files of a pinned `model`."""
    source, _, revision = model.rpartition("@")
    _require_extra(source)
    if not (folder := Path(source)).is_absolute():
        return _snapshot(source, revision)
    if not folder.is_dir():
        raise unavailable(source, "there is no such folder")
    if _digest(folder) != revision:
        raise unavailable(source, "its files have changed since it was first used")
    return folder


def unavailable(model: str, reason: object) -> InputError:
    cause = str(reason).strip().partition("\n")[0].rstrip(".")
    return InputError(
        f"The encoder {model} cannot be used: {cause}. Name another model or a folder with "
        "`encoder`, or do without one, with `encoder=None`."
    )


def _require_extra(model: str) -> None:
    if not is_installed():
        raise unavailable(model, f"it needs an extra, which {INSTALL} adds")


def _snapshot(name: str, revision: str | None) -> Path:
    """The hub's cache is asked first, so that no later job needs the network."""
    _require_extra(name)
    from huggingface_hub import constants, snapshot_download

    # Behind a mirror this is often set to decades, which overflows the client's wait for a socket.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)

    def fetch(is_offline: bool) -> Path:
        folder = snapshot_download(
            name,
            revision=revision,
            allow_patterns=[*_FILES],
            ignore_patterns=["onnx/*", "openvino/*"],
            local_files_only=is_offline,
        )
        _refuse_without_weights(Path(folder), name)
        return Path(folder)

    try:
        return fetch(is_offline=True)
    except OSError, ValueError:
        logger.warning("Downloading the encoder %s from Hugging Face, for this first use.", name)
    try:
        return fetch(is_offline=False)
    except InputError:
        raise
    except Exception as error:  # The hub's client passes on those of its HTTP library.
        raise unavailable(name, error) from error


def _refuse_without_weights(folder: Path, model: str) -> None:
    if not ((folder / "config.json").is_file() and any(folder.glob(_FILES[0]))):
        raise unavailable(model, "it needs a config.json and weights in model.safetensors")


def _digest(folder: Path) -> str:
    _refuse_without_weights(folder, str(folder))
    digest = hashlib.sha256()
    patterns = (*_FILES, "1_Pooling/config.json")
    for path in sorted({path for pattern in patterns for path in folder.glob(pattern)}):
        with path.open("rb") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]
