"""Numba settings for every compiled loop, and the notice that compiling has begun."""

import contextlib
import logging
import multiprocessing
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.core import event

from decoupled_narx.base.cache import Cache

JIT_DISABLED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]

# Sums may be reordered and fused. NaN and infinity keep their meaning: they mark missing
# samples and divergence.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"contract", "reassoc", "nsz"},
    "error_model": "numpy",
}


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, and keep the result on disk if any cache folder is writable.

    With ``NUMBA_DISABLE_JIT=1`` the loop runs as Python, where overflow must be just as silent.
    """
    if JIT_DISABLED:
        return np.errstate(all="ignore")(function)
    loop = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):
        loop._cache = Cache(loop)
    return cast(Function, loop)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a piece of a compiled loop that is pasted into its callers."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


class _Notice(event.Listener):
    given = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        in_worker = multiprocessing.current_process().name != "MainProcess"
        if module.startswith("decoupled_narx") and not self.given and not in_worker:
            self.given = True
            logging.getLogger("decoupled_narx").warning(
                "decoupled_narx: compiling for this machine; this takes a few seconds, once."
            )

    def on_end(self, compilation: Any) -> None:
        """Only the start is announced."""


event.register("numba:compile", _Notice())
