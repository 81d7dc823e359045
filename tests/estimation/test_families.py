"""Every family of branches works with every start, the proof, the equation and the file."""

from functools import cache

import numpy as np
import pytest
import sympy

import decoupled_narx as dn
from benchmarks.noise import FAMILIES, two_branches
from decoupled_narx.base.choices import INITS

U, NOISE = np.random.default_rng(0).uniform(-1, 1, (2, 400))
TEST = np.random.default_rng(1).uniform(-0.8, 0.8, 400)  # within the data, short of the tails
pytestmark = pytest.mark.parametrize("family", FAMILIES)


@cache
def fitted(family, init="hessian"):
    record = dn.Record(U, two_branches(family, 0).simulate(U) + 0.002 * NOISE)
    options = FAMILIES[family] | {"init": init, "loss": "simulation", "n_jobs": 1}
    return dn.identify(record, output_lags=1, input_lags=[1, 2], branches=2, **options).model


@pytest.mark.parametrize("init", INITS)
def test_every_start_reaches_the_planted_model(family, init):
    model = fitted(family, init)
    assert [branch.family for branch in model.function.branches] == [family] * 2
    # A random start may end in a local minimum, though one far below a linear model's error.
    limit = 0.01 if init == "random" else 0.001
    assert dn.rmse(two_branches(family, 0).simulate(TEST), model.simulate(TEST)) < limit


def test_the_output_is_bounded_far_outside_the_data(family):
    model = fitted(family)
    assert model.is_bounded
    assert np.abs(model.simulate(1000 * TEST)).max() <= dn.analysis.output_bound(model, 1000) < 1e5


def test_the_equation_is_the_simulation(family):
    model, u = fitted(family), TEST[:60] * np.linspace(0.5, 8, 60)  # out into the tails
    (equation,) = model.to_sympy()
    step = sympy.lambdify(sympy.sympify(model.regressor_names), _plain(equation.rhs), "math")
    y, padded = [0.0], np.pad(u, (2, 0))
    for t in range(len(u)):
        y.append(step(y[-1], padded[t + 1], padded[t]))
    np.testing.assert_allclose(y[1:], model.simulate(u), atol=1e-8)


def test_the_file_gives_the_same_model(family, tmp_path):
    model = fitted(family)
    model.save(tmp_path / "model.json")
    loaded = dn.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.simulate(5 * TEST), model.simulate(5 * TEST))
    assert loaded.is_bounded
    assert str(loaded) == str(model)


def _plain(expression):
    """`expression` in symbols without assumptions, as `sympify` makes them."""
    return sympy.sympify(str(expression))
