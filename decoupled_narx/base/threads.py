"""Keeping BLAS on one thread while fits run side by side."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (its BLAS has to be loaded to be found)
from threadpoolctl import ThreadpoolController

_lock, _limits, _users = threading.Lock(), ExitStack(), 0


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit BLAS to one thread until the last of any overlapping users in this process is done."""
    global _users
    with _lock:
        if _users == 0:
            _limits.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limits.close()


@cache
def _controller() -> ThreadpoolController:
    """Finding the libraries takes as long as a small fit, so it is done once."""
    return ThreadpoolController()
