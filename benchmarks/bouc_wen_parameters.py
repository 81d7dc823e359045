"""Bouc-Wen parameters against the truth, their standard errors, and tracking by an inverse.

OpenSeesPy and the public data are optional: without them, their rows are left out.
"""

import importlib.util
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.integrate import odeint
from scipy.signal import lfilter

import decoupled_narx as dn
from benchmarks import datasets, materials
from benchmarks.datasets import Array
from benchmarks.section import Options, print_table

SPRING = {"stiffness": 20.0, "alpha": 0.1, "beta": 0.7, "gamma": 0.3, "n": 2.0}
OPENSEES_SPRINGS = (
    SPRING,
    {"stiffness": 1.0, "alpha": 0.05, "beta": 0.6, "gamma": -0.2, "n": 1.5},
    {"stiffness": 5.0, "alpha": 0.02, "beta": 0.3, "gamma": 0.7, "n": 1.0},
)

_SUBSTEPS = 100  # OpenSees takes implicit Euler steps, whose error would pass for the fit's
_NOISE = 0.005  # of the force's spread
_DRAWS = 200  # of the noise, for the scatter of the spring; a quarter as many for the oscillator

Rows = Iterator[Sequence[object]]


def growing_cycles(samples: int) -> Array:
    """Eight cycles that grow to five yield displacements of `SPRING`."""
    return np.linspace(0, 5, samples) * np.sin(np.linspace(0, 16 * np.pi, samples))


def spring_force(x: Array, spring: Mapping[str, float] = SPRING) -> Array:
    """The force of a virgin `spring` along `x`, by SciPy's integrator from turn to turn."""
    k, alpha, beta, gamma, n = spring.values()

    def slope(z: Array, _: float, direction: float) -> Array:
        return direction * (1 - np.abs(z) ** n * (beta * np.sign(z * direction) + gamma))

    path, z = np.append(0.0, x), np.zeros(len(x) + 1)
    directions = np.sign(np.diff(path))
    turns = [0, *(np.flatnonzero(np.diff(directions)) + 1), len(x)]
    for first, last in pairwise(turns):
        distances = np.abs(path[first : last + 1] - path[first])
        z[first : last + 1] = odeint(slope, z[first], distances, (directions[first],))[:, 0]
    return alpha * k * x + (1 - alpha) * k * z[1:]


def opensees_force(x: Array, spring: Mapping[str, float]) -> Array:
    """The force of OpenSees' BoucWen material, which takes γ before β, with no degradation."""
    k, alpha, beta, gamma, n = spring.values()
    return materials.respond(
        "BoucWen", (alpha, k, n, gamma, beta, 1.0, 0.0, 0.0, 0.0), x, _SUBSTEPS
    )


def oscillator_parameters(plant: dn.systems.BoucWen) -> dict[str, float]:
    """What `BoucWen.fit` should find for `plant`."""
    linear = {"mass": plant.mass, "damping": plant.damping, "stiffness": plant.stiffness}
    products = {"beta_gamma": plant.beta * plant.gamma, "beta_delta": plant.beta * plant.delta}
    return {**linear, "alpha": plant.alpha, **products, "nu": plant.nu}


def main(options: Options) -> None:
    """Print the errors of the parameters in percent, and then the other tables."""
    x, plant = growing_cycles(200), dn.systems.BoucWen()
    dn.fit_bouc_wen(dn.Record(x, spring_force(x))).model.invert(x)  # compiles, outside the timings
    plant.fit(plant.record(periods=1, n_samples=256))

    print_table(["Spring, error in %", "Samples", *SPRING, "Seconds"], _recover_springs())
    header = ["Oscillator, error in %", "Samples", *oscillator_parameters(plant), "Seconds"]
    print_table(header, _recover_oscillators(plant))
    print_table(["Standard error / scatter", "Draws", "Least", "Greatest"], _check_errors(plant))
    header = ["Wanted force", "Samples", "RMS miss, % of RMS", "Largest, % of peak", "Seconds"]
    print_table(header, _track())


def _timed[Result](call: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def _add_noise(force: Array, rng: np.random.Generator, pole: float = 0.0) -> Array:
    noise = lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=len(force)))
    return force + _NOISE * force.std() * noise


