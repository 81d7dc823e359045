"""Simulated plants. Each maps an input to an output, from rest."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np
from scipy.signal import lfilter

from benchmarks.datasets import Array

Block = Callable[[Array], Array]


def series(*blocks: Block) -> Block:
    """The blocks one after another."""
    return lambda u: reduce(lambda signal, block: block(signal), blocks, u)


def lag(*times: float, delay: int = 1) -> Block:
    """First-order lags in series, with these time constants in samples, after a dead time."""
    a = np.poly(np.exp(-1 / np.array(times)))
    return partial(lfilter, [0] * delay + [a.sum()], a, axis=0)


def resonances(damping: float, *frequencies: float) -> Block:
    """Modes in parallel, of alternating sign, at these radians per sample."""

    def mode(u: Array, w: float) -> Array:
        radius = np.exp(-damping * w)
        return lfilter([0, 0.2 * w], [1, -2 * radius * np.cos(w), radius**2], u)

    return lambda u: sum((-1) ** k * mode(u, w) for k, w in enumerate(frequencies))


def flow(rates: Callable[..., Sequence[float]], order: int, dt: float, outputs: int = 1) -> Block:
    """The first states of ``x' = rates(*x, *u)``, by ten semi-implicit Euler steps a sample."""

    def run(u: Array) -> Array:
        x, y = [0.0] * order, []
        for row in u.reshape(len(u), -1).tolist():
            y.append(x[:outputs])
            for i in [*range(order)][::-1] * 10:
                x[i] += dt / 10 * rates(*x, *row)[i]
        return np.squeeze(y)

    return run


def saturation(u: Array) -> Array:
    """Clipping, at different levels on the two sides."""
    return np.clip(u, -0.9, 0.6)


def dead_zone(u: Array) -> Array:
    """No response to a small input."""
    return u - np.clip(u, -0.4, 0.4)


def backlash(u: Array) -> Array:
    """An output that follows once the play is taken up."""
    y = np.zeros(len(u))
    for t in range(1, len(u)):
        y[t] = np.clip(y[t - 1], u[t] - 0.3, u[t] + 0.3)
    return y


def _root(x: float) -> float:
    return max(x, 0) ** 0.5


def _smooth_sign(v: float) -> float:
    return v / (abs(v) + 0.03)


PLANTS: dict[str, Block] = {
    "saturation, lag": series(saturation, lag(4, 2)),
    "resonance, saturation": series(resonances(0.1, 0.5), saturation),
    "lag, saturation, resonance": series(lag(2), saturation, resonances(0.08, 0.4)),
    "dead zone, lag": series(dead_zone, lag(6)),
    "lag, dead zone": series(lag(3, 1), dead_zone),
    "backlash, lag": series(backlash, lag(5)),
    "lag, backlash": series(lag(4), backlash),
    "resonance, backlash": series(resonances(0.1, 0.3), backlash),
    "dead time 17, linear": lag(8, 3, delay=17),
    "dead time 30, valve": series(np.tanh, lag(10, delay=30)),
    "dead time 6, exponential sensor": series(lag(5, 2, delay=6), np.exp),
    "rectifier, lag": series(np.abs, lag(3)),
    "lag, quantiser": series(lag(4), lambda y: np.round(3 * y) / 3),
    "integrator, linear": series(lag(3), np.cumsum),
    "dead zone, integrator": series(dead_zone, lag(2), np.cumsum),
    "mass with dry friction": flow(lambda q, v, u: (v, u - v - 0.3 * _smooth_sign(v)), 2, 0.2),
    "spring with dry friction": flow(
        lambda q, v, u: (v, u - q - 0.1 * v - 0.25 * _smooth_sign(v)), 2, 0.4
    ),
    "motor with Stribeck friction": flow(
        lambda v, u: (u - 0.6 * v - (0.2 + 0.2 / (1 + 25 * v * v)) * _smooth_sign(v),), 1, 0.3
    ),
    "Dahl friction": flow(lambda z, v: (v * (1 - z * np.sign(v)),), 1, 0.3),
    "rate limit": flow(lambda y, u: (min(max(2 * (u - y), -0.5), 0.8),), 1, 0.3),
    "hardening spring": flow(lambda q, v, u: (v, u - q - 0.3 * v - 0.4 * q**3), 2, 0.4),
    "pendulum": flow(lambda q, v, u: (v, 0.3 * u - np.sin(q) - 0.3 * v), 2, 0.4),
    "end stop": flow(lambda q, v, u: (v, u - q - 0.4 * v - 5 * max(q - 0.5, 0)), 2, 0.3),
    "quadratic drag": flow(lambda q, v, u: (v, u - q - 0.05 * v - 0.6 * v * abs(v)), 2, 0.4),
    "three resonances, linear": resonances(0.02, 0.3, 0.8, 1.4),
    "five resonances, soft actuator": series(np.tanh, resonances(0.02, 0.2, 0.5, 0.9, 1.3, 1.9)),
    "radiating heater": flow(
        lambda a, b, u: (b - a, (1 + 0.3 * u) ** 2 - 0.3 * b - 0.2 * b**4), 2, 0.1
    ),
    "fermenter": flow(lambda s, u: ((1 + 0.3 * u) * (2 - s) - 2 * s / (0.3 + s),), 1, 0.15),
}

# These take as many inputs as the number says.
SEVERAL: dict[str, tuple[int, Block]] = {
    "two tanks": (
        2,
        flow(
            lambda a, b, p, q: (1 + 0.3 * p - _root(a), 0.6 * _root(a) + 0.2 * q - _root(b)),
            *(2, 0.3, 2),
        ),
    ),
    "mixer": (3, flow(lambda c, f, h, g: ((1 + 0.3 * f) * (h - c) + 0.2 * g,), 1, 0.2)),
    "one of four inputs acts": (4, series(lambda u: u[:, 2], saturation, lag(5, delay=4))),
    "four zones": (
        5,
        flow(
            lambda a, b, c, d, p, q, r, s, fan: (
                p + 0.4 * b - (1.2 + 0.3 * fan) * a,
                np.tanh(q) + 0.4 * (a + c) - 1.3 * b,
                r + 0.4 * d - c - 0.2 * c**3,
                s * (1 + 0.2 * fan) + 0.3 * c - d,
            ),
            *(4, 0.25, 4),
        ),
    ),
}
