import runpy
import sys
from dataclasses import replace

import casadi
import control
import numpy as np
import pytest

import decoupled_narx as dn
from tests.export.models import RUNS, assert_is_the_free_run, first_state
from tests.planted import planted_model, planted_record, planted_state_space


@pytest.mark.parametrize("case", RUNS)
def test_casadi_steps_are_the_free_run(case, tmp_path):
    model, u, y_init = RUNS[case]
    dn.export.write(model, tmp_path / "plant.casadi")
    step = casadi.Function.load(str(tmp_path / "plant.casadi"))
    x, outputs = first_state(model, u, y_init), []
    for inputs in u[len(y_init) :]:
        x, y = step(x, inputs)
        outputs.append(y.full())
    assert_is_the_free_run(outputs, model, u, y_init)


def test_casadi_innovations_and_derivatives():
    model = planted_model("spline", noise=2, outputs=2)
    step = dn.export.to_casadi(model, innovations=True)
    slopes = step.factory("slopes", step.name_in(), ["jac:y:x", "jac:y:u"])
    space, rng = dn.StateSpace(model), np.random.default_rng(0)
    for size in 0.3, 3:
        x, u, e = (size * rng.normal(size=count) for count in (len(space), 1, 2))
        np.testing.assert_allclose(step(x, u, e)[0].full().ravel(), space.step(x, u, e))
        found = np.hstack([part.full() for part in slopes(x, u, e)])[:, space.regressor_sources]
        exact = model.function.jacobian(np.append(x, u)[space.regressor_sources])
        np.testing.assert_allclose(found, exact, atol=1e-12)


def test_casadi_differentiates_through_the_elements():
    model = RUNS["memory and lags"][0]
    step, space = dn.export.to_casadi(model), dn.StateSpace(model)
    slopes = step.factory("slopes", step.name_in(), ["jac:x_next:u"])
    x = space.step(space.initial_state(), 0.9)
    for u in -3.0, 0.7, 1.1:
        change = (space.step(x, u + 1e-7) - space.step(x, u - 1e-7)) / 2e-7
        np.testing.assert_allclose(slopes(x, u).full().ravel(), change, atol=1e-6)


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize("case", RUNS)
def test_control_response_is_the_free_run(case, from_file, tmp_path):
    model, u, y_init = RUNS[case]
    if from_file:
        dn.export.write(model, tmp_path / "plant.py")
        system = runpy.run_path(str(tmp_path / "plant.py"))["system"]
    else:
        system = dn.export.to_control(model)
    assert (*system.input_labels, *system.output_labels) == model.input_names + model.output_names
    inputs = u[len(y_init) :]
    times = np.arange(len(inputs)) * (model.dt or 1)
    response = control.input_output_response(
        system, times, inputs.T, first_state(model, u, y_init), squeeze=False
    )
    assert_is_the_free_run(response.outputs.T, model, u, y_init)


@pytest.mark.parametrize("planted", [planted_model, planted_state_space])
def test_linearised_system_follows_small_deviations(planted):
    model = planted("spline", outputs=2, dt=0.01, input_names=("valve.1",))
    system = dn.export.to_control_linear(model, u=0.4)
    assert (system.dt, system.input_labels) == (0.01, ["valve_1"])
    deviation = np.append(np.zeros(100), 1e-6 * np.random.default_rng(0).normal(size=30))
    y = model.simulate(0.4 + deviation)
    linear = control.forced_response(system, None, deviation[100:]).outputs.T
    np.testing.assert_allclose(linear, y[100:] - y[99], atol=1e-10)


def test_a_linear_model_needs_no_operating_point():
    model = planted_model(branches=0)
    u = planted_record(model, 20).inputs
    response = control.forced_response(dn.export.to_control_linear(model), None, u.T).outputs
    np.testing.assert_allclose(response.ravel(), model.simulate(u) - model.simulate(0 * u))


@pytest.mark.parametrize(("outputs", "noise"), [(1, 0), (2, 0), (1, 2), (2, 1)])
def test_a_linearised_time_series_is_driven_by_its_errors(outputs, noise):
    model = planted_model(inputs=0, outputs=outputs, noise=noise, branches=0)
    system = dn.export.to_control_linear(model)
    assert system.input_labels == [f"e_{name}" for name in model.output_names]
    space, errors = dn.StateSpace(model), np.random.default_rng(0).normal(size=(20, outputs))
    states = control.forced_response(system, None, errors.T, squeeze=False).states.T
    quiet = driven = np.zeros(len(space))
    for state, e in zip(states, errors, strict=True):
        np.testing.assert_allclose(state, driven - quiet, atol=1e-12)
        quiet, driven = space.step(quiet, [], 0 * e), space.step(driven, [], e)
    np.testing.assert_array_equal(system.D, np.eye(outputs))


def test_a_first_order_time_series_keeps_its_pole():
    model = dn.Model(dn.Lags.of(1, 0, n_inputs=0), dn.DecoupledFunction.affine([[0.9]]))
    system = dn.export.to_control_linear(model)
    np.testing.assert_allclose([system.poles()[0], system.dcgain()], [0.9, 10])


def test_names_that_differ_only_in_dots_are_refused():
    model = replace(planted_model(inputs=2), input_names=("a.b", "a_b"))
    with pytest.raises(ValueError, match="dots"):
        dn.export.to_control(model)


@pytest.mark.parametrize("extra", ["casadi", "control"])
def test_a_missing_extra_says_what_to_install(extra, monkeypatch):
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(ImportError, match=f"pip install {extra}"):
        getattr(dn.export, f"to_{extra}")(planted_model())


def test_files_take_their_format_and_name_from_the_path(tmp_path):
    model = planted_model()
    dn.export.write(model, tmp_path / "2nd try.C")
    dn.export.write(model, tmp_path / "equations.txt", "latex")
    assert (tmp_path / "2nd try.C").read_text("utf-8") == dn.export.to_c(model, name="narx_2nd_try")
    latex = (tmp_path / "equations.txt").read_text("utf-8")
    assert latex == "% Made by decoupled-narx.\n" + model.to_latex()


@pytest.mark.parametrize(
    "file, options, message",
    [
        ("model.xyz", {}, r"end the name in one of \.c"),
        ("model.c", {"format": "fortran"}, "format must be one of"),
        ("model.c", {"name": "two words"}, "name must be a letter"),
        ("model.casadi", {"name": "jac"}, "CasADi reserves the name 'jac'"),
    ],
)
def test_a_bad_request_writes_nothing(file, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        dn.export.write(planted_model(), tmp_path / file, **options)
    assert not list(tmp_path.iterdir())
