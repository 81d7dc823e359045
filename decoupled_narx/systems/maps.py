"""Two difference equations on which the choice of loss decides the result."""

import math

import numpy as np

from decoupled_narx.base.arrays import Array, magnitude
from decoupled_narx.base.compilation import compiled
from decoupled_narx.data.record import Record
from decoupled_narx.data.signals import Seed, random_steps, sample_count


def chen(
    n_samples: int = 1000, *, process_noise: float = 0.0, output_noise: float = 0.0, seed: Seed = 0
) -> Record:
    """The system of Chen, Billings and Grant (1990), driven from rest by random steps.

    The input is standard normal, with each value held for 5 samples. The output is y = x + w, with

        x(t) = (0.8 − 0.5 exp(−x(t−1)²)) x(t−1) − (0.3 + 0.9 exp(−x(t−1)²)) x(t−2)
               + u(t−1) + 0.2 u(t−2) + 0.1 u(t−1) u(t−2) + v(t).

    Parameters
    ----------
    n_samples : int
        The length of the record.
    process_noise, output_noise : float
        The standard deviations of the white noises v and w.
    seed : int or numpy.random.Generator
        Decides the input and the noise. The input does not depend on the noise levels.
    """
    rng = np.random.default_rng(seed)
    u = random_steps(n_samples, hold=5, seed=rng)
    v = rng.normal(0, magnitude(process_noise, "process_noise"), n_samples)
    w = rng.normal(0, magnitude(output_noise, "output_noise"), n_samples)
    return Record(u, _chen(u, v) + w)


def logistic_map(
    n_samples: int = 300,
    *,
    theta: float = 3.78,
    start: float = 0.5,
    output_noise: float = 0.0,
    seed: Seed = 0,
) -> Record:
    """The time series y(t) = θ y(t−1) (1 − y(t−1)), which is chaotic at the default θ.

    Parameters
    ----------
    n_samples : int
        The length of the record.
    theta : float
        The growth rate θ, from 0 to 4.
    start : float
        The first value, from 0 to 1.
    output_noise : float
        The standard deviation of white noise that is added afterwards.
    seed : int or numpy.random.Generator
        Decides the noise.
    """
    if magnitude(theta, "theta") > 4 or magnitude(start, "start") > 1:
        raise ValueError(f"the map diverges unless theta ≤ 4 and start ≤ 1, not {theta}, {start}")
    y = _logistic(sample_count(n_samples), float(theta), float(start))
    w = np.random.default_rng(seed).normal(0, magnitude(output_noise, "output_noise"), n_samples)
    return Record(None, y + w)


@compiled
def _chen(u: Array, v: Array) -> Array:
    x = np.empty(len(u))
    x1 = x2 = u1 = u2 = 0.0
    for t in range(len(u)):
        bump = math.exp(-x1 * x1)
        drive = u1 + 0.2 * u2 + 0.1 * u1 * u2
        x[t] = (0.8 - 0.5 * bump) * x1 - (0.3 + 0.9 * bump) * x2 + drive + v[t]
        x1, x2, u1, u2 = x[t], x1, u[t], u1
    return x


def _logistic(n_samples: int, theta: float, start: float) -> Array:
    """Not compiled: chaos would turn reordered arithmetic into another series on each machine."""
    y = [start]
    for _ in range(n_samples - 1):
        y.append(theta * y[-1] * (1 - y[-1]))
    return np.array(y)
