"""What is printed is short and physical, and runs when it is typed in again."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest

import decoupled_narx as dn
from tests.export.models import covered
from tests.planted import BASES, planted_model, planted_record, planted_state_space
from tests.planted_blocks import SHAPES, in_lags

POWERS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
UNITS = {"u": "N", "y": "m"}


def as_python(text):
    """A printed formula, with each sample as a call ``at(name, lag, order of difference)``."""

    def sample(match):
        order = int(match[2].translate(POWERS) or 1) if match[1] else 0
        return f"at('{match[3]}', {-int(match[4] or 0)}, {order})"

    text = re.sub(r"(Δ?)([²³⁴⁵⁶]?)([a-z]\d*)\(t(-\d+)?\)", sample, re.sub(r"\[.*?\]", "", text))
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda match: "**" + match[0].translate(POWERS), text)
    return compile(re.sub(r"(g\d+)\(\w+\)", r"\1", text).replace("·", "*").strip(), "", "eval")


def formulas(paragraph):
    joined = re.sub(r"\n +(?=[-+] |for |\[)", " ", paragraph)
    return re.findall(r"^ *(\S+) = (.*?)(?: +for (\S+) ≤ \w+ ≤ (\S+))?$", joined, re.MULTILINE)


def read_branch(paragraph):
    """A function from the samples to the branch's value, made from its text alone."""
    steps = formulas(paragraph)
    rows = [list(map(float, row.split())) for row in re.findall(r"^[-+.e\d ]+$", paragraph, re.M)]
    if rows:
        factor = float((re.findall(r"is (\S+) times", paragraph) or [1])[0])
        pieces = [(row[0], factor * np.polynomial.Polynomial(row[2:])) for row in rows]
        lower, upper = rows[0][0], rows[-1][1]
    else:
        _, formula, lower, upper = steps.pop()
        lower, upper, code = float(lower or "-inf"), float(upper or "inf"), as_python(formula)
    stretch = float((re.findall(r"straight on for (\S+)", paragraph) or [0])[0])
    steps = [(left, as_python(right)) for left, right, *_ in steps]

    def inside(s):
        if not rows:
            return eval(code, {steps[-1][0]: s, "tanh": np.tanh})
        start, piece = [pieces[0], *(own for own in pieces if own[0] <= s.real)][-1]
        return piece(s - start)

    def branch(at):
        names = {"at": at}
        for left, step in steps:
            s = names[left] = eval(step, names)
        end = min(max(s, lower), upper)
        value, past = inside(end + 1e-20j), abs(s - end)  # the imaginary part gives the slope
        tail = min(past, stretch) + math.tanh(max(past - stretch, 0))
        return value.real + 1e20 * value.imag * math.copysign(tail, s - end)

    return branch


def run_printed(text, u, y_init=()):
    """The free run of a printed model with the input u and the output y, from rest."""
    _, head, *paragraphs = text.split("\n\n")
    equations = [(left, as_python(right)) for left, right, *_ in formulas(head)]
    branches = list(map(read_branch, paragraphs))
    values = {("u", t): own for t, own in enumerate(u)}
    values |= {("y", t): own for t, own in enumerate(y_init)}

    def at(name, lag, order):
        if order:
            return at(name, lag, order - 1) - at(name, lag + 1, order - 1)
        return values.get((name, now - lag), 0.0)

    for now in range(len(y_init), len(u)):
        names = {"at": at} | {f"g{i}": g(at) for i, g in enumerate(branches, 1)}
        for left, code in equations:
            values[left.split("(")[0], now + ("+1" in left)] = eval(code, names)
    return np.array([values["y", t] for t in range(len(u))])


def tiny_spring():
    """Newtons in and micrometres out, sampled fast, with an eighth power of the velocity."""
    g = dn.Branch(2e-9 * np.array([0, 0, 0, -2.0, 0, 0, 0, 0, 0.3]), 1e-8, 2e-6, 1, 0.5)
    f = dn.DecoupledFunction([[1], [-1], [0]], [[1]], [g], [[1.98, -0.99, 1e-9]])
    return dn.Model(dn.Lags.of(2, [1]), f, dt=1e-3, units=UNITS, time_unit="s")


MODELS = {
    **{kind: planted_model(kind) for kind in BASES},
    "states": planted_state_space("spline"),
    "tiny": tiny_spring(),
}


