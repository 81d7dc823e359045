"""Hysteresis that nobody here wrote: OpenSeesPy's uniaxial materials, under two histories.

A material is trained on a standard protocol, with two cycles at each of six growing amplitudes. It
is tested, virgin again, on a history like an earthquake's. OpenSeesPy is installed separately.
"""

import numpy as np
from scipy.signal import lfilter

from benchmarks.datasets import Array, Dataset, Trial

_ENVELOPE = 0.6, 0.6, 1.0, 1.5, 1.15, 4.0, 0.9, 8.0  # force and displacement, four times
_PINCHING = 0.4, 0.25, 0.05
_DAMAGE = *(0.5, 0.1, 0.3, 0.2, 0.6), *(0.3, 0.2, 1.0, 1.0, 0.4), *(0.2, 0.0, 1.0, 1.0, 0.3)
_BACKBONE = 1.0, 1.0, 1.2, 3.0, 1.25, 7.0

# Each yields near a force of 1 and a displacement of 1.
MATERIALS: dict[str, tuple[object, ...]] = {
    "Steel01": (1.0, 1.0, 0.05, 0.02, 1.0, 0.02, 1.0),
    "Steel02": (1.0, 1.0, 0.02, 18.0, 0.925, 0.15),
    "Hardening": (1.0, 1.0, 0.01, 0.04),
    "BoucWen": (0.05, 1.0, 1.5, 0.3, 0.7, 1.0, 0.0, 0.01, 0.02),
    "Hysteretic": (*_BACKBONE, *(-v for v in _BACKBONE), 0.6, 0.3, 0.0, 0.0, 0.2),
    "Pinching4": (*_ENVELOPE, *_PINCHING, *_DAMAGE, 10.0, "energy"),
    "SelfCentering": (1.0, 0.1, 1.0, 0.6),
    "SAWS": (1.0, 0.15, 4.0, 1.2, 0.06, -0.05, 1.2, 0.04, 0.7, 1.1),
}

_AMPLITUDES = 0.5, 1, 2, 3, 4, 5
_STEP = 0.08  # the mean distance between the protocol's samples
_SUBSTEPS = 10
_TEST_SAMPLES = 2000


def load_material(name: str, seed: int = 0) -> Dataset:
    """The two histories of one of `MATERIALS`. The training force has 0.5% of noise."""
    rng = np.random.default_rng(seed)
    u, test_u = cyclic_protocol(rng), earthquake(rng)
    y = respond(name, MATERIALS[name], u)
    y += 0.005 * y.std() * rng.normal(size=len(y))
    test = Trial(test_u, respond(name, MATERIALS[name], test_u), init=0)
    return Dataset([(u, y)], {"earthquake": test}, None, "RMSE / std")


def cyclic_protocol(rng: np.random.Generator) -> Array:
    """Growing cycles, in steps of slightly uneven length."""
    turns = [0.0, *(sign * size for size in _AMPLITUDES for sign in (1, -1, 1, -1)), 0.0]
    travelled = np.concatenate([[0], np.cumsum(np.abs(np.diff(turns)))])
    steps = _STEP * rng.uniform(0.8, 1.2, int(travelled[-1] / _STEP))
    return np.interp(np.cumsum(steps) - steps[0], travelled, turns)


def earthquake(rng: np.random.Generator) -> Array:
    """Two modes under noise that swells and fades, up to 0.95 of the protocol's amplitude."""
    time = np.linspace(0, 1, _TEST_SAMPLES)
    shaking = rng.normal(size=_TEST_SAMPLES) * time**2 * np.exp(-6 * time)
    poles = [np.exp(w * (-0.15 + 1j * sign)) for w in (0.05, 0.2) for sign in (1, -1)]
    u = lfilter([1], np.poly(poles).real, shaking)
    return 0.95 * _AMPLITUDES[-1] * u / np.abs(u).max()


def respond(name: str, arguments: tuple[object, ...], u: Array, substeps: int = _SUBSTEPS) -> Array:
    """The force of a virgin material along `u`, with so many `substeps` between two samples."""
    import openseespy.opensees as opensees

    opensees.wipe()
    opensees.uniaxialMaterial(name, 1, *arguments)
    opensees.testUniaxialMaterial(1)
    y = np.empty(len(u))
    for t, (before, now) in enumerate(zip([0.0, *u], u, strict=False)):
        for strain in np.linspace(before, now, substeps + 1)[1:]:
            opensees.setStrain(float(strain))
        y[t] = opensees.getStress()
    return y
