"""The kinds of map that `decouple` accepts, brought to one form."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.limits import check_limit
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.tensor.derivatives import (
    MAX_ENTRIES,
    NAMES,
    Derivatives,
    check_points,
    derivative,
)

_MODEL_POINTS = 1000
_KINDS = "a Polynomial, a DecoupledFunction, SymPy expressions, a fitted model or Derivatives"


@dataclass(frozen=True, eq=False)
class Source:
    """A map that can `evaluate` its derivatives of the known `orders` at `points`.

    `degree` is None unless the map is known to be a polynomial. A `fitted` map carries noise,
    and a `formula` does not. Any other map may.
    """

    points: Array
    evaluate: Callable[[int], Array]
    n_outputs: int
    orders: tuple[int, ...] = (0, 1, 2)
    degree: int | None = None
    variables: tuple[Any, ...] | None = None
    fitted: bool = False
    formula: bool = False

    def derivative(self, order: int) -> Array:
        """The values (N, n), Jacobians (N, n, m) or Hessians (N, n, m, m), all finite."""
        with np.errstate(all="ignore"):
            tensor = self.evaluate(order)
        bad = ~np.isfinite(tensor).reshape(len(tensor), -1).all(axis=1)
        if bad.any():
            raise ValueError(
                f"the {NAMES[order]} are not finite and real at {self.points[bad][0]}; "
                "give `points` at which the map is smooth"
            )
        return tensor


def read_source(
    f: Any,
    points: ArrayLike | None,
    variables: Sequence[Any] | None,
    *,
    polynomial: bool,
    seed: int,
) -> Source:
    """Read `f`. Formulas must be polynomials if the branches are to be `polynomial`."""
    if variables is not None and not isinstance(variables, Iterable):
        variables = [variables]
    if isinstance(f, Derivatives):
        if points is not None:
            raise ValueError("Derivatives hold their own points; leave out `points`")
        n = next(iter(f.by_order.values())).shape[1]
        names = _check_names(variables, f.points.shape[1])
        return Source(f.points, f.by_order.__getitem__, n, tuple(f.by_order), variables=names)
    if hasattr(f, "sample_points"):
        points = f.sample_points(_MODEL_POINTS, seed) if points is None else points
        variables = getattr(f, "regressor_names", None) if variables is None else variables
        source = read_source(f.function, points, variables, polynomial=polynomial, seed=seed)
        return replace(source, fitted=True)
    if not isinstance(f, StaticMap):
        expressions, variables = _read_formulas(f, variables)
        if not polynomial:
            z = _choose_points(points, np.zeros(len(variables)), seed)
            evaluate = partial(_differentiate, expressions, variables, z)
            orders = (0, 1) if _has_kinks(expressions) else (0, 1, 2)
            n = len(expressions)
            return Source(z, evaluate, n, orders, variables=tuple(variables), formula=True)
        f = Polynomial.from_sympy(expressions, variables)
        source = read_source(f, points, variables, polynomial=polynomial, seed=seed)
        return replace(source, formula=True)
    z = _choose_points(points, f.center, seed)
    names = _check_names(variables, f.n_inputs)
    return Source(z, partial(derivative, f, z), f.n_outputs, degree=f.degree, variables=names)


def _check_names(variables: Sequence[Any] | None, m: int) -> tuple[Any, ...] | None:
    if variables is not None and len(variables) != m:
        raise ValueError(f"the map has {m} variables, but `variables` names {len(variables)}")
    return None if variables is None else tuple(variables)


def _choose_points(points: ArrayLike | None, center: Array, seed: int) -> Array:
    """The caller's points, or uncorrelated ones that fill the cube within 1 of `center`."""
    m = len(center)
    if points is None:
        z = np.random.default_rng(seed).uniform(-1, 1, (max(400, 20 * m), m))
        left, _, right = np.linalg.svd(z - z.mean(axis=0), full_matrices=False)
        z = left @ right
        return center + z / np.abs(z).max()
    z = check_points(points)
    if z.shape[1] != m:
        raise ValueError(f"points must have shape (N, {m}), one column per variable, not {z.shape}")
    return z


def _read_formulas(f: Any, variables: Sequence[Any] | None) -> tuple[list[Any], list[Any]]:
    """The expressions in `f`, and their variables: those given, or all symbols by name."""
    import sympy

    items = list(f) if isinstance(f, list | tuple | sympy.MatrixBase) else [f]
    has_formula = any(isinstance(item, sympy.Expr) for item in items)
    all_readable = all(isinstance(item, sympy.Expr | int | float) for item in items)
    if not (has_formula and all_readable):
        raise ValueError(f"f must be {_KINDS}, not {type(f).__name__}")
    expressions = [sympy.sympify(item, strict=True) for item in items]
    symbols = set().union(*(expression.free_symbols for expression in expressions))
    if variables is None:
        variables = sorted(symbols, key=lambda s: (len(str(s)), str(s)))  # z2 before z10
    if unknown := sorted(map(str, symbols - set(variables))):
        raise ValueError(f"{', '.join(unknown)} must be among the variables, or be given a value")
    if len(variables) == 0:
        raise ValueError("the expressions have no variables")
    return expressions, list(variables)


def _has_kinks(expressions: list[Any]) -> bool:
    """Whether the slope may jump, which Hessians at single points would not show."""
    import sympy

    kinks = (sympy.Abs, sympy.Max, sympy.Min, sympy.Piecewise, sympy.sign, sympy.Heaviside)
    return any(expression.has(*kinks) for expression in expressions)


def _differentiate(expressions: list[Any], variables: list[Any], z: Array, order: int) -> Array:
    """The derivatives of formulas at the points `z`, as (N, n, m, …)."""
    import sympy

    shape = (len(z), len(expressions), *[len(variables)] * order)
    check_limit(int(np.prod(shape)), MAX_ENTRIES, "tensor entries", "use fewer points")
    real = [sympy.Dummy(real=True) for _ in variables]
    entries = [entry.xreplace(dict(zip(variables, real, strict=True))) for entry in expressions]
    for _ in range(order):
        entries = [entry.diff(variable) for entry in entries for variable in real]
    entries = [entry.replace(sympy.DiracDelta, lambda *_: sympy.S.Zero) for entry in entries]
    values = sympy.lambdify(real, entries, ["scipy", "numpy"], cse=True)(*z.T)
    table = np.column_stack(np.broadcast_arrays(z[:, 0], *values)[1:])
    return np.where(np.isreal(table), table.real, np.nan).reshape(shape)
