"""From a trained map to one that is safe to run: tails that level off, and stable poles.

Training lets each branch go straight on past its range. Here the straight part is ended a little
beyond the data, so no training sample changes. Short of that point, a line can move between a
branch and the linear part without changing the map, and that freedom makes the linear part stable.
If it does not suffice, the map is trained again with its poles constrained.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.polynomial import Polynomial as PowerSeries

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.fitting.coupled_parameters import CoupledParameters
from decoupled_narx.fitting.parameterization import MapParameters
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.fitting.training import Trained, Training
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.model import stability
from decoupled_narx.model.pattern import Pattern
from decoupled_narx.optimize.equations import NormalEquations
from decoupled_narx.optimize.solver import Point, levenberg_marquardt
from decoupled_narx.simulation.evaluator import pack
from decoupled_narx.simulation.ranges import find_extremes
from decoupled_narx.simulation.recursion import run
from decoupled_narx.simulation.segments import Segments

_STRETCH = 0.5  # how far past the data a branch stays straight, in half-widths of the data
_ERROR_GROWTH = 10  # a polynomial is trusted until an error within the data can have grown so much
_RADIUS = 0.998  # poles are pushed inside this circle
_STEPS = 10  # of training after a change to the tails; four times as many for the poles

# The factors by which the training error may rise, so that ...
_PRICE_OF_REACH = 1.01  # polynomials hold over all the data
_PRICE_OF_STABILITY = 1.25  # the linear part is stable


def stabilize(
    trained: Trained, structure: Structure, records: Sequence[Record], how: Training
) -> tuple[StaticMap, Trained]:
    """The map with levelling tails and a stable linear part, and the training behind it.

    A coupled map stays as it is. No time limit cuts the training of the poles short.
    """
    if trained.function.kind == "coupled":
        return trained.function, trained
    how = how.limit(_STEPS)
    f, trained = _widen_polynomials(trained, structure, records, how)
    if _is_stable(f, structure) or not stability.has_few_poles(structure.lags):
        return f, trained
    constraint = partial(_pole_excess, integrates=bool(structure.integrators))
    how = replace(how, max_iterations=4 * how.max_iterations, constraint=constraint, monitor=None)
    constrained = structure.train(f, records, how, False, trained.initial_states)
    if constrained.error <= _PRICE_OF_STABILITY * trained.error:
        stable = _finish_tails(constrained, structure)
        if _is_stable(stable, structure):
            return stable, constrained.after(trained)
    return f, trained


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


def _share_lines(f: DecoupledFunction, seen: Segments) -> DecoupledFunction:
    """`f` with each branch's best line in the linear part, or lines that make that stable."""
    z = seen.regressors(seen.sample(4000))
    x, g = z @ f.V, f.branch_values(z)
    spread = np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
    slopes = np.mean((x - x.mean(axis=0)) * g, axis=0) / spread**2
    f = _move_lines(f, slopes, x.mean(axis=0), g.mean(axis=0))
    if stability.is_stable(f.A, seen.lags) or not stability.has_few_poles(seen.lags):
        return f
    slopes = _stabilizing_slopes(f, seen.lags, g.std(axis=0) / spread)
    moved = _move_lines(f, slopes, x.mean(axis=0), 0.0)
    return moved if stability.is_stable(moved.A, seen.lags) else f


def _level_tails_in_place(
    f: DecoupledFunction, seen: Segments, pattern: Pattern
) -> DecoupledFunction:
    """`level_tails` that keeps every zero, and all that `pattern` has fixed.

    No branch changes its centre. Lines move only if nothing is held, and stability needs it.
    """
    branches = []
    for i, (g, extremes) in enumerate(zip(f.branches, find_extremes(seen, f.V), strict=True)):
        if g.family == "tanh":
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


