from dataclasses import replace

import numpy as np
import pytest

import decoupled_narx as dn
from benchmarks import datasets
from benchmarks.bouc_wen_parameters import oscillator_parameters
from decoupled_narx.systems import BoucWen, BoucWenState

PLANT = BoucWen()


@pytest.fixture(scope="module")
def record():
    return PLANT.record(periods=1, n_samples=512, noise=0)


def is_near(fit, plant=PLANT):
    return dict(fit.parameters) == pytest.approx(oscillator_parameters(plant), rel=0.02, abs=0)


def test_the_benchmarks_parameters_are_recovered(public_data):
    dataset = datasets.load("bouc_wen")
    fit = BoucWen.fit(dn.Record(*dataset.train[0], dataset.dt))
    assert is_near(fit) and not fit.notes


@pytest.mark.parametrize("plant", [PLANT, BoucWen(mass=3, beta=20, delta=0.5, nu=2)])
def test_a_simulated_oscillator_is_recovered(plant):
    record = plant.record(periods=1, n_samples=512, noise=0)
    fit = BoucWen.fit(record)
    assert is_near(fit, plant)
    assert dn.rmse(record.y, fit.system.simulate(record.u, periodic=True)) < 0.01 * record.y.std()


def test_the_truth_lies_within_a_few_standard_errors():
    fit = BoucWen.fit(PLANT.record(periods=1, n_samples=512))
    misses = [
        abs(fit.parameters[name] - truth) / fit.standard_errors[name]
        for name, truth in oscillator_parameters(PLANT).items()
    ]
    assert 0.3 < max(misses) < 4


def test_any_units_and_offsets_will_do(record):
    fit = BoucWen.fit(dn.Record(record.u / 1e3 + 3, 1e3 * record.y + 7, 1e3 * record.dt))
    assert is_near(fit, BoucWen(damping=0.01, stiffness=0.05, alpha=0.05, beta=1))  # kN, mm, ms


def test_several_records_may_have_gaps(record):
    u, y = record.u.copy(), record.y.copy()
    u[200:220], y[::7] = np.nan, np.nan
    other = PLANT.record(periods=1, n_samples=256, rms=20, noise=0, seed=1)
    fit = BoucWen.fit([replace(record, u=u, y=y), other])
    assert is_near(fit) and "20 sample(s) in gaps" in str(fit)


def test_the_force_may_be_held(record):
    states = [BoucWenState()]
    for force in record.u[:-1]:
        states.append(PLANT.step(states[-1], force))
    assert is_near(BoucWen.fit(replace(record, y=np.array(states)[:, 0]), held=True))


def test_a_linear_oscillator_leaves_the_loop_open():
    fit = BoucWen.fit(BoucWen(beta=0).record(periods=1, n_samples=256))
    lost = {name for name, error in fit.standard_errors.items() if np.isinf(error)}
    assert lost == {"stiffness", "alpha", "beta_gamma", "beta_delta", "nu"}
    assert fit.parameters.mass == pytest.approx(2, rel=0.02)


def test_bad_input_is_refused(record):
    for bad, message in [
        (dn.Record(record.u, record.y), "need the sample time"),
        (record[:50], "needs 64 displacements"),
        (replace(record, y=0 * record.y), "displacement never changes"),
        (dn.Record(None, record.y, 1), "one force and one displacement"),
        (replace(record, y=-record.y), "acts along the displacement"),
    ]:
        with pytest.raises(ValueError, match=message):
            BoucWen.fit(bad)
