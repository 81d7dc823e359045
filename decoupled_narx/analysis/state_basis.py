"""The directions in θ that are left once the basis of the hidden states is held.

The states ``x + E r``, with r = [x, 1], give the same outputs for any small E, so the data say
nothing about those directions. They change the map by ``E r⁺ − ∂f/∂x · E r``, where r⁺ is r one
sample later. Any past sample whose next value the map knows can be part of r too.

Of all the bases of a nearby model, the one held is that whose states come closest to this model's
own: to first order, the change of the states is uncorrelated with r.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, null_space, solveh_banded

from decoupled_narx.analysis.complexity import Information
from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.simulation.recursion import Run
from decoupled_narx.simulation.segments import Segments

_POINTS = 1000
_PANEL = 96  # columns that LAPACK factors at a time
_NEGLIGIBLE = 1e-7
_RIDGE = 1e-10  # a segment may be too short to show all of its initial state


def find_free_directions(known: Information) -> Array:
    """Columns (p, k) that span the changes of θ which keep the basis; all p without states."""
    problem, p = known.problem, len(known.theta)
    lags = problem.segments.lags
    if lags.states == 0:
        return np.eye(p)
    unknowns = np.concatenate([known.theta, np.zeros(problem.n_states)])
    done = problem.run(unknowns)
    segments = replace(problem.segments, signals=done.signals)
    rows = segments.sample(max(_POINTS, 3 * p // lags.n_computed))
    of_basis, state_changes = _find_basis_changes(known, segments, rows)
    if of_basis.size == 0:
        return np.eye(p)
    others = null_space(of_basis.T)
    of_theta, of_start = np.hsplit(_differentiate_states(known, done, rows), [p])
    refitted = _refit_initial_states(known, unknowns, done) @ others
    refitted = refitted.reshape(len(segments.origins), -1, others.shape[1])
    owners = np.repeat(segments.bounds.searchsorted(rows, "right") - 1, lags.states)
    moved = of_theta @ others
    for segment in np.unique(owners):
        moved[owners == segment] += of_start[owners == segment] @ refitted[segment]
    return others - of_basis @ np.linalg.lstsq(state_changes, moved)[0]


def _differentiate_states(known: Information, done: Run, rows: Indices) -> Array:
    """J (rows · states, unknowns) of the states read at `rows`, in θ and the segment's start."""
    problem, lags = known.problem, known.problem.segments.lags
    wanted = np.full((len(done.signals), lags.states), np.nan)
    wanted[rows - 1] = 0.0
    derivatives = known.parameters.derivatives(known.theta, len(known.theta), problem.segments)
    blocks = problem.blocks(derivatives, done, states=wanted)
    return np.vstack([K[cells % lags.n_computed < lags.states, :-1] for K, cells in blocks])


def _refit_initial_states(known: Information, unknowns: Array, done: Run) -> Array:
    """How the initial states that fit best change with θ, as (entries, p)."""
    equations = known.problem.equations(unknowns, done)
    band = equations.band[: len(equations.border)].copy()
    band[0] += _RIDGE * (band[0] + 1)
    return -solveh_banded(band, equations.border, lower=True)


def _find_basis_changes(
    known: Information, segments: Segments, rows: Indices
) -> tuple[Array, Array]:
    """The directions (p, g) that only change the basis, and how each moves the states at `rows`.

    A coupled map with few terms has fewer than a full one, since most bases would need new terms.
    """
    lags, scale = segments.lags, known.parameters.scale
    f, z = known.parameters.function(known.theta), segments.regressors(rows)
    now, later = _find_carried_signals(segments, z, f(z))
    slopes = f.jacobian(z)[:, :, lags.is_state] * scale[: lags.states] / scale[:, None]
    # One column for each entry of E, and one row for each of `rows` and each output of the map.
    into_states = np.eye(lags.n_computed, lags.states)
    wanted = np.einsum("oi,tj->toij", into_states, later) - np.einsum("toi,tj->toij", slopes, now)
    wanted = wanted.reshape(len(rows) * lags.n_computed, -1)
    derivatives = _differentiate_map(known, segments, rows)
    # Both have far more rows than columns, and their triangular factor has the same solution.
    triangle = _triangular_factor(np.vstack([derivatives.T, wanted.T]).T)
    derivatives, wanted = np.hsplit(triangle, [derivatives.shape[1]])
    directions = np.linalg.lstsq(derivatives, wanted, rcond=_NEGLIGIBLE)[0]
    _, misfits, axes = np.linalg.svd(wanted - derivatives @ directions, full_matrices=False)
    possible = axes[misfits <= _NEGLIGIBLE * np.sqrt(len(rows))].T
    moved = now @ possible.reshape(lags.states, now.shape[1], possible.shape[1])
    return directions @ possible, moved.swapaxes(0, 1).reshape(len(rows) * lags.states, -1)


def _triangular_factor(matrix: Array) -> Array:
    """R of the QR factorisation, by LAPACK's recursive form, which is quicker for a tall matrix."""
    size = min(matrix.shape)
    return np.triu(lapack.dgeqrt(min(size, _PANEL), matrix, overwrite_a=True)[0][:size])


def _find_carried_signals(segments: Segments, z: Array, computed: Array) -> tuple[Array, Array]:
    """r and r⁺, centred and of unit spread, at regressors `z` where the map gives `computed`."""
    lags = segments.lags
    now, later = [np.ones(len(z))], [np.ones(len(z))]
    for j, (channel, delay) in enumerate(zip(lags.channel, lags.delay, strict=True)):
        newer = (lags.channel == channel) & (lags.delay == delay - 1)
        if newer.any():
            following = z[:, newer.argmax()]
        elif delay == 1 and lags.is_computed[j] and segments.fed_back[j]:
            following = computed[:, channel]
        else:
            continue
        mean, spread = z[:, j].mean(), z[:, j].std() or 1.0
        now.append((z[:, j] - mean) / spread)
        later.append((following - mean) / spread)
    return np.column_stack(now), np.column_stack(later)


def _differentiate_map(known: Information, segments: Segments, rows: Indices) -> Array:
    """∂f/∂θ as (rows · outputs, p), in units of the outputs' scales."""
    p = len(known.theta)
    mixing, evaluate, _ = known.parameters.derivatives(known.theta, p, segments)
    direct = np.zeros((len(rows), p))
    for i, row in enumerate(rows.tolist()):
        evaluate(segments.signals, row, direct[i : i + 1])
    return (direct[:, None] * mixing).reshape(-1, p)
