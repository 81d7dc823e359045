import json
import math
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import sympy

import decoupled_narx as dn
from tests.export.models import NAMES, RUNS, assert_is_the_free_run, covered, first_state
from tests.planted import BASES, plain_state_run, planted_model, planted_state_space


def fitted(case):
    return covered(*RUNS[case])


def iterated(f, model, u, y_init):
    """The outputs after `y_init` if `f` maps the regressors to them, with no noise."""
    lags, layout, first = model.lags, dn.StateSpace(model).layout, len(y_init)
    signals = lags.side_by_side(u)
    signals[first - layout.delay, layout.channel] = first_state(model, u, y_init)
    for t in range(first, len(u)):
        signals[t, : lags.n_computed] = f(*signals[t - lags.delay, lags.channel])
    return signals[first:, lags.output_columns]


# SymPy cannot name a function with the null or the lone surrogate among the hostile names.
@pytest.mark.parametrize("case", [case for case in RUNS if case != "hostile names"])
def test_equations_are_the_free_run(case):
    model, u, y_init = RUNS[case]
    lags, t = model.lags, sympy.Symbol("t")
    names = lags.channel_names(model.input_names, model.output_names)
    z = sympy.symbols(f"z:{len(lags)}")
    signals = [sympy.Function(name)(t - delay) for name, delay in lags.named(names)]
    equations = model.to_sympy()[len(lags.elements) :]
    sides = [eq.rhs.xreplace(dict(zip(signals, z, strict=True))) for eq in equations]
    f = sympy.lambdify(z, sides, "math", docstring_limit=0)
    assert_is_the_free_run(iterated(f, model, u, y_init), model, u, y_init)


def in_lags(match):
    """The difference of some order, of a signal at a lag, as a sum of lags."""
    order, name, lag = int(match[1] or 1), match[2], -int(match[3] or 0)
    terms = (f"{(-1) ** k * math.comb(order, k)}*{name}(t-{lag + k})" for k in range(order + 1))
    return f"({' + '.join(terms)})".replace("(t-0)", "(t)")


@pytest.mark.parametrize("case", ["oversampled", "offset polynomial", "offset coupled", "gaps"])
def test_latex_has_enough_digits_to_run(case):
    """The LaTeX is read back as Python, with each case of a branch as a conditional statement."""
    model, (_, u, y_init) = fitted(case), RUNS[case]
    code = "".join(model.to_latex().splitlines()[1:-1]).replace(r"\\&\quad", "")
    if model.function.kind == "decoupled":  # in a coupled model, Δ is a deviation
        code = re.sub(r"\\\\&\\Delta \w\(t\) =.*", "", code)  # the legend
        code = re.sub(r"\\Delta (?:\^\{(\d)\})?(\w)\(t(-\d+)?\)", in_lags, code)
    for j, name in enumerate(model.regressor_names):
        code = code.replace(name, f"z{j}")
    for pattern, python in [
        (r" \\cdot 10\^\{(-?\d+)\}", r"e\1"),
        (r"g_\{(\d)\}\(x_\{\d\}\)", r"g\1"),
        (r"([xs])_\{(\d)\}", r"\1\2"),
        (r"\^\{(\d)\}", r"**\1"),
        (r"\\,", "*"),
        (r"\\le", "<="),
        (r"\\(Delta|tanh) ?", r"\1"),
        (r"y\(t\)", "y"),
    ]:
        code = re.sub(pattern, python, code)
    statements, target = [], None
    for row in code.split(r"\\"):
        left, right = row.split("&=")
        value, _, condition = right.partition(r"\quad \text{for }")
        target = left.strip() or target
        statements.append(f"if {condition.strip(' {}') or True}: {target} = {value}")
    program = compile("\n".join(statements[1:] + statements[:1]), "latex", "exec")

    def f(*z):
        names = {"tanh": math.tanh} | {f"z{j}": value for j, value in enumerate(z)}
        exec(program, names)
        return names["y"]

    expected = model.simulate(u, y_init)[len(y_init) :]
    found = iterated(f, model, u, y_init)[:, 0]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3 * expected.std())


