"""A model as text."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from decoupled_narx.model.narx import Model


def describe(model: "Model") -> str:
    """The model's equations."""
    return "\n".join(f"{equation.lhs} = {equation.rhs.evalf(6)}" for equation in model.to_sympy())