@pytest.mark.parametrize("case", MODELS)
def test_the_printed_equation_has_the_error_of_the_model(case):
    rng, model = np.random.default_rng(0), MODELS[case]
    u = rng.normal(size=400) * (150 if case == "tiny" else 1)
    run = model.simulate(u)
    y = run + 1e-3 * run.std() * rng.normal(size=len(u))
    for shown in model, covered(model, u[:, None]):
        error = np.linalg.norm(run_printed(str(shown), u) - y)
        assert error == pytest.approx(np.linalg.norm(run - y), rel=0.01)


def test_a_branch_is_scaled_and_has_units():
    model = tiny_spring()
    assert str(model.branches[0]).splitlines()[1:4] == [
        "  x1 = Δy(t-1)  [m]",
        "  s1 = (x1 - 1e-08)/2e-06",
        "  g1(x1) = 1e-08·(-0.4·s1³ + 0.06·s1⁸)  [m]  for -1 ≤ s1 ≤ 1",
    ]
    latex = model.to_latex()
    assert r"x_{1} &= \Delta y(t-1) \quad [\text{m}]" in latex
    assert r"s_{1} &= (x_{1} - 1 \cdot 10^{-8})/(2 \cdot 10^{-6})" in latex
    for shown in str(model), model._repr_html_(), latex.replace(r"\Delta ", "Δ"):
        assert "Δy(t) = y(t) - y(t-1)" in shown


def test_a_filter_of_mixed_signals_has_the_unit_of_its_leading_term():
    model = replace(in_lags("feedback", SHAPES["cubic"]), units=UNITS)
    for v, ending in ([0.5, 0, 1, 0, 0], "[N]"), ([1, 0, 1, 0, 0], "u(t-1)"):
        changed = replace(model, function=replace(model.function, V=np.transpose([v])))
        assert str(changed.branches[0]).splitlines()[1].endswith(ending)


def test_differences_are_shown_where_they_are_fewer_or_cancel_less():
    def linear(*weights):
        return dn.Model(dn.Lags.of(len(weights) - 1, [1]), dn.DecoupledFunction.affine([weights]))

    sparse = linear(0.75, -0.5, 0.25, 1)
    assert "y(t) = 0.5·y(t-1) + 0.25·Δ²y(t-1) + u(t-1)\n" in str(sparse)
    assert "Δ²y(t) = Δy(t) - Δy(t-1)" in str(sparse)
    assert list(sparse.summary()["terms"]["y"]) == ["y(t-1)", "y(t-2)", "y(t-3)", "u(t-1)"]
    u = np.random.default_rng(0).normal(size=(500, 1))
    slow, alternating = linear(1.9, -0.95, 1), linear(-1.5, -0.8, 1)
    assert "0.95·y(t-1) + 0.95·Δy(t-1)" in str(covered(slow, u))
    assert "Δ" not in str(slow) + str(covered(alternating, u))


def test_a_scaled_variable_is_not_named_like_a_stop():
    lags = dn.Lags.of(0, 0, elements=[dn.memory.Stop(0.5)])
    f = dn.DecoupledFunction([[0], [1]], [[1]], [dn.Branch([0, 0, 1], scale=0.5)])
    text = str(dn.Model(lags, f, units=UNITS))
    assert "x1 = s1(t)  [N]\n  r1 = x1/0.5\n  g1(x1) = r1²  [m]" in text


def test_a_fitted_model_opens_with_its_account_and_modes():
    pole = np.exp(2 * np.pi * 5 * (-0.1 + 1j * np.sqrt(0.99)) * 0.01)
    A = [[2 * pole.real, -(abs(pole) ** 2), 0.1]]
    f = dn.DecoupledFunction([[1], [0], [0]], [[1]], [[0, 0, 0, -0.02]], A)
    planted = dn.Model(dn.Lags.of(2, [1]), f, dt=0.01, time_unit="s")
    model = dn.refine(planted, planted_record(planted, 2000, noise=1e-3), loss="simulation").model
    _, structure, branch, modes, *rest = str(model).splitlines()
    assert structure == "It is nonlinear feedback around a linear system."
    assert branch.startswith("  g1 (cubic) reads the output y and acts in feedback; without it, ")
    found = re.fullmatch(r".*: (\S+) Hz, damping ratio (\S+)\.", modes).groups()
    assert list(map(float, found)) == pytest.approx([5, 0.1], rel=0.01)
    assert len(rest) < 15 and "share" not in str(model)
    assert branch.strip() in model._repr_html_()
