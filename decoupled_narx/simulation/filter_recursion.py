"""The compiled loop of the extended Kalman filter.

The state s is that of `StateSpace`. Its first entries, the hidden states and the true past outputs,
are uncertain with the covariance P. Each sample takes three steps:

1. Append the map's outputs v = f(z). With F = ∂f/∂s, the covariance of [s; v] is
   ``J = [[P, P Fᵀ], [F P, F P Fᵀ + Q]]``.
2. Correct by each measured output in turn. For the entry i of [s; v] that it measures,
   ``S = J_ii + R``, ``[s; v] += J_i (y − v_i) / S`` and ``J −= J_i J_iᵀ / S``.
3. Pick the next state and its covariance out of [s; v] and J, which shifts the lags.

No two square matrices are multiplied, so a sample costs O(order²) for each output.
"""

import numpy as np

from decoupled_narx.base import simd
from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.base.compilation import compiled, inlined
from decoupled_narx.functions.piecewise import value_and_slope
from decoupled_narx.simulation.evaluator import arrange_outputs, output
from decoupled_narx.simulation.recursion import OVERFLOW

PREDICTION, INNOVATION, VARIANCE = range(3)  # the layers of a run's results
# The rows of the sensors' statistics: the estimate of R, and the last two e with their variances.
WHITE_VARIANCE, LAST_ERROR, LAST_PRIOR, OLDER_ERROR, OLDER_PRIOR = range(5)

_EXPLAINED = 9.0  # an uncertain prediction accounts for errors of up to three standard deviations
_ROUNDING = 1e-13  # added to each variance, relative to it, so that J stays positive definite


@compiled
def filter_rows(
    signals: Array,
    results: Array,
    state: Array,
    covariance: Array,
    sensors: Array,
    early_rows: int,
    process_variance: Array,
    sensor_variance: Array,
    adaptation_rate: float,
    regressor_sources: Indices,
    state_sources: Indices,
    center: Array,
    inner: Array,
    W: Array,
    pieces: Array,
    shapes: Array,
    factors: Indices,
    coefficients: Array,
) -> int:
    """Filter the rows of `signals` [x, y, u, m, e], and return the row that diverged, or -1.

    Each row gets the corrected x(t+1) and y(t), and the prediction's error, which is zero where y
    is missing. `state`, `covariance` and the `sensors`' statistics move on in place. `results`
    (3, rows, outputs) gets the predictions, and the innovation and its variance S in each
    correction. The errors of the `early_rows` come from the start, and are not fed back.

    The sources are places in the state followed by the present row of `signals`.
    """
    size, order, width = len(state), len(covariance), signals.shape[1]
    computed, n = len(W), len(sensor_variance)
    hidden, total = computed - n, order + computed
    uncertain = 0
    while uncertain < len(center) and regressor_sources[uncertain] < order:
        uncertain += 1
    mean, joint, column = np.empty(size + width), np.empty((total, total)), np.empty(total)
    z, values, outer = np.empty(len(center) + 1), simd.zeros(1, len(inner))[0], arrange_outputs(W)
    slopes = np.empty((computed, uncertain))
    z[-1] = 1.0
    for t in range(len(signals)):
        for i in range(size):
            mean[i] = state[i]
        for i in range(width):
            mean[size + i] = signals[t, i]
        for j in range(len(center)):
            z[j] = mean[regressor_sources[j]] - center[j]
        _linearize_branches(values, slopes, z, inner, W, pieces, shapes)
        _add_coupled_terms(values, slopes, z, factors, coefficients)
        for o in range(computed):
            mean[size + o] = output(values, outer, o)
        for o in range(n):
            results[PREDICTION, t, o] = mean[size + hidden + o]
        _join_covariance(joint, covariance, slopes, regressor_sources, process_variance)

        for o in range(n):
            measured, entry, error = signals[t, hidden + o], order + hidden + o, 0.0
            if not np.isnan(measured):
                error = measured - results[PREDICTION, t, o]
                innovation = measured - mean[size + hidden + o]
                prior = max(joint[entry, entry], 0.0)
                _track_white_noise(sensors, o, innovation, prior, adaptation_rate)
                noise = max(sensor_variance[o], sensors[WHITE_VARIANCE, o])
                if prior > 0:
                    _correct(mean, joint, column, entry, order, size, innovation, noise)
                if noise == 0:
                    mean[size + hidden + o] = measured
                results[INNOVATION, t, o], results[VARIANCE, t, o] = innovation, prior + noise
            signals[t, width - n + o] = error
            mean[size + width - n + o] = 0.0 if t < early_rows else error

        for o in range(computed):
            signals[t, o] = mean[size + o]
            if not (abs(signals[t, o]) <= OVERFLOW and np.isfinite(joint[order + o, order + o])):
                return t
        for i in range(size):
            state[i] = mean[state_sources[i]]
        _shift_covariance(covariance, joint, state_sources, size)
    return -1


