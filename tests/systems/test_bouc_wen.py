import os
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.io import loadmat

from decoupled_narx.data.signals import multisine
from decoupled_narx.systems import BoucWen, BoucWenState

PLANTS = [BoucWen(), BoucWen(mass=3, damping=40, beta=300, gamma=0.5, delta=0.5, nu=1.5)]


def solved(plant, force, times, start=(0, 0, 0)):
    def rates(t, state):
        y, v, z = state
        power = abs(z) ** plant.nu
        loop = plant.gamma * abs(v) * np.sign(z) * power + plant.delta * v * power
        acceleration = (force(t) - plant.damping * v - plant.stiffness * y - z) / plant.mass
        return v, acceleration, plant.alpha * v - plant.beta * loop

    return solve_ivp(rates, (0, times[-1]), start, t_eval=times, rtol=1e-8, atol=1e-12).y


@pytest.mark.parametrize("plant", PLANTS)
def test_a_run_from_rest_solves_the_differential_equation(plant):
    def force(t):
        return 80 * np.sin(2 * np.pi * 23 * t) * (1 - np.exp(-((t / 0.03) ** 2)))

    times = np.arange(300) * plant.dt
    expected = solved(plant, force, times)[0]
    assert np.abs(plant.simulate(force(times)) - expected).max() < 1e-3 * np.abs(expected).max()


@pytest.mark.parametrize("plant", PLANTS)
def test_steps_solve_the_equation_with_the_force_held(plant):
    state, expected = BoucWenState(), np.zeros(3)
    for force in np.random.default_rng(0).normal(50, 50, 30):
        state = plant.step(state, force)
        expected = solved(plant, lambda t, held=force: held, [plant.dt], expected)[:, 0]
    assert np.allclose(state, expected, rtol=2e-3)


@pytest.mark.parametrize("n", [75, 512])
def test_the_steady_state_is_where_a_run_from_rest_ends_up(n):
    u = multisine(n, band=(5, 150), dt=1 / 750, rms=50)
    settled = BoucWen().simulate(np.tile(u, 10_000 // n))[-2 * n : -n]
    assert np.abs(BoucWen().simulate(u, periodic=True) - settled).max() < 1e-9


def test_a_record_is_the_steady_state_plus_noise():
    record = BoucWen().record(periods=3, n_samples=2048, seed=4)
    noise = record.y - BoucWen().simulate(record.u, periodic=True)
    assert (len(record), record.dt) == (3 * 2048, 1 / 750)
    assert record.u.std() == pytest.approx(50)
    assert noise.std() == pytest.approx(8e-6, rel=0.05)


@pytest.mark.skipif(not os.environ.get("DECOUPLED_NARX_DATA"), reason="needs the public data")
def test_the_official_multisine_output_is_matched():
    folder = Path(os.environ["DECOUPLED_NARX_DATA"]) / "bouc_wen"
    u, y = (loadmat(folder / f"{x}val_multisine.mat")[f"{x}val_multisine"][0] for x in "uy")
    assert np.abs(BoucWen().simulate(u, periodic=True) - y).max() < 1e-9


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: BoucWen(mass=0), "mass"),
        (lambda: BoucWen(beta=np.inf), "beta"),
        (lambda: BoucWen().simulate([0, np.nan]), "NaN"),
        (lambda: BoucWen().simulate(np.zeros((5, 2))), "shape"),
        (lambda: BoucWen().simulate(np.full(50, 1e9)), "too fast"),
        (lambda: BoucWen().record(noise=-1), "noise"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