def _compare(
    name: str, fit: Callable[..., Any], records: list[dn.Record], truth: Mapping[str, float]
) -> list[object]:
    found, seconds = _timed(partial(fit, records))
    errors = [f"{100 * (found.parameters[key] / truth[key] - 1):+.2f}" for key in truth]
    return [name, f"{sum(map(len, records)):,}", *errors, seconds]


def _recover_springs() -> Rows:
    rng = np.random.default_rng(0)
    x = materials.cyclic_protocol(rng)
    if importlib.util.find_spec("openseespy"):
        for spring in OPENSEES_SPRINGS:
            name = "OpenSees, β = {beta:g}, γ = {gamma:g}, n = {n:g}".format(**spring)
            force = opensees_force(x, spring)
            yield _compare(name, dn.fit_bouc_wen, [dn.Record(x, force)], spring)
            noisy = dn.Record(x, _add_noise(force, rng))
            yield _compare("The same with noise", dn.fit_bouc_wen, [noisy], spring)
    force = spring_force(x)
    cuts = [
        dn.Record(x[t : t + 200], _add_noise(force[t : t + 200], rng)) for t in range(0, 1000, 5)
    ]
    yield _compare("200 noisy records from mid-loop", dn.fit_bouc_wen, cuts, SPRING)
    for samples in 200, 1_000_000:
        x = growing_cycles(samples)
        record = dn.Record(x, _add_noise(spring_force(x), rng))
        yield _compare("Growing cycles with noise", dn.fit_bouc_wen, [record], SPRING)


def _recover_oscillators(plant: dn.systems.BoucWen) -> Rows:
    records = {
        "Simulated, no noise": plant.record(periods=1, n_samples=1024, noise=0),
        "Simulated, 8 µm of noise": plant.record(),
    }
    if os.environ.get("DECOUPLED_NARX_DATA"):
        dataset = datasets.load("bouc_wen")
        records["The benchmark's training record"] = dn.Record(*dataset.train[0], dataset.dt)
        sweep = dataset.tests["sweep"]
        records["The benchmark's sweep"] = dn.Record(sweep.u, sweep.y, dataset.dt)
    for name, record in records.items():
        yield _compare(name, plant.fit, [record], oscillator_parameters(plant))


def _check_errors(plant: dn.systems.BoucWen) -> Rows:
    """Over the parameters, the range of the mean standard error over the estimates' scatter."""

    def summarize(name: str, fits: list[Any]) -> list[object]:
        values = np.array([list(fit.parameters.values()) for fit in fits])
        errors = np.array([list(fit.standard_errors.values()) for fit in fits])
        ratios = errors.mean(axis=0) / values.std(axis=0, ddof=1)
        return [name, len(fits), f"{ratios.min():.2f}", f"{ratios.max():.2f}"]

    rng, x = np.random.default_rng(0), growing_cycles(1000)
    force = spring_force(x)
    for name, pole in ("Spring, white noise", 0.0), ("Spring, noise with a pole at 0.9", 0.9):
        records = [dn.Record(x, _add_noise(force, rng, pole)) for _ in range(_DRAWS)]
        yield summarize(name, list(map(dn.fit_bouc_wen, records)))
    exact = plant.record(periods=1, n_samples=512, noise=0)
    outputs = exact.y + 8e-6 * rng.normal(size=(_DRAWS // 4, len(exact)))
    fits = [plant.fit(dn.Record(exact.u, y, exact.dt)) for y in outputs]
    yield summarize("Oscillator, white noise", fits)


def _track() -> Rows:
    """The true spring under the inverse of a model from noisy growing cycles at one speed."""
    rng, x = np.random.default_rng(0), growing_cycles(1500)
    model = dn.identify(dn.Record(x, _add_noise(spring_force(x), rng)), hysteresis=True).model
    wanted = {
        "Like an earthquake's": spring_force(materials.earthquake(rng)),
        "Three cycles, fast": 22 * np.sin(np.linspace(0, 6 * np.pi, 60)),
        "Three cycles, slow": 22 * np.sin(np.linspace(0, 6 * np.pi, 100_000)),
    }
    for name, force in wanted.items():
        u, seconds = _timed(partial(model.invert, force))
        miss = spring_force(u) - force
        rms = 100 * float(np.linalg.norm(miss) / np.linalg.norm(force))
        largest = 100 * float(np.abs(miss).max() / np.abs(force).max())
        yield [name, f"{len(force):,}", rms, largest, seconds]
