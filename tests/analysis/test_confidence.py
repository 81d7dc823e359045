"""Standard errors and bands against least-squares theory and repeated data sets."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

import decoupled_narx as dn
from decoupled_narx.analysis import uncertainty
from decoupled_narx.fitting.objective import Objective
from decoupled_narx.fitting.parameterization import parameterize
from decoupled_narx.optimize.solver import levenberg_marquardt
from decoupled_narx.simulation.squared_error import SquaredError
from tests.planted import plain_run, planted_model, planted_record

# The basis, the loss, the pole of the noise, and the number of outputs.
CASES = [
    ("polynomial", "simulation", 0.9, 1),
    ("spline", "simulation", 0, 2),
    ("tanh", "prediction", 0, 1),
]


def branch_shapes(f, points, standard):
    """Each branch less its best line at `points`, `standard` (N, r) spreads from the mean x_i."""
    x = points @ f.V
    intercepts, slopes = f.branch_lines(points)
    grid = x.mean(axis=0) + x.std(axis=0) * standard
    values = [g(at) for g, at in zip(f.branches, grid.T, strict=True)]
    return np.transpose(values) - intercepts - slopes * grid


def least_squares(model, record):
    """The nearest minimum of the model's own loss, with no penalty."""
    segments = Objective(model.loss).segments([record], model.lags)
    parameters, theta = parameterize(model.function, segments)
    error = SquaredError(segments, parameters, free_states=True)
    found = levenberg_marquardt(error, np.append(theta, np.zeros(error.n_states)), damping=1e-6)
    return replace(model, function=parameters.function(found.value[: len(theta)]))


def coverage(kind, loss, pole, outputs, data_sets):
    """How often the 95% bands, and the intervals of V, hold the truth."""
    truth = planted_model(kind, branches=2, outputs=outputs, loss=loss, settling=20)
    f = truth.function
    if kind != "tanh":  # a fit cannot represent the levelling of the tails
        branches = [replace(g, stretch=np.inf) for g in f.branches]
        f = dn.DecoupledFunction(f.V, f.W, branches, f.A, f.c)
        truth = replace(truth, function=f)
    in_band, in_interval = [], []
    for rng in np.random.default_rng(0).spawn(data_sets):
        u = lfilter([0.7], [1, -0.7], rng.normal(size=(1000, 1)), axis=0)
        e = lfilter([0.003], [1, -pole], rng.normal(size=(1000, outputs)), axis=0)
        free = truth.simulate(u).reshape(e.shape) + e
        record = dn.Record(u, free if loss == "simulation" else plain_run(truth, u, e=e))
        model = least_squares(truth, record)
        found, fitted = uncertainty(model, record), model.function
        grid, value, _, upper = np.transpose(found.bands(), (1, 2, 0))
        x = found.points @ fitted.V
        at = found.points, (grid - x.mean(axis=0)) / x.std(axis=0)
        gain = (f.W * fitted.W).sum(axis=0) / (fitted.W**2).sum(axis=0)
        in_band += [abs(branch_shapes(fitted, *at) - gain * branch_shapes(f, *at)) <= upper - value]
        V, errors = found.estimates["V"], found.standard_errors["V"]
        true_V = f.V / f.V[np.argmax(V == 1, axis=0), [0, 1]]
        in_interval += list((abs(V - true_V) <= 1.96 * errors)[V != 1])
    return np.mean(in_band), np.mean(in_interval)


def test_bands_cover_the_truth_95_times_in_100():
    shares = np.array([coverage(*case, data_sets=16) for case in CASES])
    assert shares.mean() == pytest.approx(0.95, abs=0.03) and shares.min() > 0.85


@pytest.mark.parametrize("pole", [0, 0.9])
def test_standard_errors_are_those_of_linear_regression(pole):
    rng, n = np.random.default_rng(0), 2000
    u = lfilter([1], [1, -0.8], rng.normal(size=n))
    y = 1 + 2 * u + 0.5 * u**2 + lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=n))
    X = u[:, None] ** np.arange(3)
    solver = np.linalg.pinv(X)
    model = dn.Model(dn.Lags.of(0, 0), dn.Polynomial([[0], [1], [2]], solver @ y))
    noise = pole ** abs(np.subtract.outer(range(n), range(n)))
    expected = solver @ noise @ solver.T
    found = uncertainty(model, dn.Record(u, y))
    np.testing.assert_allclose(
        found.standard_errors["coefficients"][0], np.sqrt(expected.diagonal()), rtol=0.15
    )
    at_two = np.sqrt([1, 2, 4] @ expected @ [1, 2, 4])
    assert found.standard_error(lambda m: m.simulate([2.0])) == pytest.approx(at_two, rel=0.15)
    with pytest.raises(ValueError, match="no branches"):
        found.bands()


