"""Singular values, effective parameters and information criteria against explicit Jacobians."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

import decoupled_narx as dn
from benchmarks.noise import logistic_model
from decoupled_narx.analysis import effective_parameters, singular_values
from decoupled_narx.analysis.complexity import information_criteria, measure_information
from decoupled_narx.optimize.equations import determined
from tests.planted import KINDS, planted_model, planted_record


def explicit_jacobian(model, record):
    """Central differences of the outputs in θ, less what the first state can make up for."""
    known = measure_information(model, record)

    def outputs(x):
        theta, start = np.split(x, [len(known.theta)])
        moved = replace(model, function=known.parameters.function(theta))
        if model.loss == "prediction":
            return moved.predict(record)[2:] / known.parameters.scale
        return moved.simulate(record.u, record.y[:2] + start) / known.parameters.scale

    x = np.append(known.theta, [0, 0] if model.loss == "simulation" else [])
    J = np.transpose([(outputs(x + h) - outputs(x - h)) / 2e-6 for h in 1e-6 * np.eye(len(x))])
    J, states = np.hsplit(J, [len(known.theta)])
    return J - states @ np.linalg.pinv(states) @ J


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("loss", "noise"), [("prediction", 0), ("prediction", 1), ("simulation", 0)]
)
def test_singular_values_and_the_ridge_count(kind, loss, noise):
    model = planted_model(kind, branches=2, noise=noise, loss=loss)
    record = planted_record(model, 150, noise=0.05)
    J = explicit_jacobian(model, record)
    sigma, gram = np.linalg.svd(J, compute_uv=False), J.T @ J
    np.testing.assert_allclose(singular_values(model, record), sigma, atol=1e-6 * sigma[0])
    expected = np.trace(np.linalg.solve(gram + 0.5 * np.eye(len(gram)), gram))
    assert effective_parameters(model, record, ridge=0.5) == pytest.approx(expected, rel=1e-5)
    assert effective_parameters(model, record, threshold=0.01) == np.sum(sigma > 0.01 * sigma[0])


def test_the_rank_leaves_out_what_the_data_cannot_tell():
    model = planted_model("tanh", branches=2)
    record, f = planted_record(model), model.function
    assert effective_parameters(model, record) == 6 + 2 * 7  # each unit: 5 weights, offset, gain
    twins = dn.DecoupledFunction(f.V[:, [0, 0]], f.W, f.branches[:1] * 2, f.A, f.c)
    assert effective_parameters(replace(model, function=twins), record) == 6 + 7
    nothing = dn.Model(model.lags, dn.Polynomial([[0] * 5], [0]))
    assert effective_parameters(nothing, record) == 0


def test_the_count_under_a_diagonal_penalty():
    rng = np.random.default_rng(0)
    J, penalty = rng.normal(size=(6, 9)), rng.uniform(0, 3, 9)
    expected = np.linalg.solve(J.T @ J + np.diag(penalty), J.T @ J).diagonal()
    units = 10.0 ** np.arange(-4, 5)
    found = determined((J * units).T @ (J * units), penalty * units**2)
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert determined(J.T @ J, np.zeros(9)).sum() == pytest.approx(6, abs=0.01)


def test_aic_and_bic_of_a_fit_are_those_of_the_gaussian_likelihood():
    model = planted_model("coupled")
    record = planted_record(model, noise=0.1)
    fit = dn.refine(model, record, loss="prediction")
    errors = (record.y - fit.model.predict(record))[2:]
    deviance = -2 * norm.logpdf(errors, scale=np.sqrt(np.mean(errors**2))).sum()
    assert fit.effective_parameters == pytest.approx(21)
    assert (fit.aic, fit.bic) == pytest.approx((deviance + 42, deviance + 21 * np.log(498)))
    np.testing.assert_allclose(fit.singular_values, singular_values(fit.model, record))
    assert "21 (21.0 effective)" in str(fit)


def test_each_output_has_its_own_variance_and_count():
    errors = np.random.default_rng(0).normal(size=(50, 2)) * [1, 100]
    errors[:10, 1] = np.nan
    spread = np.sqrt(np.nanmean(errors**2, axis=0))
    deviance = -2 * np.nansum(norm.logpdf(errors, scale=spread))
    assert information_criteria(errors, 3.5)[0] == pytest.approx(deviance + 7)


def test_a_long_chaotic_run_is_refused_with_a_way_out():
    model, record = logistic_model(3.78), dn.systems.logistic_map(3000)
    with pytest.raises(ValueError, match=r'overflow.*loss="prediction"'):
        effective_parameters(replace(model, loss="simulation"), record)
    assert effective_parameters(model, record) == 2


@pytest.mark.parametrize("options", [{"ridge": -1}, {"ridge": np.nan}, {"threshold": 1}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        effective_parameters(logistic_model(3.78), dn.systems.logistic_map(), **options)
