"""The development sets, on which defaults are decided: measured, DaISy and simulated.

Each simulated plant takes its turn at a record length, a noise level and a way in which its test
differs from its training. Tests are free of noise.
"""

import numpy as np
from scipy.signal import butter, lfilter

from benchmarks import datasets
from benchmarks.datasets import MEASURED, Array, Dataset, Trial
from benchmarks.plants import PLANTS, SEVERAL

DAISY = ("glassfurnace", "dryer2", "dryer", "cstr")
SIMULATED = (*PLANTS, *SEVERAL)
GROUPS = {"measured": MEASURED, "DaISy": DAISY, "simulated": SIMULATED}

_SAMPLES = 700, 1500, 2500
_NOISE = 0.02, 0.05, 0.2, 0.01, 0.1  # relative to the output's spread
_CHANGES = "amplitude", "spectrum", "length", "drift"
_TEST_SAMPLES, _LONG_TEST_SAMPLES = 2000, 10_000
_LOUDER = 1.4
_DRIFT = 0.3  # the training output gets a ramp from minus to plus so many of its spreads
_HOLD = 7


def load(name: str) -> Dataset:
    """One of the sets in `GROUPS`."""
    return _simulate(name) if name in SIMULATED else datasets.load(name)


def describe(name: str) -> str:
    """The name of a set, with the way in which its test differs if it is simulated."""
    if name not in SIMULATED:
        return name
    return f"{name} ({_CHANGES[SIMULATED.index(name) % len(_CHANGES)]})"


def _simulate(name: str) -> Dataset:
    turn = SIMULATED.index(name)
    inputs, plant = SEVERAL.get(name) or (1, PLANTS[name])
    samples, noise, change = (own[turn % len(own)] for own in (_SAMPLES, _NOISE, _CHANGES))
    rng, smooth = np.random.default_rng(turn), turn // len(_CHANGES) % 2 == 1

    u = _excite(samples, inputs, smooth, rng)
    y = plant(u).reshape(samples, -1)
    disturbance = noise * rng.normal(size=y.shape)
    if change == "drift":
        disturbance += np.linspace(-_DRIFT, _DRIFT, samples)[:, None]

    length = _LONG_TEST_SAMPLES if change == "length" else _TEST_SAMPLES
    test_u = _excite(length, inputs, smooth != (change == "spectrum"), rng)
    if change == "amplitude":
        test_u *= _LOUDER
    test = Trial(test_u, plant(test_u).reshape(length, -1))
    return Dataset([(u, y + y.std(axis=0) * disturbance)], {"test": test}, None, "RMSE / std")


def _excite(samples: int, inputs: int, smooth: bool, rng: np.random.Generator) -> Array:
    """Low-pass noise if `smooth`, and else random steps, with a spread of 1."""
    if smooth:
        u = lfilter(*butter(2, 0.3), rng.normal(size=(samples, inputs)), axis=0)
    else:
        levels = rng.uniform(-1, 1, size=(samples // _HOLD + 1, inputs))
        u = np.repeat(levels, _HOLD, axis=0)[:samples]
    return np.squeeze(u / u.std())
