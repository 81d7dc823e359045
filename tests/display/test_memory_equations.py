import re
from xml.etree import ElementTree

import numpy as np
import pytest
import sympy

import decoupled_narx as dn
from decoupled_narx.data.memory import BoucWenElement, PathLength, Peak, Stop
from tests.export.models import covered
from tests.planted_memory import LAGS, plain_memory_run, planted_hysteresis, wandering

t = sympy.Symbol("t")


def damper(**options):
    shapes = Stop(0.5), BoucWenElement(3, -1, 1), Peak("below"), PathLength(40)
    f = dn.DecoupledFunction.affine([[0.1, 2, 3, 1, -1]])
    return dn.Model(dn.Lags.of(0, 0, elements=shapes), f, **options)


def test_each_element_is_printed_with_its_rule_and_units():
    model = damper(input_names=("x",), output_names=("F",), units={"x": "mm", "F": "kN"})
    assert str(model).splitlines() == [
        "Hysteresis model: x → F, rate-independent",
        f"4 memory elements, 5 regressors, {model.n_parameters} parameters.",
        "The output depends on the path of the input, and not on its timing.",
        "The output is provably bounded for every bounded input.",
        "Units: x in mm, F in kN.",
        "",
        "F(t) = 0.1·x(t) + 2·s1(t) + 3·z1(t) + p1(t) - l1(t)",
        "",
        "Memory of x, in mm. Each element starts at 0, with x at 0 mm.",
        "  s1: stop of width 0.5 mm",
        "    s1(t) = min(max(s1(t-1) + (x(t) - x(t-1)), -0.5), 0.5)",
        "  z1: Bouc-Wen element of width 0.5 mm, with n = 1, beta = 3 and gamma = -1 per (mm)^n",
        "    dz1 = dx·(1 - |z1|^1·(3·sign(z1·dx) - 1))",
        "  p1: peak below 0 mm",
        "    p1(t) = max(-x(t), p1(t-1))",
        "  l1: path length, up to 40 mm",
        "    l1(t) = min(l1(t-1) + |x(t) - x(t-1)|, 40)",
    ]
    assert repr(model).startswith("Model(x → F, rate-independent, ")
    assert r"s_{1}(t) &= \min(\max(s_{1}(t-1) + (x(t) - x(t-1)), -0.5), 0.5)" in model.to_latex()
    assert r"|z_{1}|^{1}\,(3\,\operatorname{sign}(z_{1}\,\mathrm{d}x) - 1)" in model.to_latex()
    summary = model.summary()
    shared = {"input": "x", "unit": "mm", "origin": 0, "lags": [0]}
    assert summary["memory"][0] == {"name": "s1", "kind": "stop", "width": 0.5, **shared}
    assert summary["rate_independent"]


def test_a_model_with_lags_is_not_called_rate_independent():
    model = planted_hysteresis("two axes")
    assert "rate-independent" not in f"{model}{model!r}"
    assert "Memory of u2. Each element starts at 0, with u2 at 0.3." in str(model)
    assert "p1(t) = max(-(u1(t) - (-0.2)), p1(t-1))" in str(model)
    weight = model.branches[0].argument.coeff(sympy.Function("z2")(t - 1))
    assert float(weight) == model.branches[0].filter["z2(t-1)"]


def test_an_origin_far_from_zero_keeps_its_digits():
    lags = dn.Lags.of(0, [], elements=[Peak(origin=100000.25)])
    model = covered(dn.Model(lags, dn.DecoupledFunction.affine([[1]])), 1e5 + wandering(50))
    assert "u(t) - 100000.25" in str(model)


def test_names_and_units_stay_text():
    name, unit = "<b>$x_1%", "<i>&m\n}"
    model = damper(input_names=(name,), units={name: unit})
    page = ElementTree.fromstring(model._repr_html_().replace("<br>", "<br/>"))
    assert page.find(".//b") is page.find(".//i") is None
    assert r"stop of width 0.5 <i>&m\n}" in "".join(page.itertext())
    unescaped = re.sub(r"\\[$%&{}]", "", model.to_latex())
    assert not re.search("[$%]|&m", unescaped)
    assert unescaped.count("{") == unescaped.count("}")


@pytest.mark.parametrize("layout", LAGS)
@pytest.mark.parametrize("modules", ["math", "numpy"])
def test_the_equations_step_in_their_order(layout, modules):
    model = planted_hysteresis(layout, branches=0)
    u, steps = wandering(60, model.lags.n_inputs), []
    for equation in model.to_sympy():
        calls = equation.rhs.atoms(sympy.core.function.AppliedUndef)
        samples = [call for call in calls if call.name in model.channel_names]
        plain = {sample: sympy.Symbol(f"a{i}") for i, sample in enumerate(samples)}
        f = sympy.lambdify(list(plain.values()), equation.rhs.xreplace(plain), modules)
        steps.append((equation.lhs, samples, f))
    known = {(name, k): u[k, i] for i, name in enumerate(model.input_names) for k in range(60)}
    rest = {model.input_names[own.input]: own.origin for own in model.lags.elements}
    for k in range(60):
        for left, samples, f in steps:
            keys = [(own.name, k + int(own.args[0] - t)) for own in samples]
            values = [known.get(key, rest.get(key[0], 0.0)) for key in keys]
            known[left.name, k + int(left.args[0] - t)] = float(f(*values))
    found = [[known[name, k] for name in model.output_names] for k in range(60)]
    np.testing.assert_allclose(found, plain_memory_run(model, u), rtol=0, atol=1e-11)


def test_the_bouc_wen_equation_takes_numbers():
    model, (u, z) = damper(), sympy.symbols("u z1", cls=sympy.Function)
    value = model.to_sympy()[1].rhs.subs({z(t - 1): 0.2, u(t - 1): 1.0, u(t): 0.5}).evalf()
    assert float(value) == pytest.approx(model.lags.elements[1].follow([0.5], 0.2, 1.0)[0])
