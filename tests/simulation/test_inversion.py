import logging

import numpy as np
import pytest
from scipy.signal import lfilter

import decoupled_narx as dn
from benchmarks import bouc_wen_parameters
from decoupled_narx.data.memory import BoucWenElement, Stop
from decoupled_narx.simulation.element_steps import pack_elements, step_element
from tests.planted import KINDS, plain_run, planted_model, planted_state_space
from tests.planted_memory import LOOPS, every_element, plain_follow, planted_hysteresis, wandering

affine = dn.DecoupledFunction.affine
TIME = np.arange(400)
BUMP = np.exp(-(((TIME - 200) / 25) ** 2)) * np.sin(TIME / 7)


def linear(b, a=(1.0,)):
    lags = dn.Lags.of(len(a) - 1, len(b) - 1)
    return dn.Model(lags, affine([[*-np.array(a[1:]), *b]]))


def saturating(lags, linear_part):
    """The last regressor passes through x − x³/3, which is level past ±1."""
    V = np.eye(len(lags))[:, -1:]
    branch = dn.Branch(np.array([[0, 1, 0, -1 / 3]]), edge=1)
    return dn.Model(lags, dn.DecoupledFunction(V, [[1]], [branch], [linear_part]))


@pytest.mark.parametrize("element", every_element(origin=0.2), ids=lambda own: own.noun)
def test_the_compiled_step_is_the_elements_own(element):
    u = wandering(60)[:, 0]
    values, packed = element.follow(u), pack_elements([element])
    steps = [step_element(packed, 0, *own) for own in zip(values, u, u[1:], strict=False)]
    assert np.allclose(steps, values[1:], atol=1e-9)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e4])
def test_a_bouc_wen_spring_tracks_a_wanted_force(unit):
    element = BoucWenElement(0.7 / unit**2, 0.3 / unit**2, 2)
    model = dn.Model(dn.Lags.of(0, 0, elements=[element]), affine([[1 / unit, 19 / unit]]))
    force = 9 * wandering(150)[:, 0]
    x = model.invert(force)
    assert np.abs((x + 19 * plain_follow(element, x)) / unit - force).max() < 1e-3 * np.ptp(force)


def test_the_inverse_of_an_identified_model_makes_the_true_spring_track():
    u, wanted = bouc_wen_parameters.growing_cycles(400), 15 * np.sin(TIME / 15) * np.sin(TIME / 53)
    force = bouc_wen_parameters.spring_force(u)
    record = dn.Record(u, force + 0.1 * np.random.default_rng(0).normal(size=400))
    model = dn.identify(record, hysteresis=True, rate_independent=True, branches=0).model
    tracked = bouc_wen_parameters.spring_force(model.invert(wanted))
    assert np.abs(tracked - wanted).max() < 0.05 * np.abs(wanted).max()


def test_backlash_is_crossed_in_one_sample():
    model = dn.Model(dn.Lags.of(0, 0, elements=[Stop(0.5)]), affine([[1, -1]]))
    assert np.allclose(model.invert([0, 1, 2, 1.9, 1.9, 3]), [0, 1.5, 2.5, 1.4, 1.4, 3.5])


@pytest.mark.parametrize("delay", [0, 1, 7])
def test_a_dead_time_is_looked_across(delay):
    b, a, u = [0] * delay + [1, 0.5], [1, -1.2, 0.5], wandering(200)[:, 0]
    found = linear(b, a).invert(lfilter(b, a, u))
    assert np.allclose(found[: 200 - delay], u[: 200 - delay])
    assert np.ptp(found[199 - delay :]) == 0


def test_a_miss_within_the_dead_time_is_logged(caplog):
    with caplog.at_level(logging.WARNING):
        assert np.allclose(linear([0, 0, 2]).invert(np.ones(9)), 0.5)
    assert "too late to give y_wanted up to sample 1" in caplog.text


def test_a_dead_time_is_found_in_any_basis_of_the_states():
    A, B, C = np.array([[0.5, 1], [0, 0.3]]), np.array([[0], [1]]), np.array([[1, 0]])
    T = np.random.default_rng(0).normal(size=(2, 2))
    matrix = np.block([[T @ A @ np.linalg.inv(T), T @ B], [C @ np.linalg.inv(T), 0]])
    model, u = dn.Model.from_state_space(affine(matrix), 2), wandering(100)[:, 0]
    assert np.allclose(model.invert(model.simulate(u))[:-2], u[:-2])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [1, 2])
def test_planted_models_track(kind, size, request):
    if (kind, size) == ("spline", 2):
        reason = "with unstable zeros the search is local, and it stalls where this map folds back"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=ValueError, strict=True))
    model = planted_model(kind, inputs=size, outputs=size, noise=1)
    y = plain_run(model, 0.3 * wandering(150, size))
    assert np.abs(plain_run(model, model.invert(y).reshape(-1, size)) - y)[6:].max() < 2e-3


@pytest.mark.parametrize("seed", range(3))
def test_hidden_states_and_elements_track(seed):
    viscous = dn.Lags.of(1, 1, elements=LOOPS)
    for model in planted_state_space("tanh", seed=seed), planted_hysteresis(viscous, seed=seed):
        y = model.simulate(0.5 * wandering(200))
        assert np.abs(model.simulate(model.invert(y)) - y)[2:].max() <= 1e-3 * np.ptp(y)


