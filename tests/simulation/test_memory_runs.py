"""Memory elements in free runs, the state-space form and the filter."""

from dataclasses import replace

import numpy as np
import pytest

import decoupled_narx as dn
from decoupled_narx.data.memory import Peak, Stop
from decoupled_narx.fitting.noise_levels import add_noise_levels
from decoupled_narx.simulation import running
from tests.export.models import covered
from tests.planted_memory import LAGS, plain_memory_run, planted_hysteresis, record_of, wandering


def close(found, expected, atol=1e-10):
    np.testing.assert_allclose(np.reshape(found, np.shape(expected)), expected, rtol=0, atol=atol)


def stepped(space, x, u):
    outputs = []
    for row in u:
        outputs.append(space.output(x, row))
        x = space.step(x, row)
    return outputs


@pytest.mark.parametrize("layout", LAGS)
def test_every_way_to_run_is_the_plain_loop(layout, caplog):
    model = planted_hysteresis(layout)
    u, space, kalman = wandering(80, model.lags.n_inputs), dn.StateSpace(model), dn.Filter(model)
    expected = plain_memory_run(model, u)
    close(model.simulate(u), expected)
    close(stepped(space, space.initial_state(u[0]), u), expected)
    close(stepped(space, space.initial_state(), u), expected)
    close([kalman.step(row) for row in u], expected)
    kalman.reset()
    close(kalman.run(dn.Record(u, np.full(expected.shape, np.nan))), expected)
    assert "never came near zero" not in caplog.text


def test_the_state_names_each_element_and_its_input():
    space = dn.StateSpace(planted_hysteresis("elements alone"))
    assert space.names == ["u(t-1)", "s1(t-1)", "s2(t-1)", "z1(t-1)"]
    close(space.step([1.0, 0.4, 1.0, 0.0], 0.5)[:3], [0.5, -0.1, 0.5])


def test_elements_with_different_origins_keep_their_own():
    lags = dn.Lags.of(0, 1, elements=[Stop(1.0, origin=2.0), Peak(origin=-3.0)])
    model, u = planted_hysteresis(lags), wandering(30)
    space, kalman = dn.StateSpace(model), dn.Filter(model)
    close(stepped(space, space.initial_state(u[0]), u), model.simulate(u))
    close([kalman.step(row) for row in u], model.simulate(u))


@pytest.mark.parametrize("layout", LAGS)
def test_a_slice_goes_on_from_its_history(layout):
    model = planted_hysteresis(layout)
    record = record_of(model, 200)
    model, part = covered(model, record.u), record[90:]
    tolerance = 1e-4 if model.lags.states else 1e-10
    close(model.simulate(part, part.y[:20]), part.y, tolerance)
    space = dn.StateSpace(model)
    close(stepped(space, space.state_after(part[:20]), part.inputs[20:]), part.y[20:], tolerance)
    close(model.predict(part, 3)[30:], part.y[30:], tolerance)
    unmeasured = replace(part, y=np.full(part.y.shape, np.nan))
    close(dn.Filter(model).run(unmeasured), model.simulate(part))
    close(model.simulate(part)[60:], part.y[60:], 1e-6)


def test_a_run_with_a_history_sees_no_jump_in_its_first_sample():
    """The output is u(t) - u(t-1) + s(t) - s(t-1), which is zero while u rests."""
    lags = dn.Lags.of(0, 1, elements=[Stop(1.0)], memory_lags=1)
    model = dn.Model(lags, dn.DecoupledFunction.affine([[1, -1, 1, -1]]))
    close(model.simulate(dn.Record([2.0, 2.0], [0, 0], history=[2.5, 2.0])), [0, 0])


def test_the_history_of_a_record_is_matched_by_name():
    model = planted_hysteresis("two axes", input_names=("a", "b"))
    record = record_of(model, 60)
    swapped = dn.Record(record.u[:, ::-1], record.y, input_names=("b", "a"))[30:]
    close(model.simulate(swapped, swapped.y[:2]), record.y[30:])


def test_a_rate_independent_model_ignores_timing():
    model, u = planted_hysteresis("rate-independent"), wandering(40)[:, 0]
    slow = np.interp(np.arange(39 * 25 + 1) / 25, np.arange(40), u)
    close(model.simulate(slow)[::25], model.simulate(u))


def mid_loop(layout):
    """A model, and a record without history that starts after a long way down from a peak."""
    model = planted_hysteresis(layout)
    u = np.concatenate([np.linspace(9, 0.3, 60), 0.3 + 0.25 * np.sin(0.3 * np.arange(150))])
    return covered(model, wandering(300)), dn.Record(u[60:], model.simulate(u)[60:])


@pytest.mark.parametrize("layout", ["elements alone", "viscous", "states"])
def test_the_first_outputs_show_a_start_in_mid_loop(layout):
    model, record = mid_loop(layout)
    limit = 0.1 * np.abs(model.simulate(record) - record.y)[40:].max()
    space = dn.StateSpace(model)
    close(model.simulate(record, record.y[:40]), record.y, limit)
    close(stepped(space, space.state_after(record[:40]), record.inputs[40:]), record.y[40:], limit)
    close(model.predict(record, 5)[40:], record.y[40:], limit)
    close(dn.Filter(model, process_noise=0).run(record)[40:], record.y[40:], limit)
    trained_on = dn.refine(model, record, max_iterations=0).model.coverage
    assert trained_on.mean[model.regressor_names.index("s2(t)")] < -1


