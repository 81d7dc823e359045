"""Tails that level off, so that every branch is bounded.

Training lets each branch go straight on past its range. Here the straight part is ended a little
beyond the data, so no training sample changes. Short of that point, a line can move between a
branch and the linear part without changing the map, and that freedom makes the linear part stable.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.polynomial import Polynomial as PowerSeries

from decoupled_narx.base.arrays import Array
from decoupled_narx.fitting.poles import find_stabilizing_slopes
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.model import stability
from decoupled_narx.model.pattern import Pattern
from decoupled_narx.simulation.ranges import find_extremes
from decoupled_narx.simulation.segments import Segments

_STRETCH = 0.5  # how far past the data a branch stays straight, in half-widths of the data
_ERROR_GROWTH = 10  # a polynomial is trusted until an error within the data can have grown so much


def level_tails(f: DecoupledFunction, seen: Segments, *, widen: bool = False) -> DecoupledFunction:
    """`f` with tails that level off past the regressors on `seen`.

    Polynomials hold only as far as the data support them. If they are to `widen`, they hold so far
    even if training had their tails begin earlier.
    """
    if not f.branches or f.branches[0].family == "tanh":
        return f
    pairs = zip(f.branches, find_extremes(seen, f.V), strict=True)
    f = replace(f, branches=tuple(_end_branch(g, extremes, widen) for g, extremes in pairs))
    return _share_lines(f, seen)


def level_tails_in_place(
    f: DecoupledFunction, seen: Segments, pattern: Pattern
) -> DecoupledFunction:
    """`level_tails` that keeps every zero, and all that `pattern` has fixed.

    No branch changes its centre. Lines move only if nothing is held, and stability needs it.
    """
    branches = []
    for i, (g, extremes) in enumerate(zip(f.branches, find_extremes(seen, f.V), strict=True)):
        if math.isfinite(g.stretch) or pattern.holds_shape(i):  # it was trained with its tails
            branches.append(g)
            continue
        if math.isinf(g.edge):
            edge = (abs(extremes.mean() - g.center) + _reach(g, extremes)) / g.scale
            g = replace(g, edge=max(edge, 1.0) if len(g.pieces) > 1 else edge)
            if len(g.pieces) == 1 and not pattern.touches(i):
                pieces = g.pieces * edge ** np.arange(g.degree + 1)
                g = replace(g, pieces=pieces, scale=g.scale * edge, edge=1.0)
        branches.append(_stretch_past(g, extremes))
    f = replace(f, branches=tuple(branches))
    may_move = not (pattern.keeps_zeros or pattern.fixed) and f.branches
    if may_move and f.branches[0].family != "tanh" and not stability.is_stable(f.A, seen.lags):
        return _share_lines(f, seen)
    return f


def _share_lines(f: DecoupledFunction, seen: Segments) -> DecoupledFunction:
    """`f` with each branch's best line in the linear part, or lines that make that stable."""
    z = seen.regressors(seen.sample(4000))
    x, g = z @ f.V, f.branch_values(z)
    spread = np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
    slopes = np.mean((x - x.mean(axis=0)) * g, axis=0) / spread**2
    f = _move_lines(f, slopes, x.mean(axis=0), g.mean(axis=0))
    if stability.is_stable(f.A, seen.lags) or not stability.has_few_poles(seen.lags):
        return f
    slopes = find_stabilizing_slopes(f, seen.lags, g.std(axis=0) / spread)
    moved = _move_lines(f, slopes, x.mean(axis=0), 0.0)
    return moved if stability.is_stable(moved.A, seen.lags) else f


def _end_branch(branch: Branch, extremes: Array, widen: bool) -> Branch:
    """`branch` with tails that level off beyond the `extremes` of its variable.

    A polynomial holds for its `_reach`, but not past its present range unless it is to `widen`.
    """
    if branch.family == "polynomial":
        middle, reach = extremes.mean(), _reach(branch, extremes)
        lower, upper = middle - reach, middle + reach
        if not widen:
            lower, upper = np.clip([lower, upper], *branch.range)
        if lower < upper:
            center, scale = (lower + upper) / 2, (upper - lower) / 2
            s = PowerSeries([(center - branch.center) / branch.scale, scale / branch.scale])
            pieces = PowerSeries(branch.pieces[0])(s).coef.astype(float)
            pieces = np.pad(pieces, (0, branch.degree + 1 - len(pieces)))
            branch = Branch(pieces, center, scale, edge=1.0)
    return _stretch_past(branch, extremes)


def _reach(branch: Branch, extremes: Array) -> float:
    """How far from the middle of the data a polynomial of degree d is trusted.

    By Chebyshev's bound that is cosh(acosh(growth) / d) half-widths of the data.
    """
    half = np.ptp(extremes) / 2 or branch.scale
    return float(half * math.cosh(math.acosh(_ERROR_GROWTH) / max(branch.degree, 1)))


def _stretch_past(branch: Branch, extremes: Array) -> Branch:
    """`branch`, going straight on until somewhat beyond the `extremes` of its variable."""
    middle, half = extremes.mean(), np.ptp(extremes) / 2 or branch.scale
    far = (abs(middle - branch.center) + (1 + _STRETCH) * half) / branch.scale
    return replace(branch, stretch=max(far - branch.edge, 0.0))


def _move_lines(
    f: DecoupledFunction, slopes: Array, x: Array, values: Array | float
) -> DecoupledFunction:
    """`f` with a line of these `slopes`, through `values` at `x`, moved out of each branch."""
    intercepts = values - slopes * x
    branches = [g.plus_line(-a, -b) for g, a, b in zip(f.branches, intercepts, slopes, strict=True)]
    return DecoupledFunction(f.V, f.W, branches, f.A + f.W * slopes @ f.V.T, f.c + f.W @ intercepts)
