"""The disk cache of compiled loops: never stale, and never the cause of a failure.

Numba's own cache watches only the file that defines a loop, and trusts what it reads back. Here an
entry is used only if it is intact and was compiled from the same code and constants, in whichever
files they lie. Any other entry is compiled again.
"""

import contextlib
import hashlib
import inspect
import pickle
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
from numba.core import caching, serialize

from decoupled_narx.base.writing import probe_folder


def fingerprint(function: Callable[..., Any]) -> str:
    """A digest of `function`, and of every function and constant that it reaches by name.

    It is taken from the loaded code, since the files may have been upgraded under this process.
    """
    package = function.__module__.partition(".")[0]
    seen: set[Any] = set()

    def describe(value: Any, names: tuple[str, ...] = ()) -> Iterator[str]:
        if isinstance(value, ModuleType):
            yield value.__name__
            if value.__name__.partition(".")[0] == package and (value, names) not in seen:
                seen.add((value, names))
                for name in names:
                    yield from describe(vars(value).get(name), names)
        elif callable(value) and hasattr(value, "__qualname__"):
            plain = inspect.unwrap(value)
            yield f"{getattr(plain, '__module__', '')}.{plain.__qualname__}"
            is_own = inspect.isfunction(plain) and plain.__module__.partition(".")[0] == package
            if is_own and plain not in seen:
                seen.add(plain)
                yield from describe(getattr(value, "targetoptions", None))
                yield from describe(plain.__defaults__)
                yield from describe([cell.cell_contents for cell in plain.__closure__ or ()])
                yield from describe_code(plain.__code__, plain.__globals__)
        elif isinstance(value, dict):
            yield from describe(sorted(value.items()))
        elif isinstance(value, set | frozenset):
            yield repr(sorted(map(repr, value)))
        elif isinstance(value, tuple | list):
            yield f"{len(value)} entries"
            for entry in value:
                yield from describe(entry)
        elif isinstance(value, np.ndarray):
            yield f"{value.dtype} {value.tolist()}"
        else:
            yield repr(value)

    def describe_code(code: CodeType, scope: dict[str, Any]) -> Iterator[str]:
        yield repr((code.co_code, code.co_names, code.co_varnames))
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from describe_code(constant, scope)
            else:
                yield from describe(constant)
        for name in code.co_names:
            yield from describe(scope.get(name), code.co_names)

    return hashlib.sha256("\n".join(describe(function)).encode()).hexdigest()


class _SealedFiles(caching.IndexDataCacheFile):
    """Numba's index and data files, with a digest that ties each entry to its code and key."""

    def save(self, key: Any, data: Any) -> None:
        payload = serialize.dumps(data)
        super().save(key, (self._seal(key, payload), payload))

    def load(self, key: Any) -> Any:
        try:
            seal, payload = super().load(key)
            intact = seal == self._seal(key, payload)
        except Exception:  # no entry, or a damaged pickle, which can raise anything
            return None
        return pickle.loads(payload) if intact else None

    def _load_index(self) -> dict[Any, str]:
        try:
            return super()._load_index()
        except Exception:  # as above
            return {}

    def _seal(self, key: Any, payload: bytes) -> bytes:
        return hashlib.sha256(repr((self._source_stamp, key)).encode() + payload).digest()


class _Probing:
    """Tries a cache folder once. Numba uses `tempfile`, which on Windows may retry for ever."""

    get_cache_path: Callable[[], str]

    def ensure_cache_path(self) -> None:
        folder = Path(self.get_cache_path())
        folder.mkdir(parents=True, exist_ok=True)
        probe_folder(folder)


class _Storage(caching.CompileResultCacheImpl):
    _locator_classes: Any = [  # noqa: RUF012
        type(locator.__name__, (_Probing, locator), {})
        for locator in caching.CompileResultCacheImpl._locator_classes
    ]


class Cache(caching.FunctionCache):
    """The cache of one loop. Making it raises RuntimeError if no folder can be written."""

    _impl_class = _Storage

    def __init__(self, loop: Any) -> None:
        super().__init__(loop.py_func)
        self._loop = loop

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Only now, at the first call with these types, are all the names in the loop defined.
        stamp = fingerprint(self._loop)
        self._cache_file = _SealedFiles(self.cache_path, self._impl.filename_base, stamp)
        return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)