def test_a_long_record_is_judged_by_all_its_samples():
    rng, n = np.random.default_rng(0), 100_000
    u, e = lfilter([0.6], [1, -0.8], rng.normal(size=(2, n)))
    model = dn.Model(dn.Lags.of(0, 0), dn.Polynomial([[1]], [2.0]))
    (found,) = uncertainty(model, dn.Record(u, 2 * u + e)).standard_errors["coefficients"]
    assert found == pytest.approx(np.sqrt((1 + 0.64) / (1 - 0.64) / n), rel=0.03)


def test_bands_ignore_the_scale_sign_and_line_of_a_branch():
    truth = planted_model(branches=1, loss="simulation")
    record = planted_record(truth, noise=0.01)
    model = least_squares(truth, record)
    f = model.function
    g = f.branches[0].plus_line(3, 2).rescaled(-50)
    same = dn.DecoupledFunction(-50 * f.V, f.W, [g], f.A - 2 * f.W @ f.V.T, f.c - 3 * f.W[:, 0])
    one, other = (uncertainty(m, record).bands()[0] for m in (model, replace(model, function=same)))
    np.testing.assert_allclose(one.upper - one.lower, (other.upper - other.lower)[::-1], rtol=1e-3)
    with pytest.raises(ValueError, match="too few"):
        uncertainty(model, record[:12])


@pytest.mark.parametrize(("kind", "outputs"), [("polynomial", 1), ("spline", 2), ("tanh", 3)])
def test_bands_and_standard_errors_match_finite_differences(kind, outputs):
    truth = planted_model(kind, branches=2, outputs=outputs, loss="simulation")
    f = truth.function
    if kind != "tanh":  # a fit cannot represent the levelling of the tails
        branches = [replace(g, stretch=np.inf) for g in f.branches]
        f = dn.DecoupledFunction(f.V, f.W, branches, f.A, f.c)
    model = replace(truth, function=f)
    found = uncertainty(model, planted_record(model, noise=0.01))
    for name, errors in found.standard_errors.items():
        expected = found.standard_error(
            lambda m, name=name: m.function.identifiable_parameters(found.points, f)[name]
        )
        np.testing.assert_allclose(errors, expected, rtol=1e-3, atol=1e-6 * expected.max())
    grid, value, _, upper = np.transpose(found.bands(), (1, 2, 0))
    x, weights = found.points @ f.V, f.W / found._known.parameters.scale[:, None] ** 2

    def shapes(m):
        gain = (weights * m.function.W).sum(axis=0) / (weights * f.W).sum(axis=0)
        return gain * branch_shapes(m.function, found.points, (grid - x.mean(0)) / x.std(0))

    np.testing.assert_allclose(upper - value, 1.95996 * found.standard_error(shapes), rtol=1e-3)


def test_hundreds_of_standard_errors_are_those_of_linear_regression():
    rng, lags = np.random.default_rng(0), dn.Lags.of(0, 399)
    u, e = rng.normal(size=(2, 3000))
    X = np.column_stack([np.ones(2601), np.lib.stride_tricks.sliding_window_view(u, 400)[:, ::-1]])
    theta, (squares,), *_ = np.linalg.lstsq(X, e[399:])
    model = dn.Model(lags, dn.DecoupledFunction.affine([theta[1:]], theta[:1]))
    expected = np.sqrt(np.linalg.inv(X.T @ X).diagonal() * squares / (2601 - 401))
    found = uncertainty(model, dn.Record(u, e)).standard_errors["A"][0]
    np.testing.assert_allclose(found, expected[1:], rtol=0.02)


if __name__ == "__main__":
    for case in CASES:
        print(*case, "bands {:.1%}, V {:.1%}".format(*coverage(*case, data_sets=200)))
