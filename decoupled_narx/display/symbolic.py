"""A model's equations in SymPy."""

import sympy

from decoupled_narx.display.notation import computed_samples
from decoupled_narx.model.definition import Definition

t = sympy.Symbol("t")


def regressor_symbols(model: Definition) -> list[sympy.Expr]:
    """The entries of z, such as ``y(t - 1)``."""
    return _as_symbols(model.lags.named(model.channel_names))


def write_equations(model: Definition) -> list[sympy.Eq]:
    """One equation for each hidden state at t + 1, then one for each output at t."""
    lefts = _as_symbols(computed_samples(model))
    rights = model.function.to_sympy(regressor_symbols(model))
    return [sympy.Eq(*sides, evaluate=False) for sides in zip(lefts, rights, strict=True)]


def _as_symbols(samples: list[tuple[str, int]]) -> list[sympy.Expr]:
    return [sympy.Function(name)(t - delay) for name, delay in samples]
