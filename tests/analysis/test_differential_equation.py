"""Differential equations are found from models of systems that were integrated finely."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import sympy
from scipy import signal
from scipy.integrate import solve_ivp

import decoupled_narx as dn
from decoupled_narx.analysis import differential_equation
from tests.planted import planted_model, planted_record
from tests.planted_blocks import excitation, oscillate

DUFFING = {"y''": 1, "y'": 12, "y": 1600, "y³": 400, "u": 900}
DT, SAMPLES = 0.01, 1000


@cache
def duffing(between, states):
    """The input over time, the record, the model and its equation."""
    u = excitation(between, SAMPLES, DT)
    y = oscillate(lambda y, v, u: 900 * u - 12 * v - 1600 * y - 400 * y**3, u, SAMPLES, DT)
    y += 0.01 * y.std() * np.random.default_rng(1).normal(size=SAMPLES)
    record = dn.Record(u(DT * np.arange(SAMPLES)), y, DT, time_unit="s")
    cubic = dn.Branch([0, 0, 0, -0.03])
    if states:
        A = [[1.7, -0.9, 0.08], [1, 0, 0], [1, 0, 0]]
        f = dn.DecoupledFunction([[1], [0], [0]], [[1], [0], [0]], [cubic], A)
        start = dn.Model.from_state_space(f, 2)
    else:
        f = dn.DecoupledFunction(np.eye(5, 1), [[1]], [cubic], [[1.7, -0.9, 0, 0.08, 0]])
        start = dn.Model(dn.Lags.of(2, 2), f)
    model = dn.refine(start, record, loss="simulation").model
    return u, record, model, differential_equation(model, record)


def sampled(numerator, denominator, dt, delay=0):
    """The exact model of a transfer function whose input is held, and a record of it."""
    (b,), a, _ = signal.cont2discrete((numerator, denominator), dt)
    lags = dn.Lags.of(len(a) - 1, list(range(1 + delay, len(a) + delay)))
    model = dn.Model(lags, dn.DecoupledFunction.affine([[*-a[1:], *b[1:]]]), dt=dt)
    u = np.repeat(np.random.default_rng(0).normal(size=150), 3)
    return model, dn.Record(u, model.simulate(u), dt)


@pytest.mark.parametrize(("between", "states"), [("held", False), ("smooth", True)])
def test_a_duffing_oscillator_is_right_within_two_per_cent(between, states):
    *_, equation = duffing(between, states)
    assert equation.coefficients == pytest.approx(DUFFING, rel=0.02)
    assert (equation.order, equation.between, equation.delay) == (2, between, 0)
    assert equation.natural_frequencies == pytest.approx([40 / (2 * np.pi)], rel=0.01)
    assert equation.damping_ratios == pytest.approx([0.15], rel=0.02)
    assert " Hz, damping ratio 0.15" in str(equation)
    assert equation.to_latex(digits=2).startswith(r"y'' + 12\,y' + 1.6 \cdot 10^{3}\,y + ")


def test_the_stated_error_is_that_of_the_symbolic_equation():
    u, record, model, equation = duffing("smooth", True)
    t, (y, v, force) = sympy.Symbol("t"), sympy.symbols("y v force")
    output, symbolic = sympy.Function("y")(t), equation.to_sympy()
    names = [
        (output.diff(t, 2), 0),
        (output.diff(t), v),
        (output, y),
        (sympy.Function("u")(t), force),
    ]
    acceleration = sympy.lambdify([y, v, force], (symbolic.rhs - symbolic.lhs).subs(names))
    times = DT * np.arange(SAMPLES)
    found = solve_ivp(
        lambda t, x: [x[1], acceleration(*x, u([t])[0])],
        times[[0, -1]],
        [0, 0],
        t_eval=times,
        rtol=1e-6,
    )
    run = model.simulate(record, record.y[:50])
    error = np.sqrt(np.mean((found.y[0] - run)[50:] ** 2)) / run.std()
    assert equation.error == pytest.approx(error, rel=0.15)


def test_a_third_order_with_a_zero_and_a_dead_time():
    model, record = sampled([3, 2], np.polymul([1, 0.5], [1, 0.8, 4]), 0.25, delay=6)
    equation = differential_equation(model, record)
    expected = {"y'''": 1, "y''": 1.3, "y'": 4.4, "y": 2, "u'": 3, "u": 2}
    assert equation.coefficients == pytest.approx(expected, rel=1e-3)
    assert equation.delay == pytest.approx(1.5, rel=1e-3)
    assert equation.time_constants == pytest.approx([2], rel=1e-3)
    assert r"u \equiv u(t - 1.5)" in equation.to_latex()


def test_signals_far_from_zero_are_measured_from_their_levels():
    model, record = sampled([4], [1, 2], 0.1)
    model = replace(model, function=replace(model.function, c=[300 * (1 - np.exp(-0.2))]))
    u = record.u + 50
    equation = differential_equation(model, dn.Record(u, model.simulate(u, [400]), 0.1))
    t, symbolic = sympy.Symbol("t"), equation.to_sympy()
    rest = {sympy.Function("y")(t): 400, sympy.Function("u")(t): 50}
    assert float((symbolic.lhs - symbolic.rhs).subs(rest).doit()) == pytest.approx(0, abs=0.01)
    assert equation.coefficients["y"] == pytest.approx(2, rel=1e-3)
    assert f"y is measured from {equation.origins['y']:g}." in str(equation)


def test_what_has_no_equation_is_refused_with_the_reason():
    model, record = sampled([4], [1, 0.1, 4], 0.25)
    line = dn.DecoupledFunction.affine
    hysteresis = dn.Model(dn.Lags.of(0, 0, elements=[dn.memory.Stop(1)]), line([[1, 1]]))
    for other, reason in [
        (planted_model(outputs=2), "needs one output"),
        (planted_model(inputs=0), "reads an input"),
        (dn.Model(dn.Lags.of(0, 0), line([[2]])), "static"),
        (hysteresis, "memory elements"),
    ]:
        with pytest.raises(ValueError, match=reason):
            differential_equation(other, planted_record(other))
    for data, options, reason in [
        (record, {"order": 1}, "order 1 .* misses its free run"),
        (record, {"order": 5}, "order"),
        (record, {"between": "linear"}, "between"),
        (record[:60], {}, "samples in a row"),
        (dn.Record(0 * record.u, record.y, 0.25), {}, "constant"),
    ]:
        with pytest.raises(ValueError, match=reason):
            differential_equation(model, data, **options)
