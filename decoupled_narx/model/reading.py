"""What each part of a model says, as values: its branches, and a summary of the whole."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.console import for_console
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.cases import branch_cases
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.model.notation import Notation

if TYPE_CHECKING:
    import sympy

    from decoupled_narx.model.narx import Model


@dataclass(frozen=True, eq=False)
class BranchReading:
    """One branch of a model in the user's units: a filter x, and a function g(x).

    Attributes
    ----------
    number : int
        Its place in the model, counted from 1 as in print.
    filter : dict
        The weight in x of each regressor, by a name such as ``y(t-1)``.
    weights : dict
        The weight of g(x) in each output, by name.
    range : (float, float)
        The values of x between which `expression` holds. The tails lie outside.
    seen : (float, float) or None
        The least and the greatest x in the training data; None for a model built by hand.
    share : dict or None
        The standard deviation of the branch's term as a fraction of each output's, in training.
        Terms that offset each other can have shares above 1. None for a model built by hand.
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
    model: "Model" = field(repr=False)

    def __str__(self) -> str:
        from decoupled_narx.model.text import describe_branch

        return for_console(describe_branch(self, Notation.of(self.model)))

    @property
    def argument(self) -> "sympy.Expr":
        """x in SymPy, as a weighted sum of lagged signals such as ``y(t - 1)``."""
        from decoupled_narx.functions.symbolic import weighted_sum
        from decoupled_narx.model.symbolic import regressors

        return weighted_sum(self.filter.values(), regressors(self.model))

    @property
    def expression(self) -> "sympy.Expr":
        """g over `range`, in ``Symbol("x")``. ``function.to_sympy(tails=True)`` adds the tails."""
        return self.function.to_sympy()

    @property
    def derivative(self) -> "sympy.Expr":
        """dg/dx over `range`, in ``Symbol("x")``."""
        return self.expression.diff("x")


def read_branches(model: "Model") -> tuple[BranchReading, ...]:
    """The branches of `model`; a coupled model has none."""
    f, coverage, outputs = model.function, model.coverage, model.output_names
    if isinstance(f, Polynomial):
        return ()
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


def summary(model: "Model") -> dict[str, Any]:
    """`model` as strict JSON values, with all their digits. An infinite limit is None."""
    notation = Notation.of(model)
    terms = {}
    for name, pairs in zip(model.output_names, notation.terms(), strict=True):
        totals: dict[str, float] = {}
        for coefficient, term in pairs:
            totals[term or "1"] = totals.get(term or "1", 0.0) + coefficient
        terms[name] = totals
    return {
        "kind": "coupled" if isinstance(model.function, Polynomial) else "decoupled",
        "inputs": list(model.input_names),
        "outputs": list(model.output_names),
        "units": dict(model.units),
        "dt": model.dt,
        "time_unit": model.time_unit,
        "lags": {role: list(map(list, lags)) for role, lags in asdict(model.lags).items()},
        "regressors": model.regressor_names,
        "n_parameters": model.n_parameters,
        "loss": model.loss,
        "bounded": bool(model.is_bounded),
        "terms": terms,
        "centers": dict(notation.centers()),
        "branches": [_branch_summary(branch) for branch in model.branches],
    }


def _branch_summary(branch: BranchReading) -> dict[str, Any]:
    cases = branch_cases(branch.function, tails=True)
    return {
        "family": branch.function.family,
        "filter": dict(branch.filter),
        "weights": dict(branch.weights),
        "range": list(map(_finite, branch.range)),
        "seen": branch.seen and list(branch.seen),
        "share": branch.share and dict(branch.share),
        "cases": [
            {
                "below": _finite(case.end),
                "origin": float(case.origin),
                "tanh_rate": case.rate or None,
                "coefficients": case.coefficients.tolist(),
            }
            for case in cases
        ],
    }


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _by_name(names: Iterable[str], values: Array) -> dict[str, float]:
    return dict(zip(names, values.tolist(), strict=True))
