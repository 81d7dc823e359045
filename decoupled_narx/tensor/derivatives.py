"""The derivatives of a map from m variables to n outputs, at N points."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, columns, real_array, set_fields
from decoupled_narx.base.limits import check_limit
from decoupled_narx.functions.decoupled import StaticMap

MAX_ENTRIES = 100_000_000
NAMES = ("values", "jacobians", "hessians")  # by order of derivative


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Derivatives:
    """What is known of a smooth map at some points: any of its values, Jacobians and Hessians.

    The axis of the points may come first, as automatic differentiation gives it, or last, as in
    `jacobian_tensor`. With one output, the axis of the outputs may be left out.

    Parameters
    ----------
    points : array_like of shape (N, m)
        More points than variables.
    values : array_like of shape (N, n), optional
        Without them the constant part stays unknown.
    jacobians : array_like of shape (N, n, m), optional
        Without them or the values, the linear part stays unknown too.
    hessians : array_like of shape (N, n, m, m), optional
        The second derivatives.
    """

    points: Array
    by_order: dict[int, Array]

    def __init__(
        self,
        points: ArrayLike,
        values: ArrayLike | None = None,
        jacobians: ArrayLike | None = None,
        hessians: ArrayLike | None = None,
    ) -> None:
        z = check_points(points)
        given = enumerate((values, jacobians, hessians))
        by_order = {
            d: _move_points_first(array, d, *z.shape) for d, array in given if array is not None
        }
        if not by_order:
            raise ValueError("give at least one of values, jacobians and hessians")
        outputs = {NAMES[order]: array.shape[1] for order, array in by_order.items()}
        if len(set(outputs.values())) > 1:
            raise ValueError(f"the numbers of outputs differ: {outputs}")
        set_fields(self, points=z, by_order=by_order)

    def __repr__(self) -> str:
        known = ", ".join(NAMES[order] for order in self.by_order)
        return f"Derivatives({known} at {len(self.points)} points)"


def jacobian_tensor(f: StaticMap, points: ArrayLike) -> Array:
    """Stack the exact Jacobians of a map. For ``W g(Vᵀ z)`` the CPD factors are (W, V, g′).

    Parameters
    ----------
    f : Polynomial or DecoupledFunction
        A map from m variables to n outputs.
    points : array_like of shape (N, m)
        Where to take the derivatives.

    Returns
    -------
    ndarray of shape (n, m, N)
    """
    return np.moveaxis(derivative(f, np.atleast_2d(real_array(points, "points")), 1), 0, -1)


def hessian_tensor(f: StaticMap, points: ArrayLike) -> Array:
    """Stack the exact Hessians of a map. For ``W g(Vᵀ z)`` the CPD factors are (W, V, V, g″).

    Parameters
    ----------
    f : Polynomial or DecoupledFunction
        A map from m variables to n outputs.
    points : array_like of shape (N, m)
        Where to take the derivatives.

    Returns
    -------
    ndarray of shape (n, m, m, N)
    """
    return np.moveaxis(derivative(f, np.atleast_2d(real_array(points, "points")), 2), 0, -1)


def derivative(f: StaticMap, points: Array, order: int) -> Array:
    """The values (N, n), Jacobians (N, n, m) or Hessians (N, n, m, m) of `f`."""
    entries = len(points) * f.n_outputs * f.n_inputs**order
    check_limit(entries, MAX_ENTRIES, "tensor entries", "use fewer points or a Jacobian method")
    if order == 0:
        return f(points)
    if order == 1:
        return f.jacobian(points)
    return f.hessian(points)


def check_points(points: ArrayLike) -> Array:
    """The caller's points as (N, m), if there are enough to span the variables."""
    z = columns(real_array(points, "points"))
    if z.ndim != 2 or not 0 < z.shape[1] < len(z):
        raise ValueError(
            f"points must have shape (N, m), with more points than variables, not {z.shape}"
        )
    return z


def _move_points_first(values: ArrayLike, order: int, count: int, variables: int) -> Array:
    """The caller's derivatives as (N, n, m, …), from any layout that `Derivatives` allows."""
    array = real_array(values, NAMES[order])
    inner = (variables,) * order
    for candidate in (array, np.moveaxis(np.atleast_1d(array), -1, 0)):
        if candidate.shape == (count, *inner):
            return candidate[:, None]
        if candidate.size and candidate.shape[:1] + candidate.shape[2:] == (count, *inner):
            return candidate
    wanted = ", ".join(map(str, (count, "outputs", *inner)))
    raise ValueError(f"{NAMES[order]} must have shape ({wanted}), not {array.shape}")
