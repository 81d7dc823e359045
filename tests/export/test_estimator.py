import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import decoupled_narx as dn
from decoupled_narx.export import NARXRegressor, neg_free_run_rmse
from tests.planted import plain_run, planted_model, planted_record

LINEAR = {"output_lags": 1, "input_lags": [1], "noise_lags": 0, "branches": 0, "loss": "prediction"}


@pytest.fixture(scope="module")
def slow():
    """A slow linear system that stays far from rest."""
    model = dn.Model(dn.Lags.of(1, [1]), dn.DecoupledFunction.affine([[0.98, 0.1]]))
    u = 3 + np.random.default_rng(0).normal(size=(400, 1))
    return u, model.simulate(u, [15.0])


def test_parameters_are_those_of_identify_and_survive_cloning():
    estimator = NARXRegressor(**LINEAR, dt=0.1)
    assert clone(estimator).get_params() == estimator.get_params()
    assert set(estimator.get_params()) - {"dt"} <= set(inspect.signature(dn.identify).parameters)
    with pytest.raises(NotFittedError):
        estimator.predict(np.zeros((5, 1)))


def test_folds_in_mid_record_start_from_their_own_first_outputs(slow):
    estimator, folds = NARXRegressor(**LINEAR), TimeSeriesSplit(3)
    assert cross_val_score(estimator, *slow, cv=folds).min() > 0.999
    assert cross_val_score(estimator, *slow, cv=folds, scoring=neg_free_run_rmse).min() > -0.01
    u, y = slow
    unstarted = estimator.fit(u, y).predict(u[300:])
    np.testing.assert_array_equal(unstarted, estimator.model_.simulate(u[300:]))
    assert dn.rmse(y[300:], unstarted) > 0.1


def test_grid_search_finds_the_branch():
    truth = planted_model(branches=1)
    record = planted_record(truth, 300, noise=1e-3)
    options = {**LINEAR, "output_lags": 2, "input_lags": 2, "basis": "polynomial", "degree": 5}
    grid = {"branches": [0, 1]}
    search = GridSearchCV(NARXRegressor(**options, seed=0), grid, cv=TimeSeriesSplit(2))
    assert search.fit(record.u, record.y).best_params_ == {"branches": 1}
    restored = pickle.loads(pickle.dumps(search.best_estimator_))
    np.testing.assert_array_equal(restored.predict(record.u), search.predict(record.u))


def test_frames_name_the_signals(slow):
    X, y = pd.DataFrame(slow[0], columns=["valve"]), pd.Series(slow[1], name="level")
    estimator = NARXRegressor(**LINEAR, dt=0.5).fit(X, y)
    assert estimator.model_.regressor_names == ["level(t-1)", "valve(t-1)"]
    assert (estimator.model_.dt, list(estimator.feature_names_in_)) == (0.5, ["valve"])
    np.testing.assert_allclose(estimator.predict(X, y[:1]), y, atol=1e-2)


def test_a_time_series_has_no_columns():
    model = dn.Model(dn.Lags.of(1, 0, n_inputs=0), dn.DecoupledFunction.affine([[0.9]]))
    X = np.empty((60, 0))
    y = plain_run(model, X, [[5.0]])
    assert NARXRegressor(**{**LINEAR, "input_lags": None}).fit(X, y).score(X, y) > 0.999


def expected_failed_checks(estimator):
    """The checks that order in time rules out, each with its reason."""
    checks = {
        "check_methods_sample_order_invariance": "an output depends on the rows before it",
        "check_methods_subset_invariance": "a batch of rows lacks the state that earlier ones left",
        "check_regressor_multioutput": "11 rows are too few once 5 past outputs are regressors too",
    }
    if estimator.input_lags is None:
        checks["check_estimators_empty_data_messages"] = (
            "an X without columns is a time series, whose regressors are its own past"
        )
    return checks


@parametrize_with_checks(
    [
        NARXRegressor(**{**LINEAR, "input_lags": [0]}),
        NARXRegressor(branches=0, effort=0.05, n_jobs=1),
    ],
    expected_failed_checks=expected_failed_checks,
)
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


def scaled(estimator):
    return make_pipeline(StandardScaler(), "passthrough", estimator)


def with_scaled_outputs(estimator):
    return TransformedTargetRegressor(estimator, transformer=StandardScaler())


def searched(estimator):
    grid = {"narxregressor__seed": [0]}
    return GridSearchCV(scaled(estimator), grid, cv=TimeSeriesSplit(2), scoring=neg_free_run_rmse)


@pytest.mark.parametrize(
    "wrap",
    [
        make_pipeline,
        scaled,
        searched,
        with_scaled_outputs,
        lambda estimator: scaled(with_scaled_outputs(scaled(estimator))),
    ],
)
def test_the_scorer_sees_through_wrappers(slow, wrap):
    u, y = slow
    wrapped = wrap(NARXRegressor(**LINEAR, shrinkage=0)).fit(u[:300], y[:300])
    later = y[300:] + np.append(0, np.full(99, 0.25))
    assert neg_free_run_rmse(wrapped, u[300:], later) == pytest.approx(-0.25, rel=1e-3)


def test_the_scorer_names_a_wrapper_that_it_cannot_run(slow):
    u, y = slow[0], slow[1][:, None]
    with pytest.raises(TypeError, match="cannot run a MultiOutputRegressor"):
        neg_free_run_rmse(MultiOutputRegressor(NARXRegressor(**LINEAR)).fit(u, y), u, y)


def test_a_missing_scikit_learn_says_what_to_install():
    code = "import sys; sys.modules['sklearn'] = None; import decoupled_narx.export.estimator"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install scikit-learn" in done.stderr