def test_outputs_may_differ_in_dead_time():
    lags = dn.Lags.of(1, [[0, 2], [0, 2]], n_inputs=2, n_outputs=2)
    model = dn.Model(lags, affine([[0.5, 0.1, 1, 0, 0.5, 0], [0, 0.3, 0, 0.2, 0, 1]]))
    u = wandering(100, 2)
    assert np.allclose(model.invert(model.simulate(u))[:-2], u[:-2])


def test_inputs_may_differ_in_dead_time():
    lags = dn.Lags.of(0, [[0], [3]], n_inputs=2, n_outputs=2)
    model, y = dn.Model(lags, affine([[1, 1], [1, -1]])), np.column_stack([BUMP, BUMP**2])
    assert np.allclose(model.simulate(model.invert(y)), y, atol=1e-3)


def test_given_inputs_are_held():
    lags = dn.Lags.of(0, 0, n_inputs=2, elements=[Stop(1.0, input=1)])
    f = dn.Polynomial([[0, 1, 0], [1, 0, 1]], [[0.5, 2.0]])  # 0.5 x + 2 current · stop
    model = dn.Model(lags, f, input_names=("current", "x"))
    x = wandering(100)[:, 0]
    for current in 0.7, np.linspace(0, 2, 100):
        u = model.invert(0.5 * x + 2 * current * Stop(1.0).follow(x), {"current": current})
        assert np.allclose(u[:, 0], current) and np.allclose(u[:, 1], x)


def test_a_model_far_from_zero_starts_as_simulate_does():
    u = 50 + wandering(300)[:, 0]
    y = 300 + lfilter([0, 0.2], [1, -0.8], u - 50)
    model = dn.identify(dn.Record(u, y), output_lags=1, input_lags=[1], branches=0).model
    wanted = 301 + np.sin(TIME / 20)
    assert np.allclose(model.simulate(model.invert(wanted))[1:], wanted[1:], atol=1e-6, rtol=0)


def test_elements_may_differ_in_origin():
    lags = dn.Lags.of(0, 0, elements=[Stop(1.0, origin=2.0), Stop(0.5, origin=-1.0)])
    model, u = dn.Model(lags, affine([[1, 2, 3]])), wandering(50)[:, 0]
    assert np.allclose(model.invert(model.simulate(u)), u)


def test_a_measured_start_sets_the_state():
    model = dn.Model(dn.Lags.of(1, 0, elements=[Stop(1.0)]), affine([[0.5, 1, 2]]))
    u = wandering(200)[:, 0]
    later = dn.Record(u, model.simulate(u))[90:]
    assert np.allclose(model.invert(later.y, start=later[:5]), later.u)


@pytest.mark.parametrize("zero", [1.1, -1.5, 40])
def test_unstable_zeros_get_a_bounded_input_that_acts_ahead(zero):
    b, a = [1, -zero], [1, -0.6]
    u = linear(b, a).invert(BUMP)
    spectrum = np.fft.rfft(BUMP) * np.fft.rfft(a, 400) / np.fft.rfft(b, 400)
    assert np.allclose(u, np.fft.irfft(spectrum), atol=2e-3 * np.abs(u).max())


def test_unstable_zeros_meet_the_first_samples_where_a_bounded_input_can():
    b, a, u = [1, -1.5], [1, -0.6], wandering(200)[:, 0]
    y = lfilter(b, a, u)
    assert np.abs(lfilter(b, a, linear(b, a).invert(y)) - y).max() < 1e-3 * np.ptp(y)


def test_an_inverse_that_blows_up_is_named():
    with pytest.raises(ValueError, match=r"blows up by sample \d+.*non-minimum phase"):
        linear([1, -1.2], [1, -0.6]).invert(np.sin(TIME / 5))


@pytest.mark.parametrize(
    ("model", "sample"),
    [(saturating(dn.Lags.of(0, 0), [0]), 67), (saturating(dn.Lags.of(1, [2]), [0.5, 0]), 133)],
)
def test_saturation_is_named_with_its_sample(model, sample):
    with pytest.raises(ValueError, match=f"at sample {sample} is out of reach"):
        model.invert(np.arange(200) / 100)


def test_bad_arguments_are_refused():
    one, two = linear([1]), planted_model(inputs=2)
    for call, message in [
        (lambda: planted_model(inputs=0).invert(BUMP), "no input"),
        (lambda: planted_model(outputs=2).invert(np.ones((9, 2))), "need as many free inputs"),
        (lambda: two.invert(BUMP), "give the others"),
        (lambda: two.invert(BUMP, {"u3": 1}), "no input 'u3'"),
        (lambda: two.invert(BUMP, {1: [1, 2]}), "one number or 400 samples"),
        (lambda: one.invert([1, np.nan]), "y_wanted has a NaN in row 1"),
        (lambda: one.invert(BUMP, tolerance=0), "tolerance"),
        (lambda: one.invert([1], start=dn.Record([1], [1])), "y_wanted needs more"),
        (lambda: linear([0], [1, -0.5]).invert(BUMP), "does not respond"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert one.invert([]).shape == (0,)


def test_an_even_map_is_inverted():
    model = dn.Model(dn.Lags.of(0, 0), dn.DecoupledFunction([[1]], [[1]], [[0, 0, 1]]))
    assert model.invert([0.1, 0.2, 0.5]) ** 2 == pytest.approx([0.1, 0.2, 0.5])
