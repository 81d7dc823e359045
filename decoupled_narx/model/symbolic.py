"""A model in SymPy: as equations, and as the named steps from which exports are made."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import sympy

from decoupled_narx.functions.symbolic import Form

if TYPE_CHECKING:
    from decoupled_narx.model.narx import Model

t = sympy.Symbol("t")


def regressors(model: "Model") -> list[sympy.Expr]:
    """The entries of z, such as ``y(t - 1)``."""
    lags = model.lags
    names = lags.channel_names(model.input_names, model.output_names)
    pairs = zip(lags.channel, lags.delay, strict=True)
    return [sympy.Function(names[channel])(t - int(delay)) for channel, delay in pairs]


def equations(model: "Model") -> list[sympy.Eq]:
    """One equation per output."""
    sides = zip(model.output_names, model.function.to_sympy(regressors(model)), strict=True)
    return [sympy.Eq(sympy.Function(name)(t), right, evaluate=False) for name, right in sides]


def form(model: "Model", variables: Sequence[sympy.Symbol] | None = None) -> Form:
    """The map of `model` in named steps, with the regressors as `variables` (z1, z2, …)."""
    return model.function.form(variables)
