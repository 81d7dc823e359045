"""Wild samples, drift, integrators and poor inputs, with nothing set."""

from pathlib import Path

import numpy as np
import pytest
from scipy.signal import butter, lfilter

import decoupled_narx as dn
from decoupled_narx.data.drift import estimate_drift
from decoupled_narx.data.excitation import describe_poor_inputs
from decoupled_narx.data.wild_samples import remove_wild_samples

CASES = Path(__file__).parents[1] / "cases"
BRIEF = {"effort": 0.3, "n_jobs": 1}


def plant(u, gain=0.0):
    """A hardening oscillator. With a `gain`, u is the reference, and is replaced by the input."""
    y = np.zeros(len(u))
    for t in range(2, len(u)):
        y[t] = 1.5 * y[t - 1] - 0.7 * y[t - 2] - 0.05 * y[t - 1] ** 3 + 0.2 * u[t - 1]
        u[t] -= gain * y[t]
    return y


def signals(seed=0, samples=1500):
    rng = np.random.default_rng(seed)
    u = lfilter(*butter(2, 0.3), rng.normal(size=samples))
    u /= u.std()
    y = plant(u)
    return u, y + 0.01 * y.std() * rng.normal(size=samples)


def fit_on_new_data(model):
    u, y = signals(seed=1)
    return dn.fit_percent(y[50:], model.simulate(u, y[:50])[50:])


@pytest.mark.parametrize(("rows", "size"), [([700], None), ([200, 640, 1100], 50)])
def test_wild_samples_are_left_out_and_named(rows, size):
    u, y = signals()
    y[rows] = y[rows] + size * y.std() if size else -9999
    fit = dn.identify(dn.Record(u, y), **BRIEF)
    assert fit_on_new_data(fit.model) > 95
    assert ", ".join(map(str, rows)) + "." in str(fit)


@pytest.mark.parametrize("channels", ["u", "y", "uy"])
def test_a_run_of_codes_is_found_in_any_signal(channels):
    u, y = signals()
    for name in channels:
        {"u": u, "y": y}[name][300:360] = 9.9e37
    cleaned, rows = remove_wild_samples(dn.Record(u, y))
    assert rows.tolist() == list(range(300, 360))
    assert np.nanmax(cleaned.u) < 10 and np.nanmax(cleaned.y) < 10


@pytest.mark.parametrize("seed", range(5))
def test_rare_but_real_peaks_stay(seed):
    rng = np.random.default_rng(seed)
    white, hammer = rng.normal(size=2000), 1e-3 * rng.normal(size=2000)
    hammer[700] = 5
    noise = 1e-3 * rng.normal(size=2000)
    pairs = (white, white**3), (hammer, lfilter([0, 1], [1, -0.3], hammer)), (white > 2.5,) * 2
    for u, y in pairs:
        assert len(remove_wild_samples(dn.Record(1.0 * u, y + noise))[1]) == 0


def test_a_sharp_response_to_a_rare_step_stays():
    u = np.repeat(np.tile([0.0, 1], 3), 200)
    y = lfilter([1, -1], [1, -0.5], u) + 0.005 * np.random.default_rng(0).normal(size=len(u))
    assert len(remove_wild_samples(dn.Record(u, y))[1]) == 0
    y[[203, 500]] = -9999
    assert remove_wild_samples(dn.Record(u, y))[1].tolist() == [203, 500]


@pytest.mark.parametrize("pole", [1, 0.9995, 0.998, 0.99])
@pytest.mark.parametrize("noise", [0.002, 0.025])
def test_the_rise_in_a_step_test_is_no_drift(pole, noise):
    time = np.arange(1200)
    for u in 1.0 * (time >= 100), 1.0 * (time // 200), 1.0 * (time // 20 % 2):
        y = lfilter([0, 0.01], [1, -pole], u)
        y += noise * np.ptp(y) * np.random.default_rng(0).normal(size=len(u))
        assert not estimate_drift([dn.Record(u, y)], [0]).any()


def drifting(seed):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=1000)
    y = lfilter([0, 1], [1, -0.5], u) + np.linspace(-1, 1, 1000) + 0.05 * rng.normal(size=1000)
    return dn.Record(u, y)


