"""Multiplying a model out into a coupled polynomial."""

import math
from dataclasses import replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.model.definition import Definition

_CHECKED_POINTS = 64


def expand[AnyModel: Definition](model: AnyModel, tolerance: float) -> AnyModel:
    """The coupled model that equals `model` within the ranges of its branches."""
    f, coverage = model.function, model.coverage
    if f.kind == "coupled":
        return model
    polynomial = f.expand(natural_origin(model))
    model = replace(model, doubt=None)  # the held-out errors were those of branches with tails
    if coverage is None:
        return replace(model, function=polynomial)
    z = model.sample_points(_CHECKED_POINTS)
    tailless = replace(f, branches=tuple(replace(g, edge=math.inf) for g in f.branches))
    error = np.max(np.abs(polynomial(z) - tailless(z)).mean(axis=0) / coverage.output_spread)
    if not error <= tolerance:
        raise ValueError(
            f"the expanded terms cancel so much that rounding changes the output by {error:.1e} of "
            f"its spread, past the tolerance of {tolerance:g}; keep the decoupled form"
        )
    coverage = replace(coverage, branches=coverage.branches[:0], shares=coverage.shares[:, :0])
    return replace(model, function=polynomial, coverage=replace(coverage, account=None))


def natural_origin(model: Definition) -> Array:
    """The point to take powers about: zero, unless an offset would make the terms cancel."""
    f, coverage = model.function, model.coverage
    zero = np.zeros(f.n_inputs)
    if coverage is not None:
        far = coverage.mean**2 > coverage.covariance.diagonal()
        return coverage.mean if far.any() else zero
    if not f.branches:
        return f.center
    # Without training data, take the point nearest to zero where each branch has s = 0.
    centers, scales = np.transpose([(g.center, g.scale) for g in f.branches])
    if (np.abs(centers) <= scales).all():
        return zero
    return np.linalg.lstsq((f.V / scales).T, centers / scales)[0].astype(np.float64)
