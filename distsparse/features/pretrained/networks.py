"""Running a pretrained model on texts or photos. Importing this loads torch."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numba.core.codegen import get_host_cpu_features
from PIL import Image

from distsparse.features.pretrained.sources import folder_of, unavailable
from distsparse.kernels.threads import spans

_OWN_FILES_ONLY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
# Tokens or patches in a batch. A processor is quickest while a layer's values stay in its cache.
_BATCH_TOKENS = {"cpu": 1024, "accelerator": 16384}
_LONGEST_TEXT, _CHARACTERS_PER_TOKEN = 512, 32
_USUAL_SIDE, _USUAL_PATCH = 224, 16
# Such a processor multiplies 16-bit floats over twice as fast. Others would only emulate them.
HAS_BFLOAT16 = "+avx512bf16" in get_host_cpu_features()


class Network:
    """A pinned `model` in memory, on a GPU if there is one. Threads may share it."""

    main_input: str
    takes: str

    def __init__(self, model: str) -> None:
        self._folder, self._turn = folder_of(model), threading.Lock()
        self._device = torch.accelerator.current_accelerator(True) or torch.device("cpu")
        self._batch_tokens = _BATCH_TOKENS["cpu" if self._device.type == "cpu" else "accelerator"]
        try:
            with _quietly():
                self._load()
        except Exception as error:  # Each file's parser has errors of its own.
            raise unavailable(model.rpartition("@")[0], error) from error

    def _load(self) -> None:
        module, report = transformers.AutoModel.from_pretrained(
            self._folder,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
            **_OWN_FILES_ONLY,
        )
        # The library makes up the weights that it does not find. No pooler is ever used.
        if missing := sorted(name for name in report["missing_keys"] if "pooler" not in name):
            raise ValueError(f"it lacks weights, such as {missing[0]}")
        if module.main_input_name != self.main_input or module.config.is_encoder_decoder:
            raise ValueError(f"it is no encoder of {self.takes}")
        self._module = module.to(self._device).eval()

    def _settings(self, name: str) -> dict[str, Any]:
        path = Path(self._folder, name)
        return json.loads(path.read_bytes()) if path.is_file() else {}

    def _states(self, **inputs: torch.Tensor) -> np.ndarray:
        """The last layer's output. Threads take turns where torch itself uses several cores."""
        is_serial = self._device.type == "cpu" and torch.get_num_threads() == 1
        with nullcontext() if is_serial else self._turn, torch.inference_mode():
            moved = {name: values.to(self._device) for name, values in inputs.items()}
            return self._module(**moved).last_hidden_state.float().cpu().numpy()


class TextNetwork(Network):
    main_input, takes = "input_ids", "text"

    def _load(self) -> None:
        super()._load()
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(
            self._folder, **_OWN_FILES_ONLY
        )
        self._tokenizing = threading.Lock()  # A tokenizer changes its own state in each call.
        longest = min(self._tokenizer.model_max_length, _LONGEST_TEXT)
        self._longest = self._settings("sentence_bert_config.json").get("max_seq_length") or longest
        self._pools_first = self._settings("1_Pooling/config.json").get("pooling_mode_cls_token")

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """A vector of unit length for each text, or zeros for an empty one."""
        vectors = np.zeros((len(texts), self._module.config.hidden_size), np.float32)
        if not any(texts):
            return vectors
        beginnings = [text[: _CHARACTERS_PER_TOKEN * self._longest] for text in texts]
        with self._tokenizing:
            ids = self._tokenizer(beginnings, truncation=True, max_length=self._longest).input_ids
        lengths = np.array([len(each) * bool(text) for each, text in zip(ids, texts, strict=True)])
        # Texts of one length share a batch, so no time goes into padding.
        for length in np.unique(lengths[lengths > 0]):
            rows = np.flatnonzero(lengths == length)
            for part in spans(len(rows), max(1, self._batch_tokens // length)):
                states = self._states(input_ids=torch.tensor([ids[row] for row in rows[part]]))
                pooled = states[:, 0] if self._pools_first else states.mean(axis=1)
                vectors[rows[part]] = pooled / np.linalg.norm(pooled, axis=1, keepdims=True)
        return vectors


class PhotoNetwork(Network):
    main_input, takes = "pixel_values", "photos"

    def _load(self) -> None:
        super()._load()
        settings = self._settings("preprocessor_config.json")
        if not {"image_mean", "image_std"} <= settings.keys():
            raise ValueError("it has no preprocessor_config.json with image_mean and image_std")
        self._mean, self._spread = (
            255 * np.array(settings[name], np.float32) for name in ("image_mean", "image_std")
        )
        size = settings.get("crop_size") or settings.get("size") or _USUAL_SIDE
        self._side = min(size.values()) if isinstance(size, dict) else size
        self._has_class_token = any("cls_token" in name for name in self._module.state_dict())

    def encode(self, photos: np.ndarray) -> np.ndarray:
        """A vector for each of one or more (height, width, 3) photos of 8 bits."""
        # Small photos get the model's own size too. Half of it doubles the error on small JPEGs.
        side, vectors = self._side, []
        for part in spans(len(photos), max(1, self._batch_tokens * _USUAL_PATCH**2 // side**2)):
            squares = np.stack([_square(photo, side) for photo in photos[part]])
            pixels = torch.from_numpy((squares - self._mean) / self._spread).permute(0, 3, 1, 2)
            with torch.autocast("cpu", torch.bfloat16, enabled=HAS_BFLOAT16):
                vectors.append(self._pooled(self._states(pixel_values=pixels)))
        return np.concatenate(vectors)

    def _pooled(self, states: np.ndarray) -> np.ndarray:
        if states.ndim == 4:  # A convolutional network's maps.
            return states.mean(axis=(2, 3))
        return states[:, 0].copy() if self._has_class_token else states.mean(axis=1)


def _square(photo: np.ndarray, side: int) -> np.ndarray:
    return np.asarray(Image.fromarray(photo).resize((side, side), Image.Resampling.BICUBIC))


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the library's progress bar, and its report on the weights that go unused."""
    log = transformers.utils.logging
    level, shows_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(level)
        if shows_bars:
            log.enable_progress_bar()