@pytest.mark.parametrize("layout", LAGS)
def test_noise_does_not_pass_for_a_start_in_mid_loop(layout):
    model = planted_hysteresis(layout)
    record = record_of(model, 100, noise=0.05)
    close(model.simulate(record, record.y[:30])[60:], model.simulate(record)[60:], 1e-6)


def test_a_trial_start_that_diverges_is_not_chosen():
    """y(t) = y(t-1)² + s(t) stays small only while the stop does."""
    lags = dn.Lags.of(1, [], elements=[Stop(2.0)])
    model = dn.Model(lags, dn.Polynomial([[2, 0], [0, 1]], [1.0, 1.0]))
    u = 0.05 * wandering(100)
    y = model.simulate(u) + 0.01 * np.random.default_rng(0).normal(size=100)
    close(model.simulate(u, y[:50])[60:], model.simulate(u)[60:], 1e-6)


@pytest.mark.parametrize("layout", LAGS)
def test_steps_and_runs_of_the_filter_carry_on_from_each_other(layout):
    model = planted_hysteresis(layout)
    record, kalman = record_of(model, 90, noise=0.05), dn.Filter(model)
    expected = dn.Filter(model).run(record)
    close(kalman.run(record[:30]), expected[:30])
    close([kalman.step(record.u[t], record.y[t]) for t in range(30, 60)], expected[30:60])
    with pytest.raises(ValueError, match="needs the input"):
        kalman.step(None)
    close(kalman.run(dn.Record(record.u[60:], record.y[60:])), expected[60:])


def test_the_filter_is_a_plain_kalman_filter_driven_by_the_element():
    element, (a, b, q, r) = Stop(0.8), (0.7, 0.5, 0.1, 0.3)
    model = dn.Model(dn.Lags.of(1, [], elements=[element]), dn.DecoupledFunction.affine([[a, b]]))
    record, mean, variance, expected = record_of(model, 60, noise=r), 0.0, 1.0, []
    for s, y in zip(element.follow(record.inputs[:, 0]), record.y, strict=True):
        mean, variance = a * mean + b * s, a**2 * variance + q**2
        expected.append(mean)
        gain = variance / (variance + r**2)
        mean, variance = mean + gain * (y - mean), (1 - gain) * variance
    close(dn.Filter(model, process_noise=q, sensor_noise=r).run(record), expected)


@pytest.mark.parametrize("cut", [55, 60, 100])
def test_the_filter_remembers_across_a_long_gap(cut):
    model, u = planted_hysteresis("elements alone"), wandering(120)
    u[40:60] = np.nan
    known, y = ~np.isnan(u[:, 0]), np.full(120, np.nan)
    y[known] = model.simulate(u[known])
    kalman = dn.Filter(model)
    first = kalman.run(dn.Record(u[:cut], y[:cut]))
    rest = kalman.run(dn.Record(u[60:], y[60:])[max(cut - 60, 0) :])
    close(first, y[:cut])
    close(rest, y[max(cut, 60) :])
    close(model.predict(dn.Record(u, y)), y)


@pytest.mark.parametrize("layout", ["rate-independent", "viscous", "states"])
def test_the_sensor_noise_is_found(layout):
    model = planted_hysteresis(layout)
    record = record_of(model, 1500, noise=0.05)
    levels = add_noise_levels(covered(model, record.u), [record[200:]]).noise_levels
    assert levels.sensor == pytest.approx(0.05, rel=0.15)


@pytest.mark.parametrize("layout", LAGS)
def test_a_run_in_short_blocks_is_the_plain_loop(layout, monkeypatch):
    monkeypatch.setattr(running, "_RUN_ENTRIES", 1)
    model = planted_hysteresis(layout)
    u = wandering(80, model.lags.n_inputs)
    close(model.simulate(u), plain_memory_run(model, u))


@pytest.mark.parametrize("u", [2, 2.0, [2], (2.0,), np.float32(2), np.array([[0, 2.0]])[:, 1]])
def test_a_step_takes_any_plain_form_of_a_number(u):
    lags = dn.Lags.of(1, 0, elements=[Stop(1.5)])
    model = dn.Model(lags, dn.DecoupledFunction.affine([[0.5, 1.0, 10.0]]))
    close(dn.StateSpace(model).step([4, 0, 0], u, e=1), [20, 2, 1.5])
    close(dn.Filter(model).step(u, 0), 17)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, np.nan, 0], 1.0), "x has a NaN in row 1"),
        (([0, 0, 0], np.inf), "u has an infinite value"),
        (([0, 0, 0], 1.0, np.nan), "e has a NaN"),
        (([0, 0, 0], np.ma.masked_all(1)), "u has a NaN"),
        ((0.0, 1.0), r"x must have shape \(3,\)"),
        (([0, [0, 0], 0], 1.0), "x must be an array of real numbers"),
        (([0, 0, 0], [1j]), "u must be an array of real numbers"),
    ],
)
def test_a_step_names_a_bad_argument(arguments, message):
    model = planted_hysteresis(dn.Lags.of(1, 0, elements=[Stop(1.5)]))
    with pytest.raises(ValueError, match=message):
        dn.StateSpace(model).step(*arguments)
