"""How many digits a printed model needs, and what it costs to have fewer."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.display.spelling import choose_terms, in_own_variable
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.model.coverage import Coverage
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.response import filter_response, return_difference

_CYCLES = np.geomspace(1e-4, np.pi, 500) / (2 * np.pi)
_LEAST_CANCELLATION = 10
_POINTS = 200


def needed_digits(model: Definition) -> int:
    """Six significant digits, and more where terms cancel or the feedback amplifies rounding."""
    return int(np.clip(np.ceil(3 + np.log10(_loop_gain(model) * _cancellation(model))), 6, 17))


def rounding_error(model: Definition, printed: StaticMap, digits: int) -> float:
    """About how far rounding the `printed` map to `digits` can move the free run of `model`.

    It is the change of the map at typical regressors, times the peak gain of the feedback, and
    relative to the outputs' spread.
    """
    z, spread = _sample_regressors(model)
    rounded = np.vectorize(partial(_round, digits=digits), otypes=[float])
    if printed.kind == "coupled":
        values = printed.evaluate_rounded(z, rounded)
    else:
        values = _evaluate_printed(printed, model, z, rounded)
    change = np.sqrt(np.mean((values - printed(z)) ** 2, axis=0))
    return float(_loop_gain(model) * (change / spread).max())


def _evaluate_printed(
    f: DecoupledFunction, model: Definition, z: Array, rounded: Callable[[ArrayLike], Array]
) -> Array:
    """The values at `z` of `f` in its printed terms and variables, with all numbers `rounded`."""

    def apply(filters: Array) -> Array:
        weights = np.zeros(filters.shape)
        for row, exact in zip(weights, filters, strict=True):
            for term, coefficient in choose_terms(exact, model).items():
                row += rounded(coefficient) * term.weights(len(row))
        return z @ weights.T

    if not f.branches:
        return rounded(f.c) + apply(f.A)
    centers, scales = rounded([(g.center, g.scale) for g in f.branches]).T
    in_s = list(map(in_own_variable, f.branches))
    outer = DecoupledFunction(np.eye(len(in_s)), f.W, in_s, c=f.c)
    return apply(f.A) + outer.evaluate_rounded((apply(f.V.T) - centers) / scales, rounded)


def _round(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def _sample_regressors(model: Definition) -> tuple[Array, Array]:
    """Typical regressors, standard normal without training data, and the spread of the map."""
    if model.coverage:
        return model.sample_points(_POINTS), model.coverage.output_spread
    z = np.random.default_rng(0).normal(size=(_POINTS, len(model.lags)))
    return z, output_scale(model.function(z))


def _loop_gain(model: Definition) -> float:
    """The peak of ``‖(I − A(ω))⁻¹‖``, by which the feedback amplifies an error of the map.

    States and outputs are measured in their spreads.
    """
    _, spread = _sample_regressors(model)
    loop = return_difference(filter_response(model.lags, model.function.A, _CYCLES))
    smallest = np.linalg.svd(loop * spread / spread[:, None], compute_uv=False).min()
    return float(1 / max(smallest, 1e-17))


def _cancellation(model: Definition) -> float:
    """How many times larger than its spread the terms of one of the model's sums can be."""
    f, coverage = model.function, model.coverage
    if coverage:
        found = f.cancellation(coverage.regressors.T, coverage.output_spread)
        found = max(found, _origin_offset(model.lags, coverage))
    else:  # only the offsets of the branches are known
        found = f.cancellation(np.zeros((1, f.n_inputs)), np.full(f.n_outputs, np.inf))
    return max(found, _LEAST_CANCELLATION)


def _origin_offset(lags: Lags, coverage: Coverage) -> float:
    """How many times larger than its range in training a memory element's origin can be."""
    origins = np.zeros(lags.n_channels)
    origins[lags.memory_columns] = [abs(element.origin) for element in lags.elements]
    ranges = np.ptp(coverage.regressors, axis=1)
    return float((origins[lags.channel] / np.where(ranges > 0, ranges, np.inf)).max())
