"""A model's equations in SymPy."""

from functools import partial

import numpy as np
import sympy
from sympy.utilities.lambdify import implemented_function

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.memory import Operations
from decoupled_narx.display.notation import computed_samples
from decoupled_narx.functions.symbolic import number
from decoupled_narx.model.definition import Definition

t = sympy.Symbol("t")


def regressor_symbols(model: Definition) -> list[sympy.Expr]:
    """The entries of z, such as ``y(t - 1)``."""
    return _as_symbols(model.lags.named(model.channel_names))


def write_equations(model: Definition) -> list[sympy.Eq]:
    """One equation for each memory element at t, hidden state at t + 1 and output at t.

    In that order, each needs only those before it.
    """
    lefts = _as_symbols(computed_samples(model))
    rights = model.function.to_sympy(regressor_symbols(model))
    updates = [_write_update(model, index) for index in range(len(model.lags.elements))]
    pairs = [*updates, *zip(lefts, rights, strict=True)]
    return [sympy.Eq(*sides, evaluate=False) for sides in pairs]


def _write_update(model: Definition, index: int) -> tuple[sympy.Expr, sympy.Expr]:
    """The element at `index`, and its value in terms of the sample before."""
    element, name = model.lags.elements[index], model.memory_names[index]
    driver = model.input_names[element.input]
    now, value, last, u = _as_symbols([(name, 0), (name, 1), (driver, 1), (driver, 0)])
    return now, element.step(value, last, u, _operations(name))


def _operations(name: str) -> Operations:
    """SymPy's operations. The curve of the element `name` is a function that carries its table."""
    return Operations(
        number=number,
        minimum=partial(sympy.Min, evaluate=False),
        maximum=partial(sympy.Max, evaluate=False),
        absolute=partial(sympy.Abs, evaluate=False),
        direction=lambda x: sympy.Piecewise((-1, x < 0), (1, True), evaluate=False),
        curve=lambda element, x: _look_up(f"Phi_{name}", x, *element.curve),
        inverse_curve=lambda element, w: _look_up(f"Phi_inverse_{name}", w, *element.curve[::-1]),
    )


def _look_up(name: str, x: sympy.Expr, xs: Array, ys: Array) -> sympy.Expr:
    """The broken line through (`xs`, `ys`) at `x`, which `lambdify` and `evalf` can compute."""
    return implemented_function(name, lambda at: np.interp(np.asarray(at, float), xs, ys))(x)


def _as_symbols(samples: list[tuple[str, int]]) -> list[sympy.Expr]:
    return [sympy.Function(name)(t - delay) for name, delay in samples]
