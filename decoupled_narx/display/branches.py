"""What each branch of a model says, as values in the user's units."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.console import for_console
from decoupled_narx.display.account import describe_role
from decoupled_narx.display.notation import Notation
from decoupled_narx.display.text import describe_branch
from decoupled_narx.functions.branch import Branch
from decoupled_narx.model.account import Place, Role, Shape, Source
from decoupled_narx.model.definition import Definition
from decoupled_narx.simulation.accounting import account_of

if TYPE_CHECKING:
    import sympy


@dataclass(frozen=True, eq=False)
class BranchReading:
    """One branch of a model in the user's units: a filter x, and a function g(x).

    A model with hidden states prints x as w1, w2, …, since its states are x1, x2, ….

    Attributes
    ----------
    number : int
        Its place in the model, counted from 1 as in print.
    filter : dict
        The weight in x of each regressor, by a name such as ``y(t-1)``.
    weights : dict
        The weight of g(x) in each hidden state and output, by name.
    range : (float, float)
        The values of x between which `expression` holds. The tails lie outside.
    seen : (float, float) or None
        The least and the greatest x in the training data; None for a model built by hand.
    share : dict or None
        The standard deviation of the branch's term in training, as a fraction of that of each
        hidden state and output. Terms that offset each other can have shares above 1. None for a
        model built by hand.
    function : Branch
        g as a callable, tails included.
    model : Model
        The model that the branch is part of.
    """

    number: int
    filter: dict[str, float]
    weights: dict[str, float]
    range: tuple[float, float]
    seen: tuple[float, float] | None
    share: dict[str, float] | None
    function: Branch = field(repr=False)
    model: Definition = field(repr=False)

    def __str__(self) -> str:
        return for_console(describe_branch(self.number - 1, Notation.of(self.model)))

    @property
    def source(self) -> Source | None:
        """What x is; None if the branch has no effect.

        It is one "input", "output", "velocity" of an output or "memory" element, a "mix" of these,
        a "filtered input", or an "internal" signal of a feedback loop.
        """
        return self._role.source

    @property
    def signals(self) -> tuple[str, ...]:
        """The names of the signals that x is, or is a mix of. The velocity of y is ``Δy``."""
        names = self.model.channel_names
        return tuple(
            ("Δ" if is_velocity else "") + names[k] for k, is_velocity in self._role.signals
        )

    @property
    def place(self) -> Place | None:
        """Where it acts: "Hammerstein", "Wiener", "between filters", "feedback" or "static"."""
        return self._role.place

    @property
    def shape(self) -> Shape | None:
        """The shape in a word, or None if none fits.

        The words are "quadratic", "cubic", "saturation", "dead zone" and "friction". It is
        "saturation or dead zone" where the line that tells these apart cannot be assigned.
        """
        return self._role.shape

    @property
    def rise(self) -> float | None:
        """By what fraction the free-run error in training rises if g is replaced by its best line.

        It is infinite if the run then diverges, and None if it was not measured.
        """
        return self._role.rise

    @property
    def account(self) -> str:
        """The source, the place, the shape and the rise in one sentence."""
        return f"g{self.number} {describe_role(self._role, self.model)}"

    @property
    def _role(self) -> Role:
        return account_of(self.model).roles[self.number - 1]

    @property
    def argument(self) -> sympy.Expr:
        """x in SymPy, as a weighted sum of lagged signals such as ``y(t - 1)``."""
        from decoupled_narx.display.symbolic import regressor_symbols
        from decoupled_narx.functions.symbolic import weighted_sum

        return weighted_sum(self.filter.values(), regressor_symbols(self.model))

    @property
    def expression(self) -> sympy.Expr:
        """g over `range`, in ``Symbol("x")``. ``function.to_sympy(tails=True)`` adds the tails."""
        return self.function.to_sympy()

    @property
    def derivative(self) -> sympy.Expr:
        """dg/dx over `range`, in ``Symbol("x")``."""
        return self.expression.diff("x")


def read_branches(model: Definition) -> tuple[BranchReading, ...]:
    """The branches of `model`; a coupled model has none."""
    f, coverage, outputs = model.function, model.coverage, model.computed_names
    regressors = model.regressor_names
    return tuple(
        BranchReading(
            i + 1,
            _by_name(regressors, f.V[:, i]),
            _by_name(outputs, f.W[:, i]),
            branch.range,
            tuple(coverage.branches[i].tolist()) if coverage else None,
            _by_name(outputs, coverage.shares[:, i]) if coverage else None,
            branch,
            model,
        )
        for i, branch in enumerate(f.branches)
    )


def _by_name(names: Iterable[str], values: Array) -> dict[str, float]:
    return dict(zip(names, values.tolist(), strict=True))
