"""Multiplying a model out into a coupled polynomial."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.functions.polynomial import Polynomial

if TYPE_CHECKING:
    from decoupled_narx.model.narx import Model

_CHECKED_POINTS = 64


def expand(model: "Model", tolerance: float) -> "Model":
    """The coupled model that equals `model` within the ranges of its branches."""
    f, coverage = model.function, model.coverage
    if isinstance(f, Polynomial):
        return model
    polynomial = f.expand(natural_origin(model))
    if coverage is None:
        return replace(model, function=polynomial)
    z = model.sample_points(_CHECKED_POINTS)
    tailless = DecoupledFunction(
        f.V, f.W, [replace(g, edge=math.inf) for g in f.branches], f.A, f.c
    )
    error = np.max(np.abs(polynomial(z) - tailless(z)).mean(axis=0) / coverage.output_spread)
    if not error <= tolerance:
        raise ValueError(
            f"the expanded terms cancel so much that rounding changes the output by {error:.1e} of "
            f"its spread, past the tolerance of {tolerance:g}; keep the decoupled form"
        )
    coverage = replace(coverage, branches=coverage.branches[:0], shares=coverage.shares[:, :0])
    return replace(model, function=polynomial, coverage=coverage)


def natural_origin(model: "Model") -> Array:
    """The point to take powers about: zero, unless an offset would make the terms cancel."""
    f, coverage = model.function, model.coverage
    if coverage is not None:
        far = coverage.mean**2 > coverage.covariance.diagonal()
        return coverage.mean if far.any() else np.zeros(f.n_inputs)
    if isinstance(f, Polynomial):
        return f.center
    matrix, s = (part[f.n_outputs :] for part in f.inner_map(np.zeros(f.n_inputs)))
    if (np.abs(s) <= 1).all():
        return np.zeros(f.n_inputs)
    return np.linalg.lstsq(matrix, -s)[0].astype(np.float64)
