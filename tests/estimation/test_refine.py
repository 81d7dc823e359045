"""`refine` minimises the loss that it is given, for every kind of model."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import least_squares

import decoupled_narx as dn
from benchmarks.noise import two_branches
from tests.planted import planted_model, planted_record

U, NOISE = np.random.default_rng(0).uniform(-1, 1, (2, 400))
TEST = np.random.default_rng(1).uniform(-0.8, 0.8, 400)  # within the data, short of the tails
LOSSES = [{"loss": "prediction"}, {"horizon": 4}, {"loss": "simulation"}]
every_loss = pytest.mark.parametrize("loss", LOSSES, ids=["one-step", "4-step", "free-run"])


def disturbed(model):
    f, rng = model.function, np.random.default_rng(0)

    def shaken(values):
        return values * rng.uniform(0.9, 1.1, values.shape)

    if isinstance(f, dn.Polynomial):
        return replace(model, function=dn.Polynomial(f.exponents, shaken(f.coefficients), f.center))
    changed = dn.DecoupledFunction(shaken(f.V), shaken(f.W), f.branches, shaken(f.A), f.c)
    return replace(model, function=changed)


def sparse(weights):
    return dn.Model(dn.Lags.of(1, [1]), dn.Polynomial([[1, 0], [0, 1], [1, 1]], weights))


@every_loss
@pytest.mark.parametrize("family", ["polynomial", "tanh"])
def test_a_decoupled_model_is_recovered(family, loss):
    model = two_branches(family, 0)
    fit = dn.refine(disturbed(model), dn.Record(U, model.simulate(U)), **loss)
    assert fit.status == "converged"
    assert fit.history[-1] < 1e-9 < fit.history[0]
    np.testing.assert_allclose(fit.model.simulate(TEST), model.simulate(TEST), atol=1e-6)


@every_loss
@pytest.mark.parametrize("kind", ["coupled", "tanh"])
def test_two_outputs_are_recovered_from_records_with_gaps(kind, loss):
    model = planted_model(kind, outputs=2, branches=2)
    first, second, test = (planted_record(model, n, seed=n) for n in (300, 150, 100))
    y = first.y.copy()
    y[50, 0] = y[120:125] = np.nan
    fit = dn.refine(disturbed(model), [dn.Record(first.u, y), second[40:]], **loss)
    np.testing.assert_allclose(fit.model.simulate(test.u), test.y, atol=1e-6)


@every_loss
def test_the_minimum_is_that_of_a_plain_loop(loss):
    y = sparse([0.7, 1, 0.2]).simulate(U) + 0.5 * NOISE
    horizon = loss.get("horizon", 1)

    def step(weights, y, u):
        return weights[0] * y + weights[1] * u + weights[2] * y * u

    def errors(x):
        if loss.get("loss") == "simulation":
            run = [x[3]]
            for u in U[:-1]:
                run.append(step(x, run[-1], u))
            return y - run
        ahead = y[:-horizon]
        for k in range(horizon):
            ahead = step(x, ahead, U[k : k - horizon])
        return y[horizon:] - ahead

    expected = least_squares(errors, [0.5, 0.5, 0.1, 0], ftol=1e-14).x[:3]
    fit = dn.refine(sparse([0.5, 0.5, 0.1]), dn.Record(U, y), tolerance=1e-12, **loss)
    np.testing.assert_allclose(fit.model.function.coefficients[0], expected, atol=1e-6)


def test_the_model_keeps_its_names_and_sample_time_and_says_its_loss():
    model = replace(sparse([0.7, 1, 0.2]), dt=0.1, input_names=["force"], output_names=["x"])
    fit = dn.refine(model, dn.Record(U, model.simulate(U) + 0.1 * NOISE))
    assert (fit.model.dt, fit.model.loss) == (0.1, "simulation")
    assert fit.model.regressor_names == ["x(t-1)", "force(t-1)"]
    assert fit.structure == "coupled (degree 2), output lags 1, input lags 1, free-run loss"


def test_a_start_that_sensor_noise_has_bent_is_mended_for_the_free_run():
    system = dn.systems.BoucWen()
    train = system.record(periods=2, n_samples=2048, seed=2)
    coupled = dn.fit_coupled(train, output_lags=4, input_lags=3, degree=3)
    found = dn.decouple(coupled, branches=4, method="hessian", restarts=1).function
    one_step = dn.refine(replace(coupled, function=found), train, loss="prediction").model
    test = system.record(periods=1, n_samples=2048, noise=0, seed=1)
    assert dn.score(dn.refine(one_step, train).model, test).fit["displacement"] > 95


def test_the_iteration_limit_holds():
    model = two_branches("tanh", 0)
    fit = dn.refine(disturbed(model), dn.Record(U, model.simulate(U)), max_iterations=2)
    assert (fit.status, len(fit.history)) == ("iteration limit", 3)


def test_shrinkage_keeps_a_large_model_from_fitting_noise():
    truth, rng = sparse([0.5, 1, 0]), np.random.default_rng(0)
    branches = list(0.01 * rng.normal(size=(4, 8)))
    f = dn.DecoupledFunction(rng.normal(0, 0.3, (2, 4)), np.ones((1, 4)), branches, [[0.5, 1]])
    record, errors = dn.Record(U, truth.simulate(U) + 0.3 * NOISE), []
    for part in record[:120], record[120:240], record[240:360]:  # one overfit depends on rounding
        shrunk, free = (dn.refine(dn.Model(truth.lags, f), part, shrinkage=s) for s in (1, 0))
        runs = [fit.model.simulate(TEST) for fit in (shrunk, free)]
        errors.append([dn.rmse(truth.simulate(TEST), run) for run in runs])
        assert shrunk.effective_parameters < free.effective_parameters / 2
    assert np.sum(errors, axis=0)[0] < np.sum(errors, axis=0)[1] / 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "free"}, "loss must be one of"),
        ({"loss": "simulation", "horizon": 3}, "a free run has none"),
        ({"loss": "prediction", "shooting": True}, "shooting is a way to minimise"),
        ({"horizon": 0}, "horizon must be a whole number"),
        ({"horizon": 500}, "too few samples"),
        ({"shooting": 0}, "shooting must be a whole number"),
        ({"shrinkage": -1}, "shrinkage must be zero or a positive number"),
        ({"tolerance": np.nan}, "tolerance must be zero or a positive"),
        ({"prune": True}, "prune is for decoupled models"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        dn.refine(sparse([0.7, 1, 0.2]), dn.Record(U, NOISE), **options)


def test_a_fit_is_not_a_model():
    fit = dn.refine(sparse([0.7, 1, 0.2]), dn.Record(U, NOISE), loss="prediction")
    with pytest.raises(TypeError, match=r"such as fit\.model"):
        dn.refine(fit, dn.Record(U, NOISE))