def test_validation_records_lose_their_drift_too_and_the_band_allows_for_it():
    fit = dn.identify(drifting(0), validation=drifting(1), effort=0.1, n_jobs=1)
    assert fit.validation["chosen"] < 0.06 and "over a validation record" in str(fit)
    band, y = dn.analysis.prediction_band(fit.model, drifting(2).u), drifting(2).y
    assert np.mean((band.lower <= y) & (y <= band.upper)) > 0.9


def test_cleaning_can_be_turned_off():
    given = {"output_lags": 1, "input_lags": [1], "branches": 0, "loss": "simulation"}
    cleaned, raw = (dn.identify(drifting(0), **given, clean=clean) for clean in (True, False))
    assert cleaned.notes and not raw.notes
    assert cleaned.history[-1] < 0.06 < 0.3 < raw.history[-1]


def test_drift_is_taken_off_and_named():
    u, y = signals()
    fit = dn.identify(dn.Record(u, y + np.linspace(-0.5, 0.5, len(y)) * y.std()), **BRIEF)
    assert fit_on_new_data(fit.model) > 90
    assert "The output y drifts by" in str(fit)


@pytest.mark.parametrize("seed", range(8))
def test_the_ramp_of_a_slow_plant_is_no_drift(seed):
    u, y = signals(seed)
    noise = np.random.default_rng(seed).normal(size=len(u))
    for own in y, np.cumsum(u + 0.3) + noise, lfilter([0.01], [1, -0.998], u + 1) + 0.01 * noise:
        assert not estimate_drift([dn.Record(u, own)], [0]).any()


@pytest.mark.parametrize("seed", range(3))
def test_an_integrator_is_found_at_a_low_effort(seed):
    def tank(u):
        return np.cumsum(lfilter([0, 0.3], [1, -0.7], np.tanh(u)))

    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1, 1, 80), 10)
    record = dn.Record(u, tank(u) + rng.normal(0, 0.05, len(u)))
    model = dn.identify(record, effort=0.15, n_jobs=1).model
    long = np.repeat(rng.uniform(-1, 1, 8000), 10)
    run, truth = model.simulate(long, tank(long)[:50]), tank(long)
    assert model.function.A[0, model.lags.is_output].sum() == pytest.approx(1, abs=1e-12)
    assert not model.is_bounded and np.abs(run).max() < 3 * np.abs(truth).max()


def test_a_pole_that_takes_millions_of_samples_proves_no_bound():
    def leaky(pole):
        return dn.Model(dn.Lags.of(1, 0), dn.DecoupledFunction.affine([[pole, 1.0]]))

    assert leaky(0.9999).is_bounded and not leaky(0.9999997).is_bounded


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("heater_constant_input.csv", "is constant"),
        ("one_sine_train.csv", "one or two frequencies"),
    ],
)
def test_a_poor_input_gets_a_note(file, words):
    names = (CASES / file).read_text().splitlines()[0].split(",")
    record = dn.read_record(CASES / file, inputs=names[-2], outputs=names[-1])
    assert words in str(dn.identify(record, effort=0.1, n_jobs=1))


def test_collinear_inputs_and_feedback_get_a_note_and_a_rich_input_none():
    def notes(u, y):
        return " ".join(describe_poor_inputs([dn.Record(u, y)], has_dynamics=True))

    u, y = signals()
    assert notes(u, y) == notes(np.column_stack([u, signals(1)[0]]), y) == ""
    assert "u1, u2 move together" in notes(np.column_stack([u, 3 * u + 1]), y)
    rng = np.random.default_rng(0)
    u, y = 0.3 * rng.normal(size=1500), np.zeros(1500)
    for t in range(1, 1500):
        y[t] = 0.9 * y[t - 1] + 0.5 * u[t - 1] + 0.3 * rng.normal()
        u[t] -= 0.8 * y[t - 1]
    assert "closed loop" in notes(u, y)
