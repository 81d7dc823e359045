"""Memory elements in the bound, the linearisation, the uncertainty and the other checks."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import decoupled_narx as dn
from decoupled_narx import analysis
from decoupled_narx.data.memory import BoucWenElement, Peak, Stop
from tests.export.models import covered
from tests.planted_memory import LAGS, LOOPS, planted_hysteresis, record_of, wandering


def linear(lags, *weights, **options):
    return dn.Model(lags, dn.DecoupledFunction.affine([weights]), **options)


@pytest.mark.parametrize("layout", LAGS)
@pytest.mark.parametrize("size", [0.1, 50.0])
def test_no_run_passes_the_bound(layout, size):
    model = planted_hysteresis(layout)
    u = size * np.random.default_rng(0).choice([-1, 1], (2000, model.lags.n_inputs))
    bound = analysis.output_bound(model, size)
    assert np.isfinite(bound).all()
    assert (np.abs(model.simulate(u)).max(axis=0) <= bound).all()


def test_the_bound_is_reached_where_all_elements_saturate():
    lags = dn.Lags.of(1, 0, elements=[Stop(2.0, origin=1.0), Peak("above", origin=-1.0)])
    model = linear(lags, 0.5, 1.0, 3.0, 0.25)
    assert analysis.output_bound(model, 4.0) == pytest.approx(model.simulate(np.full(99, 4.0))[-1])


@pytest.mark.parametrize("u", [-2.0, 0.9])
@pytest.mark.parametrize("states", [0, 2])
def test_the_linearisation_follows_a_small_reversal(u, states):
    lags = dn.Lags.of(1, 1, states=states, elements=[*LOOPS, Peak()], memory_lags=1)
    model, back = planted_hysteresis(lags), -1e-6 * np.sign(u) * np.arange(1, 20)
    point, y = analysis.linearize(model, u), model.simulate(u + np.append(np.zeros(100), back))
    assert point.y == pytest.approx(y[99])
    assert point.memory[0] == pytest.approx(0.4 * np.sign(u))
    np.testing.assert_allclose(dn.StateSpace(model).step(point.x, u), point.x, atol=1e-12)
    x, found = np.zeros(len(point.A)), []
    for change in back[:, None]:
        found.append(point.C @ x + point.D @ change)
        x = point.A @ x + point.B @ change
    change = y[100:] - y[99]
    np.testing.assert_allclose(np.ravel(found), change, atol=0.02 * np.abs(change).max())
    q = np.exp(0.2j * np.pi) * np.eye(len(x))
    gain = point.C @ np.linalg.solve(q - point.A, point.B) + point.D
    np.testing.assert_allclose(point.frequency_response(0.1)[0], gain)


def test_a_rate_independent_model_linearises_to_its_unloading_stiffness():
    model = linear(dn.Lags.of(0, 0, elements=[Stop(1.0), BoucWenElement(1.0, 0.0, 1.0)]), 1, 2, 4)
    point = analysis.linearize(model, 50.0)
    assert (point.is_stable, len(point.poles)) == (True, 0)
    np.testing.assert_allclose(point.frequency_response([0, 0.3]).ravel(), 1 + 2 + 4 * 2, rtol=1e-6)
    assert dn.export.to_control_linear(model, 50.0).dcgain() == pytest.approx(11)
    with pytest.raises(ValueError, match="needs an operating point"):
        analysis.linearize(model)


@pytest.mark.parametrize("loss", ["prediction", "simulation"])
def test_standard_errors_are_those_of_least_squares_in_mid_loop_too(loss):
    model = linear(dn.Lags.of(0, 0, elements=LOOPS[:2]), 0.3, 1.0, 2.0, loss=loss)
    u = np.append(9.0, 0.5 + 0.3 * wandering(600))
    y = model.simulate(u)[1:] + 0.05 * np.random.default_rng(0).normal(size=600)
    z = np.column_stack([u, *(own.follow(u) for own in LOOPS[:2]), np.ones(601)])[1:]
    expected = 0.05 * np.sqrt(np.linalg.inv(z.T @ z).diagonal())
    for record in dn.Record(u[1:], y, history=[9.0]), dn.Record(u[1:], y):
        errors = analysis.uncertainty(model, record).standard_errors
        np.testing.assert_allclose(np.append(errors["A"], errors["c"]), expected, rtol=0.25)


@pytest.mark.parametrize("layout", ["rate-independent", "viscous", "states"])
def test_the_true_model_passes_its_checks(layout):
    model = planted_hysteresis(layout, branches=1, loss="simulation")
    record = record_of(model, 600, noise=0.01)
    model = covered(model, record.u)
    assert analysis.residual_tests(model, record[100:], level=0.99).passed
    assert 0 < analysis.effective_parameters(model, record) <= model.n_parameters
    found = analysis.uncertainty(model, record)
    assert 0 < found.standard_error(lambda own: own.simulate(record)).mean() < 0.01
    assert np.isfinite(found.bands()[0].upper).all()


def test_pruning_drops_an_element_that_does_nothing():
    lags = dn.Lags.of(0, 0, elements=[Stop(0.4), Peak(), Stop(1.5)])
    record = record_of(linear(lags, 0.3, 1.0, 0.0, 2.0), 400, noise=0.01)[50:]
    model = dn.refine(linear(lags, 1, 1, 1, 1), record, prune=True).model
    assert model.lags.elements == (Stop(0.4), Stop(1.5))
    np.testing.assert_allclose(model.function.A, [[0.3, 1.0, 2.0]], atol=0.01)


def test_a_filter_is_drawn_from_the_input_of_its_elements():
    lags = dn.Lags.of(0, [], elements=[Stop(1.0), Peak()], memory_lags=[[0, 1], [0]])
    f = dn.DecoupledFunction([[1], [-1], [5]], [[1]], [[0, 0, 1]])
    (ax,) = dn.plots.filters(dn.Model(lags, f), axes=[Figure().subplots()])
    cycles, decibels = ax.lines[0].get_data()
    np.testing.assert_allclose(decibels, 20 * np.log10(2 * np.sin(np.pi * cycles)), atol=1e-9)
    with pytest.raises(ValueError, match="rate-independent"):
        dn.plots.filters(dn.Model(replace(lags, memory=((0,), (0,)), inputs=((0,),)), f))
