"""A model's equations in SymPy."""

import sympy

from decoupled_narx.model.definition import Definition

t = sympy.Symbol("t")


def regressor_symbols(model: Definition) -> list[sympy.Expr]:
    """The entries of z, such as ``y(t - 1)``."""
    samples = model.lags.named(model.channel_names)
    return [sympy.Function(name)(t - delay) for name, delay in samples]


def write_equations(model: Definition) -> list[sympy.Eq]:
    """One equation per output."""
    sides = zip(model.output_names, model.function.to_sympy(regressor_symbols(model)), strict=True)
    return [sympy.Eq(sympy.Function(name)(t), right, evaluate=False) for name, right in sides]
