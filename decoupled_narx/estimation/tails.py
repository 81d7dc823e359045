"""Giving a trained map the tails that keep its free run bounded.

Training lets each branch go straight on past its range. Here the straight part is ended a little
beyond the data, so no training sample changes. Short of that point, a line can move between a
branch and the linear part without changing the map, and that freedom makes the linear part stable.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.polynomial import Polynomial as PowerSeries

from decoupled_narx.base.arrays import Array
from decoupled_narx.estimation.poles import excess_radii
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.model.coverage import extremes
from decoupled_narx.model.stability import is_stable
from decoupled_narx.model.tape import Tape
from decoupled_narx.optimize.equations import NormalEquations
from decoupled_narx.optimize.solver import Point, levenberg_marquardt

_STRETCH = 0.5  # how far past the data a branch stays straight, in half-widths of the data
_ERROR_GROWTH = 10  # a polynomial is trusted until an error within the data can have grown so much


def levelled(f: DecoupledFunction, seen: Tape, covered: float = math.inf) -> DecoupledFunction:
    """`f` with tails that level off past the regressors on `seen`.

    Polynomials hold only as far as the data support them. One whose range has `covered` that share
    of the samples holds so far even if training had its tails begin earlier.
    """
    if not f.branches or f.branches[0].family == "tanh":
        return f
    z = seen.regressors(seen.sample(4000))
    x, (lower, upper) = z @ f.V, np.transpose([g.range for g in f.branches])
    wide = np.mean((lower <= x) & (x <= upper), axis=0) >= covered
    branches = list(map(_ended, f.branches, extremes(seen, f.V), wide))
    f = DecoupledFunction(f.V, f.W, branches, f.A, f.c)
    g = f.branch_values(z)
    spread = np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
    slopes = np.mean((x - x.mean(axis=0)) * g, axis=0) / spread**2
    f = _lines_moved(f, slopes, x.mean(axis=0), g.mean(axis=0))
    if is_stable(f.A, seen.lags):
        return f
    steadier = _lines_moved(f, _stabilizing(f, seen, g.std(axis=0) / spread), x.mean(axis=0), 0.0)
    return steadier if is_stable(steadier.A, seen.lags) else f


def _ended(branch: Branch, ends: Array, wide: bool) -> Branch:
    middle, half = ends.mean(), np.ptp(ends) / 2 or branch.scale
    if branch.family == "polynomial":
        reach = half * math.cosh(math.acosh(_ERROR_GROWTH) / branch.degree)  # Chebyshev's bound
        lower, upper = middle - reach, middle + reach
        if not wide:
            lower, upper = np.clip([lower, upper], *branch.range)
        if lower < upper:
            center, scale = (lower + upper) / 2, (upper - lower) / 2
            s = PowerSeries([(center - branch.center) / branch.scale, scale / branch.scale])
            pieces = PowerSeries(branch.pieces[0])(s).coef.astype(float)
            pieces = np.pad(pieces, (0, branch.degree + 1 - len(pieces)))
            branch = Branch(pieces, center, scale, edge=1.0)
    far = (abs(middle - branch.center) + (1 + _STRETCH) * half) / branch.scale
    return replace(branch, stretch=max(far - 1, 0.0))


def _lines_moved(
    f: DecoupledFunction, slopes: Array, x: Array, values: Array | float
) -> DecoupledFunction:
    """`f` with a line of these `slopes`, through `values` at `x`, moved out of each branch."""
    intercepts = values - slopes * x
    branches = [g.plus_line(-a, -b) for g, a, b in zip(f.branches, intercepts, slopes, strict=True)]
    return DecoupledFunction(f.V, f.W, branches, f.A + f.W * slopes @ f.V.T, f.c + f.W @ intercepts)


def _stabilizing(f: DecoupledFunction, seen: Tape, typical: Array) -> Array:
    """Small slopes, relative to `typical` ones, whose move brings the poles inside the circle."""

    def evaluate(relative: Array) -> Point:
        excess, slopes = excess_radii(f.A + f.W * (relative * typical) @ f.V.T, seen.lags)
        J = np.einsum("koj,oi,ji->ki", slopes, f.W, f.V, optimize=True) * typical
        metric = np.full(len(typical), np.sum(J**2))
        return Point(
            relative, float(excess @ excess), lambda: NormalEquations(J.T @ J, -excess @ J, metric)
        )

    start = np.zeros(len(typical))
    return typical * levenberg_marquardt(evaluate, start, max_iterations=30, target=1e-8).value
