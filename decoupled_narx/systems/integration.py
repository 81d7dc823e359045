"""The compiled loops that integrate the Bouc-Wen oscillator.

`linear` is (m, c, k), `loop` is (α, β, γ, δ, ν) and `state` is (y, v, z).
"""

import math

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.compilation import compiled, inlined


@inlined
def _hysteresis_rate(v: float, z: float, loop: tuple[float, ...]) -> float:
    alpha, beta, gamma, delta, nu = loop
    power = abs(z) if nu == 1 else abs(z) ** nu
    return alpha * v - beta * (gamma * abs(v) * math.copysign(power, z) + delta * v * power)


@compiled
def newmark(
    force: Array,
    state: tuple[float, ...],
    linear: tuple[float, ...],
    loop: tuple[float, ...],
    h: float,
) -> tuple[Array, tuple[float, float, float]]:
    """Trapezoidal steps of length h. The end state is NaN if one of them cannot be solved."""
    m, c, k = linear
    y, v, z = state
    half = h / 2
    inertia = m + half * (c + half * k)
    displacement = np.full(len(force), y)
    for t in range(1, len(force)):
        # Each variable is what the start of the step contributes, plus h/2 times its final rate.
        y_part = y + half * v
        momentum = m * v + half * (force[t - 1] + force[t] - c * v - k * (y + y_part) - z)
        z_part = z + half * _hysteresis_rate(v, z, loop)
        for _ in range(200):
            v = (momentum - half * z) / inertia
            previous, z = z, z_part + half * _hysteresis_rate(v, z, loop)
            if abs(z - previous) <= 1e-13 * (abs(previous) + abs(z_part)) < math.inf:
                break
        else:
            return displacement, (math.nan, math.nan, math.nan)
        y = displacement[t] = y_part + half * v
    return displacement, (y, v, z)


@compiled
def runge_kutta(
    force: Array,
    state: tuple[float, ...],
    linear: tuple[float, ...],
    loop: tuple[float, ...],
) -> Array:
    """The displacement at each sample, by classical steps that need no iteration.

    Time counts in samples.
    Row t of `force` (samples − 1, 2 steps + 1) holds it at each half step from sample t to t + 1.
    """
    m, c, k = linear
    y, v, z = state
    steps = force.shape[1] // 2
    h = 1 / steps
    displacement = np.full(len(force) + 1, y)
    for t in range(len(force)):
        for step in range(steps):
            dy = dv = dz = y_sum = v_sum = z_sum = 0.0
            for halves, weight in (0, 1.0), (1, 2.0), (1, 2.0), (2, 1.0):
                ahead = halves * h / 2
                y_at, v_at, z_at = y + ahead * dy, v + ahead * dv, z + ahead * dz
                dy, dz = v_at, _hysteresis_rate(v_at, z_at, loop)
                dv = (force[t, 2 * step + halves] - c * v_at - k * y_at - z_at) / m
                y_sum, v_sum, z_sum = y_sum + weight * dy, v_sum + weight * dv, z_sum + weight * dz
            y, v, z = y + h / 6 * y_sum, v + h / 6 * v_sum, z + h / 6 * z_sum
        displacement[t + 1] = y
    return displacement


@compiled
def follow_displacement(y: Array, loop: tuple[float, ...], steps: int) -> Array:
    """z along the displacement `y`, from zero, by so many midpoint `steps` a sample.

    A `BoucWenElement` cannot stand in: it needs γ + δ > 0, and the benchmark's loop hardens.
    """
    forces, z = np.zeros(len(y)), 0.0
    for t in range(1, len(y)):
        move = (y[t] - y[t - 1]) / steps
        for _ in range(steps):
            z += _hysteresis_rate(move, z + _hysteresis_rate(move, z, loop) / 2, loop)
        forces[t] = z
    return forces
