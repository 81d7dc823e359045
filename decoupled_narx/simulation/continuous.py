"""Integrating a differential equation in one output on sampled inputs.

The equation of order n is ``y⁽ⁿ⁾ = Σ_k c_k dʲφ_k/dtʲ``, where each term has its own j < n and its
own function φ of y, y′ and the inputs. It is integrated in observer form,

    y = x_1,    x_i′ = x_{i+1} + Σ c_k φ_k over the terms with j = n − i,

which never differentiates an input, so that an input may jump.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.base.compilation import compiled, inlined

type Between = Literal["held", "smooth"]

STEPS = 4  # of the classical Runge–Kutta method, in each sample
DRAG, FRICTION = 1, 2


class Term(NamedTuple):
    """The time `derivative` of ``φ = y^output · y′^velocity · u^power``, for u the `input`.

    With the `law` DRAG, φ has the factor |y′|, and with FRICTION it has ``tanh(y′ / width)``. A
    term that reads y′ has no derivative, and needs an order of at least 2.
    """

    output: int = 0
    velocity: int = 0
    power: int = 0
    input: int = 0
    law: int = 0
    derivative: int = 0


@dataclass(frozen=True, eq=False)
class Drive:
    """The `inputs` (samples, k), with what they do `between` their samples."""

    inputs: Array
    between: Between

    @cached_property
    def stages(self) -> Array:
        """The inputs (steps, 3, k) at the start, the middle and the end of each step."""
        samples = len(self.inputs)
        if self.between == "held":
            return np.repeat(np.repeat(self.inputs[:-1], STEPS, axis=0)[:, None], 3, axis=1)
        spline = make_interp_spline(np.arange(samples), self.inputs, min(5, samples - 1))
        halves = spline(np.arange(2 * STEPS * (samples - 1) + 1) / (2 * STEPS))
        return np.stack([halves[:-1:2], halves[1::2], halves[2::2]], axis=1)


def integrate(
    terms: Sequence[Term], weights: Array, state: Array, drive: Drive, dt: float, width: float
) -> Array:
    """y at each step, from the first `state` (n,), for samples that are `dt` apart."""
    table = np.array(terms, dtype=np.int64).reshape(-1, len(Term._fields))
    return _integrate(table, weights.copy(), state.copy(), drive.stages, dt / STEPS, width)


def read_samples(steps: Array, delay: float) -> Array:
    """The values at each sample, `delay` samples late, of a signal that is known at the `steps`.

    They lie on the cubic through the four nearest steps. The first and the last value hold outside.
    """
    whole, f = divmod(-delay * STEPS, 1)
    before, after = -f * (f - 1) * (f - 2) / 6, (f + 1) * f * (f - 1) / 6
    weights = before, (f + 1) * (f - 1) * (f - 2) / 2, -(f + 1) * f * (f - 2) / 2, after
    at = np.arange(0, len(steps), STEPS) + int(whole)
    return np.array(weights) @ steps.take(at + np.arange(-1, 3)[:, None], mode="clip")


@inlined
def _evaluate(table: Indices, k: int, y: float, v: float, u: Array, width: float) -> float:
    value = 1.0
    for _ in range(table[k, 0]):
        value *= y
    for _ in range(table[k, 1]):
        value *= v
    for _ in range(table[k, 2]):
        value *= u[table[k, 3]]
    if table[k, 4] == DRAG:
        value *= abs(v)
    elif table[k, 4] == FRICTION:
        value *= math.tanh(v / width)
    return value


@compiled
def _integrate(
    table: Indices, weights: Array, x: Array, stages: Array, h: float, width: float
) -> Array:
    n = len(x)
    y = np.full(len(stages) + 1, x[0])
    at, rates, total = np.zeros(n + 1), np.zeros(n), np.zeros(n)
    ranks = np.argsort(-table[:, 5])  # the terms that make up y′ come first
    for step in range(len(stages)):
        for stage in range(4):
            halves = (stage + 1) // 2
            u = stages[step, halves]
            for i in range(n):
                at[i] = x[i] + halves * h / 2 * rates[i]
            for i in range(n):
                rates[i] = at[i + 1]
            for k in ranks:
                term = _evaluate(table, k, at[0], rates[0], u, width)
                rates[n - 1 - table[k, 5]] += weights[k] * term
            for i in range(n):
                total[i] += rates[i] * (2 if halves == 1 else 1)
        for i in range(n):
            x[i] += h / 6 * total[i]
            total[i] = 0.0
        y[step + 1] = x[0]
    return y
