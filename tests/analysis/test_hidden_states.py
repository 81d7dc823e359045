"""The checks of models with hidden states, against plain loops, SciPy and repeated data sets."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import decoupled_narx as dn
from decoupled_narx import analysis
from decoupled_narx.analysis.complexity import measure_information
from decoupled_narx.analysis.state_basis import find_free_directions
from decoupled_narx.fitting.state_basis import change_basis
from tests.analysis.test_confidence import branch_shapes, least_squares
from tests.export.models import covered, mixed_model
from tests.planted import KINDS, plain_state_run, planted_record, planted_state_space


def linear(A, states, c=None):
    return dn.Model.from_state_space(dn.DecoupledFunction.affine(A, c), states)


def test_the_bound_of_a_linear_model_is_its_summed_impulse_response():
    A = planted_state_space(states=3, outputs=2).function.A
    _, (impulse,) = signal.dimpulse((A[:3, :3], A[:3, 3:], A[3:, :3], A[3:, 3:], 1), n=200)
    np.testing.assert_allclose(analysis.output_bound(linear(A, 3), 2), 2 * abs(impulse).sum(axis=0))
    # x rises to 2 and y to 3·2 + 5.
    assert analysis.output_bound(linear([[0.5, 0], [3, 0]], 1, c=[1, 5])) == pytest.approx(11)


@pytest.mark.parametrize("model", [planted_state_space("tanh", outputs=2), mixed_model()])
def test_no_run_passes_the_bound(model):
    u = 3 * np.sign(np.random.default_rng(0).normal(size=2000))
    largest, bound = abs(model.simulate(u)).max(axis=0), analysis.output_bound(model, 3)
    assert (largest <= bound).all() and (bound < 5 * largest).all()


@pytest.mark.parametrize("model", [planted_state_space("spline", outputs=2), mixed_model()])
def test_the_linearisation_follows_small_deviations(model):
    point = analysis.linearize(model, 0.4)
    impulse = np.append(1e-6, np.zeros(255))
    y = model.simulate(0.4 + np.append(np.zeros(300), impulse)).reshape(556, -1)
    np.testing.assert_allclose(point.y, y[299], atol=1e-12)
    np.testing.assert_allclose(point.drift, 0, atol=1e-12)
    np.testing.assert_allclose(dn.StateSpace(model).step(point.x, 0.4), point.x, atol=1e-12)
    deviation = y[300:] - y[299]
    np.testing.assert_allclose(
        signal.dlsim((*point.matrices[:4], 1), impulse)[1], deviation, atol=1e-11
    )
    gains = point.frequency_response(np.fft.rfftfreq(256))[:, :, 0]
    np.testing.assert_allclose(gains, np.fft.rfft(deviation, axis=0) / 1e-6, atol=1e-5)
    poles = np.linalg.eigvals(point.A)
    poles = poles[abs(poles) > 1e-6]
    np.testing.assert_allclose(np.sort_complex(point.poles), np.sort_complex(poles))


def test_the_output_chooses_among_hidden_equilibria():
    """x⁺ = 1.5 x − 0.5 x³ rests at -1, 0 and 1, and y = 10 − 2 x."""
    f = dn.Polynomial([[0], [1], [3]], [[0, 1.5, -0.5], [10, -2, 0]])
    model = dn.Model.from_state_space(f, states=1)
    found = [(*point.y, *point.states, point.is_stable) for point in analysis.equilibria(model)]
    np.testing.assert_allclose(found, [(8, 1, True), (10, 0, False), (12, -1, True)], atol=1e-9)
    assert analysis.linearize(model, y=12).states == pytest.approx(-1)
    assert analysis.linearize(model, y=10).poles == pytest.approx(1.5)
    assert abs(analysis.linearize(model, y=9).drift) > 0.01


def test_a_hidden_integrator_rests_at_any_output():
    model = linear([[1, 1], [2, 0]], 1, c=[0, 1e5])
    point = analysis.linearize(model, y=1e5 + 6)
    assert point.integrates and point.states == pytest.approx(3)
    (rest,) = analysis.equilibria(covered(model, np.sin(np.arange(200.0))), 0)
    assert rest.y == pytest.approx(1e5 + 2, abs=0.5)  # near the training mean


def test_residuals_are_the_noise_and_a_wrong_model_fails():
    model = planted_state_space(outputs=2)
    record = planted_record(model, 1000, noise=0.01)
    noise = record.outputs - plain_state_run(model, record.inputs)
    (found,) = analysis.residuals(model, record)
    np.testing.assert_allclose(found[100:], noise[100:], atol=1e-9)
    assert analysis.residual_tests(model, record).passed
    assert not analysis.residual_tests(linear(model.function.A, 2), record).passed


@pytest.mark.parametrize("model", [planted_state_space(), mixed_model()])
def test_one_step_residuals_are_the_errors_of_predict(model):
    record = planted_record(model, 300, noise=0.01)
    (found,) = analysis.residuals(model, record, loss="prediction")
    np.testing.assert_allclose(found[100:, 0], (record.y - model.predict(record))[100:], atol=1e-9)


@pytest.mark.parametrize("loss", ["simulation", "prediction"])
def test_gaps_and_a_tiny_record_hardly_change_a_standard_error(loss):
    model = planted_state_space(branches=0, loss=loss)
    whole = planted_record(model, 1000, noise=0.01)
    u, y = whole.u.copy(), whole.y.copy()
    u[400:420], y[700:705] = np.nan, np.nan
    one, other = (
        analysis.uncertainty(model, records).standard_errors["A"]
        for records in (whole, [dn.Record(u, y), whole[:2]])
    )
    np.testing.assert_allclose(other, one, rtol=0.15)


def test_a_hidden_state_can_leave_its_range_alone():
    swing = np.tile([1.0, -1.0], 100)
    model = covered(linear([[0.9, 1], [1, 0]], 1), swing)
    u = np.append(swing, np.ones(20))
    found = analysis.extrapolation(model, dn.Record(u, model.simulate(u)), margin=0.1)
    assert found.names == ("x1", "y", "u")
    assert found.samples.tolist() == list(range(202, 220))
    assert not found.signals[:, 1:].any()


@pytest.mark.parametrize("loss", ["simulation", "prediction"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_rank_leaves_out_the_basis(kind, loss):
    model = planted_state_space(kind, branches=1, loss=loss)
    record = planted_record(model, 400, noise=0.01)
    known = measure_information(model, record)
    assert find_free_directions(known).shape[1] == len(known.theta) - 6
    # The one other direction moves a factor between w and g.
    expected = len(known.theta) - (6 if kind == "coupled" else 7)
    if kind in ("tanh", "coupled"):
        assert analysis.effective_parameters(model, record) == expected
    else:
        assert analysis.effective_parameters(model, record) <= expected


def test_terms_that_fix_the_basis_keep_their_errors():
    """With y = x + 0.3 x² and no constants, only the scale of x is free."""
    f = dn.Polynomial([[1, 0], [0, 1], [2, 0]], [[0.5, 1, 0], [1, 0, 0.3]])
    model = dn.Model.from_state_space(f, states=1)
    known = measure_information(model, planted_record(model, noise=0.01))
    assert find_free_directions(known).shape == (4, 3)


def test_standard_errors_of_poles_ignore_the_basis():
    model = mixed_model()
    record = planted_record(model, noise=0.01)
    T, origin = np.array([[30.0, 10], [0.1, -0.2]]), np.array([3.0, -1])
    other = replace(model, function=change_basis(model.function, model.lags, T, origin))

    def largest_pole(m):
        return abs(analysis.linearize(m, 0.4, model.simulate(np.full(200, 0.4))[-1]).poles[0])

    one, two = (
        analysis.uncertainty(m, record).standard_error(largest_pole) for m in (model, other)
    )
    assert one == pytest.approx(two, rel=0.05)


def states_of(model, u):
    space, x = dn.StateSpace(model), [np.zeros(model.lags.states)]
    for row in u[:-1]:
        x.append(space.step(x[-1], row))
    return np.array(x)[50:]


def standardized_errors(pole, data_sets):
    """The errors of many fits to one planted model, each over its standard error."""
    f = planted_state_space("tanh", branches=1, seed=1).function
    # Errors to first order need a branch that bends enough for the data to fix its width.
    f = dn.DecoupledFunction(4 * f.V, 10 * f.W, f.branches, f.A, f.c)
    truth = dn.Model.from_state_space(f, states=2)
    probe = np.random.default_rng(1).normal(size=60)

    def poles(model):
        return np.sort(np.linalg.eigvals(model.function.jacobian(rest(model))[:2, :2]).real)

    def rest(model):
        z = np.zeros(3)
        for _ in range(60):
            z[:2] = model.function(z)[:2]
        return z

    def outputs(model):
        return model.simulate(probe)[-20:]

    errors = {"poles": [], "outputs": [], "bands": [], "A": []}
    for rng in np.random.default_rng(0).spawn(data_sets):
        u = rng.normal(size=(600, 1))
        noise = signal.lfilter([0.001], [1, -pole], rng.normal(size=600))
        record = dn.Record(u, truth.simulate(u) + noise)
        model = least_squares(truth, record)
        found = analysis.uncertainty(model, record)
        for name, quantity in ("poles", poles), ("outputs", outputs):
            errors[name].append(
                (quantity(model) - quantity(truth)) / found.standard_error(quantity)
            )
        # The truth in the basis whose states come closest to those of the fit.
        true_states = np.column_stack([states_of(truth, u), np.ones(550)])
        *T, shift = np.linalg.lstsq(true_states, states_of(model, u))[0]
        T, fitted = np.transpose(T), model.function
        f = change_basis(truth.function, truth.lags, T, -np.linalg.solve(T, shift))
        true_A = f.identifiable_parameters(found.points, fitted)["A"]
        errors["A"].append((found.estimates["A"] - true_A) / found.standard_errors["A"])
        ((grid, value, _, upper),) = found.bands(0.6827)
        w = found.points @ fitted.V
        at = found.points, (grid[:, None] - w.mean()) / w.std()
        weights = fitted.W[:, 0] / fitted(found.points).var(axis=0)
        gain = weights @ f.W / (weights @ fitted.W)
        gap = branch_shapes(fitted, *at) - gain * branch_shapes(f, *at)
        errors["bands"].append(gap[:, 0] / (upper - value))
    return {name: np.array(values) for name, values in errors.items()}


def test_standard_errors_match_repeated_fits():
    for name, errors in standardized_errors(pole=0.8, data_sets=24).items():
        assert 0.7 < np.sqrt(np.mean(errors**2)) < 1.35, name


if __name__ == "__main__":
    for pole in 0, 0.8:
        for name, errors in standardized_errors(pole, data_sets=200).items():
            print(f"noise pole {pole}, {name}: {np.mean(abs(errors) < 1.96):.1%}")