def excess_radii(A: Array, lags: Lags, *, predictor: bool = False) -> tuple[Array, Array]:
    """By how much each pole is too large (k,), and the derivatives (k, n, m) of that in A.

    The poles are those of the free run, or of the one-step `predictor`. A pole λ of the companion
    matrix M, with left and right eigenvectors l and r, moves by ``dλ = lᵀ dM r``.
    """
    sign, fed_back = np.ones(len(lags)), lags.is_computed
    if predictor:
        sign, fed_back = stability.predictor_feedback(lags)
    poles, right = np.linalg.eig(stability.companion(sign * A, lags, fed_back))
    outside = np.abs(poles) > _RADIUS
    left = np.linalg.pinv(right)[outside, : len(A)] * np.sign(poles[outside]).conj()[:, None]
    slopes = np.zeros((len(left), *A.shape))
    reads = right[stability.companion_columns(lags, fed_back)][:, outside].T
    slopes[:, :, fed_back] = sign[fed_back] * (left[:, :, None] * reads[:, None]).real
    return np.abs(poles[outside]) - _RADIUS, slopes


def _widen_polynomials(
    trained: Trained, structure: Structure, records: Sequence[Record], how: Training
) -> tuple[DecoupledFunction, Trained]:
    """Let polynomials hold over all the data and somewhat beyond, unless that costs accuracy."""
    if structure.pattern or not structure.branches or structure.basis.family != "polynomial":
        return _finish_tails(trained, structure), trained
    wide = _finish_tails(trained, structure, widen=True)
    error = _measure_error(wide, trained)
    if error <= 1.001 * trained.error:
        return wide, trained
    if error <= 2 * trained.error:
        again = structure.train(wide, records, how, False, trained.initial_states)
        if again.error <= _PRICE_OF_REACH * trained.error:
            return _finish_tails(again, structure), again.after(trained)
    return _finish_tails(trained, structure), trained


def _measure_error(f: DecoupledFunction, trained: Trained) -> float:
    """The relative RMS error of `f`, run from the states at which `trained` ended."""
    seen = trained.seen
    done = run(pack(f), seen, seen.signals)
    if done.diverged is not None:
        return np.inf
    errors, active = trained.problem.errors(done), seen.active
    del seen, done  # they hold all the channels
    return float(np.sqrt(np.nanmean(errors[active] ** 2)))


def _finish_tails(
    trained: Trained, structure: Structure, *, widen: bool = False
) -> DecoupledFunction:
    seen = trained.seen
    if structure.pattern:
        return _level_tails_in_place(trained.decoupled, seen, structure.pattern)
    f = level_tails(trained.decoupled, seen, widen=widen)
    return f.canonical(seen.regressors(seen.sample(2000)))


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


def _stabilizing_slopes(f: DecoupledFunction, lags: Lags, typical: Array) -> Array:
    """Small slopes, relative to `typical` ones, whose move brings the poles inside the circle."""

    def evaluate(relative: Array) -> Point:
        excess, slopes = excess_radii(f.A + f.W * (relative * typical) @ f.V.T, lags)
        J = np.einsum("koj,oi,ji->ki", slopes, f.W, f.V, optimize=True) * typical
        metric = np.full(len(typical), np.sum(J**2))
        return Point(
            relative, float(excess @ excess), lambda: NormalEquations(J.T @ J, -excess @ J, metric)
        )

    start = np.zeros(len(typical))
    return typical * levenberg_marquardt(evaluate, start, max_iterations=30, target=1e-8).value


def _pole_excess(
    parameters: MapParameters, theta: Array, lags: Lags, *, integrates: bool
) -> tuple[Array, Array]:
    """The excess (k,) of the poles of the predictor and the free run, and its Jacobian in θ."""
    assert not isinstance(parameters, CoupledParameters)
    A = parameters.pack(theta).inner[: lags.n_computed, :-1]
    found = [(np.empty(0), np.empty((0, *A.shape)))]
    if lags.is_noise.any():
        found.append(excess_radii(A, lags, predictor=True))
    if not integrates:  # an integrator's pole stays on the circle
        found.append(excess_radii(A, lags))
    excess, slopes = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return excess, parameters.from_linear_part(slopes)


def _is_stable(f: DecoupledFunction, structure: Structure) -> bool:
    lags = structure.lags
    runs_stably = bool(structure.integrators) or stability.is_stable(f.A, lags)
    if not lags.is_noise.any():
        return runs_stably
    return runs_stably and stability.predictor_radius(f.A, lags) < 1 - stability.MARGIN
