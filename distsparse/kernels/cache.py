"""Keeping compiled kernels on disk, each under a digest of everything that shaped it.

Numba's own cache watches only the file that defines a function. It would go on running a callee's
old code after an upgrade, and would hand code without bounds checks to a process that asks for
them. Its index of a function is also rewritten without a lock, so two machines that share a folder
can leave one's code under the other's name. This is the only module that extends Numba's cache.
"""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from enum import EnumMeta
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import config
from numba.core.caching import FunctionCache, IndexDataCacheFile

_PACKAGE = __name__.partition(".")[0]
# The compiler's options are there, and the operators on vectors, which no kernel names.
_FOUNDATIONS = [str(Path(__file__).with_name(name)) for name in ("compiled.py", "simd.py")]


def keep_on_disk(dispatcher: Any) -> None:
    """Cache what `dispatcher` compiles. Raise RuntimeError if no folder can be written."""
    function = dispatcher.py_func
    store = FunctionCache(function)
    # The files are read now, since an upgrade may replace them while this process runs.
    for path in (inspect.getfile(function), *_FOUNDATIONS):
        _file_digest(path)
    store._cache_file = _Entries(function, store.cache_path)
    dispatcher._cache = store


class _Entries:
    """One kernel's compiled forms, each with an index of its own."""

    def __init__(self, function: FunctionType, folder: str) -> None:
        self._function, self._folder = function, folder

    def load(self, key: tuple[object, ...]) -> object:
        return self._file(key).load(key)

    def save(self, key: tuple[object, ...], compiled: object) -> None:
        self._file(key).save(key, compiled)

    @cached_property
    def _source(self) -> list[str]:
        # This waits for the first call, by which time every callee is defined.
        return [*map(_file_digest, _FOUNDATIONS), *_ingredients(self._function, set())]

    def _file(self, key: tuple[object, ...]) -> IndexDataCacheFile:
        """`key` has the types of the arguments, and the processor with its features."""
        settings = [vars(config)[name] for name in ("BOUNDSCHECK", "OPT")]
        digest = _digest(repr([key, self._source, settings, np.__version__]).encode())
        return IndexDataCacheFile(self._folder, f"{self._function.__name__}-{digest}", digest)


def _ingredients(function: Callable[..., object], seen: set[object]) -> Iterator[str]:
    """The files of `function` and of all that it calls, and the values that are compiled in."""
    if function in seen:
        return
    seen.add(function)
    yield _file_digest(inspect.getfile(function))
    for value in _mentioned(function):
        called = getattr(value, "py_func", value)
        if isinstance(called, FunctionType):
            if called.__module__.startswith(_PACKAGE) or called is not value:
                yield from _ingredients(called, seen)
        elif isinstance(value, EnumMeta):
            yield repr(dict(value.__members__))
        elif isinstance(value, np.ndarray):
            yield f"{value.dtype}{value.shape}{_digest(value.tobytes())}"
        elif isinstance(value, int | float | str | tuple | np.generic):
            yield repr(value)
        elif isinstance(value, type):  # A named tuple's fields are compiled to positions.
            yield repr(getattr(value, "_fields", None))


def _mentioned(function: Callable[..., object]) -> Iterator[object]:
    """What `function` names: its globals, their members if they are our modules, and its types."""
    names = list(_names(function.__code__))
    for value in (function.__globals__.get(name) for name in names):
        if isinstance(value, ModuleType) and value.__name__.startswith(_PACKAGE):
            yield from (vars(value).get(name) for name in names)
        else:
            yield value
    yield from function.__annotations__.values()
    yield function.__defaults__


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@cache
def _file_digest(path: str) -> str:
    return _digest(Path(path).read_bytes())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