@pytest.mark.parametrize("kind", BASES)
def test_branches_give_expression_filter_range_and_share(kind):
    model, (_, u, y_init) = fitted(kind), RUNS[kind]
    y = model.simulate(u, y_init)
    signals = dict(zip(["y1", "y2", "u1", "u2"], np.hstack([y, u]).T, strict=True))
    branch, symbol = model.branches[1], sympy.Symbol("x")
    x = sum(
        weight * np.roll(signals[name[:2]], -int(name[4:-1] or 0))[2:]
        for name, weight in branch.filter.items()
    )
    g = model.function.branches[1]
    assert branch.seen == pytest.approx((x.min(), x.max()))
    assert branch.share["y2"] == pytest.approx(np.std(branch.weights["y2"] * g(x)) / y[2:, 1].std())
    inside = x[(branch.range[0] < x) & (x < branch.range[1])]
    for order, expression in enumerate([branch.expression, branch.derivative]):
        values = sympy.lambdify(symbol, expression, "numpy")(inside)
        np.testing.assert_allclose(values, g(inside, order), atol=1e-12)
    lagged = sympy.Function("u2")(sympy.Symbol("t") - 1)
    assert float(branch.argument.coeff(lagged)) == branch.filter["u2(t-1)"]
    assert str(branch) in str(model)


def test_a_model_built_by_hand_reads_without_shares():
    branch = dn.Branch([0, 0, 0, -2], scale=2, edge=1, stretch=0.5)
    f = dn.DecoupledFunction([[1], [-0.5]], [[1]], [branch], [[0.5, 1]], [-3])
    model = dn.Model(dn.Lags.of(1, [0]), f, dt=0.1)
    assert (model.branches[0].share, model.branches[0].seen) == (None, None)
    assert str(model).splitlines() == [
        "Decoupled NARX model: u → y, dt = 0.1",
        "It is nonlinear feedback around a linear system.",
        "  g1 (cubic) reads a mix of y and u and acts in feedback.",
        f"1 branch, 2 regressors, {model.n_parameters} parameters.",
        "The output is provably bounded for every bounded input.",
        "",
        "y(t) = -3 + 0.5·y(t-1) + u(t) + g1(x1)",
        "",
        "Branch 1: polynomial of degree 3",
        "  x1 = y(t-1) - 0.5·u(t)",
        "  s1 = x1/2",
        "  g1(x1) = -2·s1³  for -1 ≤ s1 ≤ 1",
        "  Past either end it goes straight on for 0.5 in s1, then levels off as a tanh.",
    ]


def test_a_state_space_model_reads_with_its_states():
    f = dn.DecoupledFunction([[1], [-0.5]], [[1], [0]], [[0, 0, -2]], [[0.5, 1], [3, 0]])
    model = dn.Model.from_state_space(f, states=1)
    assert str(model).splitlines() == [
        "Decoupled state-space model: u → y",
        "It is nonlinear feedback around a linear system.",
        "  g1 (quadratic) reads a mix of y and u and acts in feedback.",
        f"1 branch, 1 hidden state, 2 regressors, {model.n_parameters} parameters.",
        "There is no proof that the output stays bounded.",
        "",
        "x1(t+1) = 0.5·x1(t) + u(t) + g1(w1)",
        "y(t) = 3·x1(t)",
        "",
        "Branch 1: polynomial of degree 2",
        "  w1 = x1(t) - 0.5·u(t)",
        "  g1(w1) = -2·w1²",
    ]
    assert r"x_{1}(t+1) &= 0.5\,x_{1}(t) + u(t) + g_{1}(w_{1})" in model.to_latex()
    assert [str(equation.lhs) for equation in model.to_sympy()] == ["x1(t + 1)", "y(t)"]
    summary = model.summary()
    assert (summary["states"], summary["terms"]["y"]) == (["x1"], {"x1(t)": 3})
    assert model.branches[0].weights == {"x1": 1, "y": 0}
    assert str(model.expand()).startswith("Coupled state-space model")


@pytest.mark.parametrize("unit", [1, 1e6])
def test_printed_digits_cover_a_resonance_between_states(unit):
    """Neither state feeds back much on itself, and their units do not matter."""
    angle = np.geomspace(1e-4, np.pi, 500)[450]
    cos, sin = 0.99999 * np.cos(angle), 0.99999 * np.sin(angle)
    A = [[cos, -sin / unit, 1], [sin * unit, cos, 0], [1, 0, 0]]
    model = dn.Model.from_state_space(dn.DecoupledFunction.affine(A), states=2)
    printed = re.search(r"x1\(t\+1\) = -?0\.0*(\d+)", str(model))[1]
    assert 9 <= len(printed) <= 10


def test_an_expanded_state_space_model_runs_alike():
    u = 0.1 * np.random.default_rng(0).normal(size=(100, 1))
    model = covered(planted_state_space(outputs=2), u)
    np.testing.assert_allclose(plain_state_run(model.expand(), u), plain_state_run(model, u))


