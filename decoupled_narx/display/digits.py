"""How many digits a printed model needs, and what it costs to have fewer."""

import numpy as np
from numpy.polynomial.polynomial import polyval

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.cases import branch_cases
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.model.definition import Definition

_POINTS = 200


def needed_digits(model: Definition) -> int:
    """Six significant digits, and more where terms cancel or the feedback amplifies rounding."""
    return int(np.clip(np.ceil(3 + np.log10(_loop_gain(model) * _cancellation(model))), 6, 17))


def rounding_error(model: Definition, printed: StaticMap, digits: int) -> float:
    """About how far rounding the `printed` map to `digits` can move the free run of `model`.

    It is the change of the map at typical regressors, times the peak gain of the feedback, and
    relative to the outputs' spread.
    """
    if model.coverage:
        z, spread = model.sample_points(_POINTS), model.coverage.output_spread
    else:
        z = np.random.default_rng(0).normal(size=(_POINTS, printed.n_inputs))
        spread = printed(z).std(axis=0) + 1e-300
    change = np.sqrt(np.mean((_evaluate_rounded(printed, z, digits) - printed(z)) ** 2, axis=0))
    return float(_loop_gain(model) * (change / spread).max())


def _evaluate_rounded(f: StaticMap, z: Array, digits: int) -> Array:
    """The values at `z` of the equations as they are printed with so many `digits`."""
    rounded = np.vectorize(lambda value: float(f"{value:.{digits}g}"), otypes=[float])
    if f.kind == "coupled":
        return Polynomial(f.exponents, rounded(f.coefficients), rounded(f.center))(z)
    values = rounded(f.c) + z @ rounded(f.A).T
    for branch, x, weights in zip(f.branches, (z @ rounded(f.V)).T, rounded(f.W).T, strict=True):
        g = np.zeros(len(x))
        for case in reversed(branch_cases(branch, tails=True)):
            w = x - rounded(case.origin)
            if case.rate:
                w = np.tanh(rounded(case.rate) * w)
            g = np.where(x < rounded(case.end), polyval(w, rounded(case.coefficients)), g)
        values += np.outer(g, weights)
    return values


def _loop_gain(model: Definition) -> float:
    """The peak of 1 / |1 − A(ω)|, by which an output's own feedback amplifies an error in it."""
    lags = model.lags
    reads_itself = lags.channel == np.arange(lags.n_outputs)[:, None]
    feedback = np.where(reads_itself, model.function.A, 0.0)
    delays = np.exp(-1j * np.outer(lags.delay, np.geomspace(1e-4, np.pi, 500)))
    return float(1 / max(np.abs(1 - feedback @ delays).min(), 1e-17))


def _cancellation(model: Definition) -> float:
    """How many times larger than its spread the terms of one of the model's sums can be."""
    f, coverage = model.function, model.coverage
    seen = coverage.regressors.T if coverage else np.zeros((1, f.n_inputs))
    spread = coverage.output_spread if coverage else np.inf
    if f.kind == "coupled":
        reach = np.abs(seen - f.center).max(axis=0)
        terms = Polynomial(f.exponents, np.abs(f.coefficients))(reach)
        sizes = (terms + np.abs(f.A) @ np.abs(f.center)) / spread
    else:
        matrix, offset = f.inner_map(f.center)
        sizes = np.abs(offset) + np.abs(matrix) @ np.abs(seen).max(axis=0)
        sizes[: f.n_outputs] /= spread
    return float(sizes.max(initial=10))
