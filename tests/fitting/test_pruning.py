"""Pruning takes a model that is too large back to the planted branches and regressors."""

import numpy as np
import pytest
from scipy.signal import lfilter

import decoupled_narx as dn
from benchmarks.noise import FAMILIES, driven, logistic_model, two_branches

U, TEST = np.random.default_rng(0).uniform(-1, 1, (2, 600))
E = np.random.default_rng(1).normal(0, 0.01, 600)
both_losses = pytest.mark.parametrize("loss", ["prediction", "simulation"])


def noisy(model, loss):
    """A record with the noise for which `loss` is right."""
    return driven(model, U, E) if loss == "prediction" else dn.Record(U, model.simulate(U) + E)


def padded(model):
    """`model` with y(t-2), u(t) and two more branches, all of little weight."""
    rng = np.random.default_rng(0)
    f = model.function.substitute(np.eye(5)[[0, 3, 4]])
    V = np.hstack([f.V, rng.normal(0, 0.5, (5, 2))]) + rng.normal(0, 0.02, (5, 4))
    larger = dn.DecoupledFunction(V, [[1, 1, 0.05, -0.05]], f.branches * 2, f.A, f.c)
    return dn.Model(dn.Lags.of(2, 2), larger)


@both_losses
@pytest.mark.parametrize("family", ["polynomial", "tanh"])
@pytest.mark.parametrize("seed", range(2))
def test_refine_recovers_the_planted_structure(loss, family, seed):
    model = two_branches(family, seed)
    found = dn.refine(padded(model), noisy(model, loss), loss=loss, prune=True).model
    assert (len(found.function.branches), found.lags) == (2, model.lags)
    assert dn.rmse(model.simulate(TEST), found.simulate(TEST)) < 0.004


@both_losses
def test_identify_prunes_too(loss):
    model = two_branches("spline", 0)
    options = FAMILIES["spline"] | {"loss": loss, "prune": True, "n_jobs": 1}
    fit = dn.identify(noisy(model, loss), output_lags=2, input_lags=2, branches=3, **options)
    assert (len(fit.model.function.branches), fit.model.lags) == (2, model.lags)
    assert fit.structure.startswith("2 branches")


@both_losses
def test_a_linear_system_loses_every_branch(loss):
    model = dn.Model(dn.Lags.of(1, [1, 2]), dn.DecoupledFunction.affine([[0.3, 0.5, 0.2]]))
    start = padded(two_branches("polynomial", 0))
    found = dn.refine(start, noisy(model, loss), loss=loss, prune=True).model
    assert (found.function.branches, found.lags) == ((), model.lags)


def test_a_needless_input_and_noise_lag_go():
    y = lfilter([0, 1], [1, -0.5], U) + lfilter([1, 0.7], [1, -0.5], 10 * E)
    lags = dn.Lags.of(1, [1], 2, n_inputs=2)
    start = dn.Model(lags, dn.DecoupledFunction.affine([[0.4, 0.8, 0.1, 0.1, 0.1]]))
    found = dn.refine(start, dn.Record(np.column_stack([U, TEST]), y), prune=True).model
    assert found.regressor_names == ["y(t-1)", "u1(t-1)", "e(t-1)"]


def test_pruning_goes_on_shooting_under_chaos():
    f = dn.DecoupledFunction([[1], [0.02]], [[1]], [[0, 3.6, -3.6]])
    start = dn.Model(dn.Lags.of(2, 0, n_inputs=0), f)
    record = dn.systems.logistic_map(output_noise=0.005)
    found, truth = dn.refine(start, record, prune=True).model, logistic_model(3.78)
    assert found.lags == truth.lags
    assert dn.rmse(truth.predict(record), found.predict(record)) < 0.003