def test_a_spline_is_a_table_of_pieces():
    model = planted_model("spline", branches=1)
    header, *rows = (line.split() for line in str(model).splitlines()[-7:-1])
    assert header == ["start", "end", "1", "d", "d²", "d³"]
    (g,) = model.function.branches
    for start, end, *coefficients in np.array(rows, dtype=float):
        value = np.polynomial.Polynomial(coefficients)(end - start)
        assert value == pytest.approx(g(g.center + g.scale * end), abs=1e-4)


def test_a_coupled_model_shows_each_coefficient_with_its_term():
    f = dn.Polynomial([[1, 1], [2, 0], [0, 0]], [0.3, -1, 2])
    model = dn.Model(dn.Lags.of(1, [0]), f)
    assert "y(t) = 0.3·y(t-1)·u(t) - y(t-1)² + 2" in str(model)
    assert "no proof" in str(model)
    assert model.summary()["terms"] == {"y": {"y(t-1)·u(t)": 0.3, "y(t-1)²": -1, "1": 2}}
    centred = replace(model, function=dn.Polynomial(f.exponents, f.coefficients, [5, 0]))
    assert "0.3·Δy(t-1)·u(t) - Δy(t-1)² + 2\nΔy(t-1) = y(t-1) - 5" in str(centred)


def test_a_small_center_is_multiplied_out():
    model = fitted("coupled")
    terms = model.summary()["terms"]["y2"]
    assert "Δ" not in str(model)
    assert sum(terms.values()) == pytest.approx(model.function(np.ones(10))[1])


@pytest.mark.parametrize("case", RUNS)
def test_every_model_has_a_summary_and_a_notebook_display(case):
    for model in RUNS[case][0], fitted(case):
        summary = model.summary()
        assert json.loads(json.dumps(summary, allow_nan=False)) == summary
        page = ElementTree.fromstring(model._repr_html_().replace("<br>", "<br/>"))
        assert len(page.findall(".//svg")) == len(summary["branches"]) == len(model.branches)


def test_names_stay_text_in_html():
    page = ElementTree.fromstring(fitted("names")._repr_html_().replace("<br>", "<br/>"))
    assert page.find(".//b") is None
    assert all(name in "".join(page.itertext()) for name in NAMES["output_names"])


def test_names_stay_text_in_latex(tmp_path):
    latex = fitted("names").to_latex()
    assert r"{<}\text{b}{>}\$\text{5}\%\text{ }\&\text{ }\#\{\theta \}\hat{\ }{\sim}(t)" in latex
    assert r"\text{x}\_\text{1 [m/s²]}\backslash \text{n}\backslash (t-1)" in latex
    if shutil.which("pdflatex"):
        preamble = r"\documentclass{article}\usepackage{amsmath}\begin{document}"
        (tmp_path / "model.tex").write_text(preamble + latex + r"\end{document}", "utf-8")
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "model.tex"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)


@pytest.mark.parametrize("with_coverage", [False, True])
@pytest.mark.parametrize("case, level", [("polynomial", 0), ("offset polynomial", 1e5)])
def test_expansion_is_the_model_within_the_branch_ranges(case, level, with_coverage, tmp_path):
    model, u, y_init = RUNS[case]
    u = level + 0.05 * (u - level)
    model = covered(model, u, y_init) if with_coverage else model
    if level and not with_coverage:
        # Without data, the offset is known only along the filters, so let them span every lag.
        f = planted_model(branches=5).function.substitute(np.eye(5), -level)
        model = replace(
            model, function=dn.DecoupledFunction(f.V, f.W, f.branches, f.A, f.c + level)
        )
    model.expand().save(tmp_path / "expanded.json")
    expanded = dn.load(tmp_path / "expanded.json")
    assert isinstance(expanded.function, dn.Polynomial)
    z = level + 0.05 * np.random.default_rng(0).normal(size=(20, len(model.lags)))
    np.testing.assert_allclose(expanded.function(z), model.function(z), rtol=0, atol=1e-9)


def test_expansion_is_refused_with_its_reason():
    with pytest.raises(ValueError, match="only polynomial branches"):
        planted_model("spline").expand()
    with pytest.raises(ValueError, match="terms are past the limit of 200,000"):
        planted_model(inputs=20).expand()
    with pytest.raises(ValueError, match="terms cancel"):
        fitted("oversampled").expand(tolerance=1e-12)
