"""Array types, and the checks that turn a caller's values into them."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


def real_array(values: ArrayLike, name: str, *, missing: bool = False) -> Array:
    """Copy `values` to a read-only float64 array. NaN is allowed only if `missing` is true."""
    try:
        if np.iscomplexobj(values) or np.asarray(values).dtype.kind in "mM":
            raise TypeError(f"its values are {np.asarray(values).dtype}")
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    if np.ma.is_masked(values):
        array[np.ma.asarray(values).mask] = np.nan
    bad = np.atleast_1d(np.isinf(array) if missing else ~np.isfinite(array))
    if bad.any():
        where = tuple(np.argwhere(bad)[0])
        what = "a NaN" if np.isnan(np.atleast_1d(array)[where]) else "an infinite value"
        raise ValueError(f"{name} has {what} in row {where[0]}")
    array.flags.writeable = False
    return array


def plain_sample(values: Any, size: int) -> Array | None:
    """`values` as an array, if they are plainly `size` real numbers, of which one may be bare.

    It is several times quicker than `real_array`, which must judge whatever gives None here. The
    numbers need not be finite, and are not copied.
    """
    if not isinstance(values, float | int) and type(values) not in (np.ndarray, list, tuple):
        return None
    try:
        sample = np.asarray(values)
    except ValueError:  # a ragged list
        return None
    is_plain = sample.size == size and sample.ndim <= 1 and sample.dtype.kind in "fi"
    return sample if is_plain else None


def columns(array: Array) -> Array:
    """View a signal of shape (n,) or (n, channels) as (n, channels)."""
    return array[:, None] if array.ndim == 1 else array


def whole_number(value: Any, name: str, minimum: int = 0, maximum: int | None = None) -> int:
    """Check that an option is an integer within bounds."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}")
    if maximum is not None and int(value) > maximum:
        raise ValueError(f"{name}={value} is past the limit of {maximum:,}")
    return int(value)


def one_of(value: Any, name: str, choices: Collection[Any]) -> None:
    """Check that an option is among its choices."""
    if value not in tuple(choices):
        listed = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise ValueError(f"{name} must be one of {listed}, not {value!r}")


def set_fields(instance: object, **values: Any) -> None:
    """Store checked values on a frozen dataclass while it is being built."""
    for name, value in values.items():
        object.__setattr__(instance, name, value)


def magnitude(value: Any, name: str, *, zero: bool = True) -> float:
    """Check that an option is a finite number that is positive, or zero if that is allowed."""
    number = isinstance(value, Real) and not isinstance(value, bool)
    if not (number and 0 <= value < np.inf and (zero or value)):
        kind = "zero or a positive number" if zero else "a positive number"
        raise ValueError(f"{name} must be {kind}, not {value!r}")
    return float(value)