@inlined
def _linearize_branches(
    values: Array, slopes: Array, z: Array, inner: Array, W: Array, pieces: Array, shapes: Array
) -> None:
    """Set `values` as `evaluate` does, and `slopes` to ∂f/∂z for the first regressors."""
    n, uncertain = slopes.shape
    for i in range(len(inner)):
        s = 0.0
        for j in range(len(z)):
            s += inner[i, j] * z[j]
        if i < n:
            values[i] = s
            for j in range(uncertain):
                slopes[i, j] = inner[i, j]
        else:
            values[i], slope = value_and_slope(s, pieces, shapes, i - n)
            for o in range(n):
                weight = W[o, i - n] * slope
                for j in range(uncertain):
                    slopes[o, j] += weight * inner[i, j]


@inlined
def _add_coupled_terms(
    values: Array, slopes: Array, z: Array, factors: Indices, coefficients: Array
) -> None:
    """Add each term to `values`, and its derivatives, by the product rule, to `slopes`."""
    (n, uncertain), degree = slopes.shape, factors.shape[1]
    for k in range(len(factors)):
        for place in range(degree):
            j = factors[k, place]
            if place > 0 and j >= uncertain:
                continue
            others = 1.0
            for other in range(degree):
                if other != place:
                    others *= z[factors[k, other]]
            for o in range(n):
                if place == 0:
                    values[o] += coefficients[k, o] * others * z[j]
                if j < uncertain:
                    slopes[o, j] += coefficients[k, o] * others


@inlined
def _join_covariance(
    joint: Array, covariance: Array, slopes: Array, sources: Indices, process_variance: Array
) -> None:
    """Set `joint` to J of step 1, where F has the `slopes` in the columns `sources`."""
    (computed, uncertain), order = slopes.shape, len(covariance)
    for i in range(order):
        for k in range(order):
            joint[i, k] = covariance[i, k]
    for o in range(computed):
        row = order + o
        for i in range(row + 1):
            total = 0.0
            for j in range(uncertain):
                total += slopes[o, j] * joint[i, np.uint64(sources[j])]
            joint[row, i] = joint[i, row] = total
        joint[row, row] += process_variance[o]
    for i in range(len(joint)):
        joint[i, i] *= 1 + _ROUNDING


@inlined
def _track_white_noise(
    sensors: Array, o: int, innovation: float, prior: float, rate: float
) -> None:
    """Move on the running estimate of the white noise's variance in sensor `o`.

    White noise of variance R gives ``E (e(t) − 2 e(t−1) + e(t−2))² = 6 R``, and a slow disturbance
    next to nothing. What the predictions' own variances, such as `prior`, account for is left out.
    """
    last_error, last_prior = sensors[LAST_ERROR, o], sensors[LAST_PRIOR, o]
    change = innovation - 2 * last_error + sensors[OLDER_ERROR, o]
    explained = _EXPLAINED * (prior + 4 * last_prior + sensors[OLDER_PRIOR, o])
    if rate > 0 and not np.isnan(change):
        white = max(change * change - explained, 0.0) / 6
        sensors[WHITE_VARIANCE, o] += rate * (white - sensors[WHITE_VARIANCE, o])
    sensors[OLDER_ERROR, o], sensors[OLDER_PRIOR, o] = last_error, last_prior
    sensors[LAST_ERROR, o], sensors[LAST_PRIOR, o] = innovation, prior


@inlined
def _correct(
    mean: Array,
    joint: Array,
    column: Array,
    entry: int,
    order: int,
    size: int,
    innovation: float,
    noise: float,
) -> None:
    """Condition `mean` and `joint` on a measurement of `entry`, with the variance `noise`.

    `mean` also has the state's known entries, from `order` to `size`. `column` is scratch space.
    """
    variance = joint[entry, entry] + noise
    deviation = np.sqrt(variance)
    for i in range(len(joint)):
        column[i] = joint[entry, i] / deviation
    for i in range(len(joint)):
        weight = column[i]
        mean[i if i < order else i - order + size] += weight * innovation / deviation
        for k in range(len(joint)):
            joint[i, k] -= weight * column[k]
    for i in range(len(joint)):  # the same, without the cancellation that a precise sensor causes
        joint[entry, i] = joint[i, entry] = column[i] * noise / deviation


@inlined
def _shift_covariance(covariance: Array, joint: Array, sources: Indices, size: int) -> None:
    """Pick the next state's `covariance` out of `joint`, which lacks the state's known entries."""
    order = len(covariance)
    for i in range(order):
        row = sources[i] if sources[i] < size else sources[i] - size + order
        for k in range(order):
            column = sources[k] if sources[k] < size else sources[k] - size + order
            covariance[i, k] = joint[np.uint64(row), np.uint64(column)]
