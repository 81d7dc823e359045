"""`identify` on cyclic tests, against springs that are integrated here by plain loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import decoupled_narx as dn
from decoupled_narx.fitting.passive import fit_passive
from decoupled_narx.fitting.symmetry import add_mirror_images

BRIEF = {"effort": 0.3, "n_jobs": 1}


def spring(x, z=0.0):
    """The force of a Bouc-Wen spring that yields at a displacement of 1."""
    force = np.empty(len(x))
    for t, step in enumerate(np.diff(x, prepend=x[0]) / 20):
        for _ in range(20):
            z += step * (1 - abs(z) ** 1.5 * (0.7 * np.sign(z * step) + 0.3))
        force[t] = 4 * x[t] + 36 * z
    return force


def sliders(x, start=0.0):
    """The force of three springs in series with sliders, after a last move of `start`."""
    widths, force = np.array([0.2, 0.7, 1.8]), np.empty(len(x))
    stretch = np.clip(start, -widths, widths)
    for t, step in enumerate(np.diff(x, prepend=x[0])):
        stretch = np.clip(stretch + step, -widths, widths)
        force[t] = x[t] + stretch @ [12, 5, 2]
    return force


def growing_cycles(samples=800):
    phase = np.linspace(0, 1, samples)
    return 5 * phase * np.sin(16 * np.pi * phase)


def irregular(samples=1500, seed=0):
    turns = np.append(0, np.random.default_rng(seed).uniform(-4, 4, 30))
    return np.interp(np.linspace(0, 30, samples), np.arange(31), turns)


def measured(x, force, noise=0.005, **keywords):
    disturbance = noise * force.std(axis=0) * np.random.default_rng(0).normal(size=force.shape)
    return dn.Record(x, force + disturbance, **keywords)


def error(model, x, force, known=0):
    run = model.simulate(x, force[:known] if known else None)
    return np.max(dn.rmse(force, run) / force.std(axis=0))


@pytest.fixture(scope="module", params=[{}, {"hysteresis": True}], ids=["unset", "asked"])
def fit(request):
    x = growing_cycles()
    return dn.identify(measured(x, spring(x), dt=0.01), **BRIEF, **request.param)


def test_a_spring_is_followed_at_another_speed_and_on_another_history(fit):
    assert fit.model.is_rate_independent and "rate-independent" in str(fit.model)
    for x in growing_cycles(25 * 800), irregular():
        assert error(fit.model, x, spring(x)) < 0.02
    assert dn.score(fit.model, dn.Record(x, spring(x), dt=7.0)).fit["y"] > 98


def test_a_residual_force_is_held(fit):
    x = np.concatenate([np.linspace(0, 4, 50), np.linspace(4, 0, 50), np.zeros(5000)])
    assert_allclose(fit.model.simulate(x)[100:], spring(x[:101])[-1], rtol=0.02)


def test_no_steady_cycle_generates_energy(fit):
    rng = np.random.default_rng(0)
    for center, amplitude in zip(rng.uniform(-3, 3, 40), np.geomspace(0.01, 8, 40), strict=True):
        x = center + amplitude * np.sin(np.linspace(0, 40 * np.pi, 2001))
        assert np.trapezoid(fit.model.simulate(x)[-101:], x[-101:]) > -1e-3 * amplitude**2


def test_rate_independence_is_exact_and_records_need_no_common_sample_time():
    x, other = growing_cycles(500), irregular(400)
    records = [measured(x, sliders(x), dt=0.1), measured(other, sliders(other), dt=3.0)]
    model = dn.identify(records, rate_independent=True, **BRIEF).model
    coarse = irregular(31, seed=1)
    assert_allclose(
        model.simulate(irregular(3001, seed=1))[::100], model.simulate(coarse), atol=1e-9
    )
    assert error(model, coarse, sliders(coarse)) < 0.03


def test_records_may_start_in_mid_loop():
    records = [
        measured(x := irregular(300, seed), sliders(x, a)) for seed, a in enumerate([2, -1, 0])
    ]
    model = dn.identify(records, hysteresis=True, branches=0, n_jobs=1).model
    x = irregular(seed=9)[:200]
    assert error(model, x, sliders(x, -2), known=20) < 0.05
    assert error(model, x, sliders(x)) < 0.05


def test_viscosity_comes_beside_the_memory():
    def damper(x):
        return sliders(x) + 30 * np.diff(x, prepend=x[0])

    x, other = irregular(), irregular(500, seed=1)
    model = dn.identify(measured(x, damper(x)), hysteresis=True, **BRIEF).model
    assert not model.is_rate_independent and error(model, other, damper(other)) < 0.05


def test_a_dissipative_model_has_no_negative_viscosity():
    x = irregular()
    record = measured(x, sliders(x) - 3 * np.diff(x, prepend=x[0]))
    lags = dn.Lags.of(0, 1, elements=[dn.memory.Stop(width) for width in (0.2, 0.7, 1.8)])
    assert fit_passive([record], lags).A[0, 1] == 0
    record = measured(x, sliders(x) + 3 * np.diff(x, prepend=x[0]))
    assert fit_passive([record], lags).A[0, 1] == pytest.approx(-3, rel=0.1)


def test_a_displacement_sensor_need_not_be_zeroed():
    x, other = growing_cycles(), irregular(seed=1)
    model = dn.identify(measured(x + 2, sliders(x)), hysteresis=True, branches=0, n_jobs=1).model
    assert error(model, other + 2, sliders(other)) < 0.03


def test_memory_that_was_asked_for_is_there_however_short_the_time():
    x = growing_cycles()
    assert dn.identify(measured(x, spring(x)), hysteresis=True, time_limit=1e-9).model.lags.elements


@pytest.mark.parametrize("samples", [5, 7])
def test_a_few_samples_give_a_static_model(samples):
    x = np.arange(samples, dtype=float)
    model = dn.identify(dn.Record(x, 3 * x + 1), rate_independent=True, **BRIEF).model
    assert_allclose(model.simulate(x), 3 * x + 1, atol=1e-3)


def test_a_loop_that_saturates_is_found_with_nothing_set():
    def flux(field):  # a lag explains more of this than any plain sum of stops does
        return np.arctan(
            field
            - 0.5 * dn.memory.Stop(0.4).follow(field)
            - 0.3 * dn.memory.Stop(1.0).follow(field)
        )

    field, other = growing_cycles(), irregular(seed=1)
    model = dn.identify(measured(field, flux(field)), effort=0.5, n_jobs=1).model
    assert error(model, other, flux(other)) < 0.05


def test_a_coil_current_scales_the_loop():
    def damper(u):
        return sliders(u[:, 0]) * (1 + 0.5 * u[:, 1])

    u, other = (
        np.column_stack([irregular(seed=s), np.sin(np.arange(1500) / k)])
        for s, k in [(0, 37), (1, 90)]
    )
    model = dn.identify(measured(u, damper(u)), rate_independent=True, n_jobs=1).model
    assert error(model, other, damper(other)) < 0.08


def test_each_axis_gets_its_own_memory():
    def bearing(u):
        return np.column_stack([sliders(u[:, 0]) + 0.3 * sliders(u[:, 1]), sliders(u[:, 1])])

    u, other = (np.column_stack([irregular(seed=s), irregular(seed=s + 1)]) for s in (0, 2))
    model = dn.identify(measured(u, bearing(u)), hysteresis=True, branches=0, n_jobs=1).model
    assert error(model, other, bearing(other)) < 0.04


def test_elements_join_given_states():
    def filtered(x):
        force = sliders(x)
        for t in range(1, len(x)):
            force[t] = 0.8 * force[t - 1] + 0.2 * force[t]
        return force

    x, other = irregular(800), irregular(500, seed=1)
    model = dn.identify(measured(x, filtered(x)), states=1, hysteresis=True, **BRIEF).model
    assert model.lags.states == 1 and model.lags.elements
    assert error(model, other, filtered(other)) < 0.06


def test_a_load_cell_with_an_offset_keeps_its_symmetry():
    x = growing_cycles()
    lags = dn.Lags.of(0, 0, elements=[dn.memory.Stop(width) for width in (0.2, 0.7, 1.8)])
    _, mirror = add_mirror_images([dn.Record(x, sliders(x) + 7)[100:]], lags)
    assert_allclose(mirror.outputs[:, 0], sliders(-x)[100:] + 7, atol=1e-6)


def test_memory_can_be_forbidden_and_a_given_model_keeps_its_own(fit):
    x = growing_cycles()
    record = measured(x, spring(x))
    assert not dn.identify(record, hysteresis=False, effort=0.1, n_jobs=1).model.lags.elements
    again = dn.identify(measured(x, 2 * spring(x)), init=fit.model, n_jobs=1).model
    assert again.lags == fit.model.lags and error(again, x, 2 * spring(x)) < 0.01


@pytest.mark.parametrize(
    ("u", "options", "message"),
    [
        (None, {"hysteresis": True}, "record has none"),
        (None, {"rate_independent": True}, "record has none"),
        (np.ones(800), {"hysteresis": True}, "every input is constant"),
        (growing_cycles(), {"rate_independent": True, "output_lags": 2}, "has no lags or states"),
        (growing_cycles(), {"rate_independent": True, "states": 1}, "has no lags or states"),
        (growing_cycles(), {"hysteresis": "yes"}, "hysteresis must be"),
    ],
)
def test_an_impossible_request_is_named(u, options, message):
    with pytest.raises(ValueError, match=message):
        dn.identify(dn.Record(u, growing_cycles()), **options)
