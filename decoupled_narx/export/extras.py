"""Packages that only some exports need."""

import importlib
from typing import Any

_DISTRIBUTIONS = {"casadi": "casadi", "control": "control", "sklearn": "scikit-learn"}


def require(extra: str) -> Any:
    """The module of an `extra`, or an ImportError that says what to install."""
    try:
        return importlib.import_module(extra)
    except ModuleNotFoundError as error:
        if error.name != extra:
            raise
        package = _DISTRIBUTIONS[extra]
        raise ModuleNotFoundError(
            f"this needs {package}, which is not installed; run 'pip install {package}', or "
            f"install decoupled-narx with its [{extra}] extra",
            name=extra,
        ) from None
