"""Hidden states, identified from planted state-space models."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

import decoupled_narx as dn
from tests.planted import KINDS, plain_state_run, planted_model, planted_record, planted_state_space

NOISE = 0.005
CUBIC = dn.DecoupledFunction(
    V=[[1, 0.3], [-0.5, 1], [0.2, 0]],
    W=[[0.1, 0], [-0.1, 0.1], [0, 0.1]],
    branches=[[0, 0, 0.3, -0.25], [0, 0, -0.3, -0.2]],
    A=[[0.6, 0.4, 0.3], [-0.4, 0.6, 0.1], [1, 0.5, 0]],
)
PLANT = dn.Model.from_state_space(CUBIC, 2)
RECORD = planted_record(PLANT, 1200, noise=NOISE)
GIVEN = {"states": 2, "input_lags": 0, "branches": 2, "n_jobs": 1}


def error(model, plant=PLANT):
    """The RMSE on a new record without noise, from a state that its first samples tell."""
    return max(dn.score(model, planted_record(plant, 800, seed=9)[100:]).rmse.values())


@pytest.mark.parametrize("kind", KINDS)
def test_the_free_run_matches_a_plain_loop(kind):
    model = planted_state_space(kind, states=3, inputs=2, outputs=2)
    u = np.random.default_rng(0).normal(size=(60, 2))
    np.testing.assert_allclose(model.simulate(u), plain_state_run(model, u), atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_the_first_state_is_estimated_from_y_init(kind):
    model = planted_state_space(kind)
    u = np.random.default_rng(0).normal(size=(80, 1))
    y = plain_state_run(model, u, x=np.array([1.5, -1.0]))[:, 0]
    np.testing.assert_allclose(model.simulate(u, y[:6]), y, atol=1e-6)
    assert np.abs(model.simulate(u) - y)[6:].max() > 1e-2


def test_a_linear_plant_with_several_channels_has_its_poles_recovered():
    plant = planted_state_space(states=12, inputs=2, outputs=2, branches=0)
    fit = dn.identify(planted_record(plant, 2000, noise=1e-3), states=12, input_lags=0, branches=0)
    poles = [np.sort_complex(np.linalg.eigvals(m.function.A[:12, :12])) for m in (fit.model, plant)]
    np.testing.assert_allclose(*poles, atol=0.02)
    assert error(fit.model, plant) < 1e-3
    assert fit.model.lags.outputs == ((), ())
    assert fit.model.n_parameters == 12 * (2 + 2) + 2 * 2 + 2


@pytest.mark.parametrize(
    "options",
    [
        {"degree": 3},
        {"knots": 3},
        {"basis": "tanh", "branches": 5},
        {"degree": 3, "shooting": True},
        {"degree": 3, "init": "jacobian-polynomial"},
        {"degree": 3, "output_lags": 1},
        {"degree": 3, "branches": 3, "prune": True},
    ],
    ids=str,
)
def test_the_plant_is_found_below_its_noise(options):
    model = dn.identify(RECORD, **GIVEN | options).model
    assert error(model) < NOISE / 2
    assert model.is_bounded
    assert np.abs(model.simulate(10 * RECORD.u)).max() < 30 * np.abs(RECORD.y).max()


def test_several_records_with_gaps_each_get_their_own_state():
    u, y = RECORD.u.copy(), RECORD.y.copy()
    y[np.random.default_rng(0).random(len(y)) < 0.3], u[500:520] = np.nan, np.nan
    records = [dn.Record(u, y), planted_record(PLANT, 300, noise=NOISE, seed=3)[50:]]
    assert error(dn.identify(records, **GIVEN, degree=3).model) < NOISE / 2


def test_a_sensor_without_sign_needs_states():
    def experiment(seed):
        u = 0.5 + np.repeat(np.random.default_rng(seed).uniform(-2, 2, 150), 4)
        return dn.Record(u, np.abs(lfilter([0, 0.2, 0.1], [1, -1.4, 0.7], u)))

    fit = dn.identify(experiment(0), states=2, effort=0.4, n_jobs=1)
    assert dn.score(fit.model, experiment(1)).fit["y"] > 95
    assert fit.validation["chosen"] < fit.validation["linear"] / 5


def test_a_prediction_loss_trains_a_gain_that_reaches_the_innovations():
    """ARMAX: no predictor can beat the innovations, and a free run has twice their size."""
    u, e = np.random.default_rng(0).normal(size=(2, 3000))
    y = lfilter([0, 1], [1, -0.9], u) + lfilter([1, 0.3], [1, -0.9], 0.1 * e)
    record = dn.Record(u, y)
    fit = dn.identify(record[:2000], states=1, input_lags=0, branches=0, loss="prediction")
    assert dn.score(fit.model, record[2000:], horizon=1).rmse["y"] == pytest.approx(0.1, rel=0.07)
    assert dn.score(fit.model, record[2000:]).rmse["y"] > 0.2


def test_a_coupled_state_space_model_is_fitted_decoupled_and_refined():
    coupled = dn.fit_coupled(RECORD, states=2, degree=3)
    assert (coupled.function.kind, coupled.lags.states) == ("coupled", 2)
    assert error(coupled) < NOISE
    model = dn.identify(RECORD, init=coupled, n_jobs=1, effort=0.5).model
    assert len(model.branches) == 2
    assert error(model) < NOISE / 3


def test_a_model_is_refitted_on_new_data_in_its_own_structure():
    old = replace(PLANT, dt=0.5, units={"y": "mm"})
    aged = replace(PLANT, function=replace(CUBIC, A=0.9 * CUBIC.A))
    model = dn.identify(planted_record(aged, 1000, noise=NOISE), init=old).model
    assert (model.lags, len(model.branches), model.dt, model.units) == (old.lags, 2, 0.5, old.units)
    assert error(model, aged) < NOISE / 2 < error(old, aged) / 10


def test_a_coupled_model_with_lags_is_a_start_too():
    plant = planted_model("tanh", branches=1)
    record = planted_record(plant, 800, noise=NOISE)
    coupled = dn.fit_coupled(record, output_lags=2, input_lags=2)
    model = dn.identify(record, init=coupled, branches=1, basis="tanh").model
    assert error(model, plant) < NOISE / 2


def test_one_seed_gives_one_model_with_any_workers():
    runs = [dn.identify(RECORD[:400], states=2, effort=0.1, n_jobs=n).model for n in (1, 2)]
    np.testing.assert_allclose(*(model.simulate(RECORD) for model in runs), atol=1e-9)


def test_a_time_limit_leaves_a_model():
    fit = dn.identify(RECORD, states=2, time_limit=1e-9)
    assert fit.status == "time limit" and dn.score(fit.model, RECORD).fit["y"] > 70


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"states": -1}, "states must be a whole number"),
        ({"states": 500}, "past the limit"),
        ({"states": 2, "horizon": 3}, "no horizon"),
        ({"states": 3, "init": PLANT}, "the model in init has 2"),
        ({"states": 60}, "too few samples"),
    ],
)
def test_impossible_options_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        dn.identify(RECORD[:100], **options)


def test_a_map_too_small_for_its_states_is_refused():
    with pytest.raises(ValueError, match="maps 3 to 3"):
        dn.Model.from_state_space(CUBIC, 3)
