"""A structure to try, and how it ranks once it is tried."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.choices import Init
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.selection.folds import ROUNDING, typical_error
from decoupled_narx.selection.task import Outcome

# A cubic holds far past the data, and a finer basis does not. No held-out error can show that.
_PRICE_OF_DETAIL = 0.05
_NOT_POLYNOMIAL, _INTEGRATING = 0.3, 0.3
_WHITE_ERRORS = 2  # a one-step fit with white errors is the most efficient there is


@dataclass(frozen=True, eq=False)
class Proposal:
    """A structure to train, from `parent` or else from the data alone by `init`.

    `move` names the kind of change.
    """

    structure: Structure
    parent: "Candidate | None" = None
    init: Init = "greedy"
    move: str = "start"


@dataclass(frozen=True, eq=False)
class Candidate:
    """A proposal with its outcome on every fold. `samples` is how many were held out in all."""

    proposal: Proposal
    outcomes: Sequence[Outcome]
    samples: float

    @property
    def structure(self) -> Structure:
        """What was fitted."""
        return self.proposal.structure

    @cached_property
    def errors(self) -> Array:
        """The held-out errors (chunks, n) of all the folds."""
        return np.vstack([outcome.errors for outcome in self.outcomes])

    @cached_property
    def error(self) -> float:
        """The relative RMSE on held-out data."""
        return typical_error([outcome.errors for outcome in self.outcomes])

    @property
    def initial(self) -> "Candidate":
        """The ancestor that started from the data alone."""
        return self.proposal.parent.initial if self.proposal.parent else self

    @cached_property
    def penalty(self) -> float:
        """What is added to the log of the error: ``(0.005 + 1 / √samples) · complexity``.

        The complexity is the log of the parameters and the history, adjusted for the kind of model.
        A basis finer than a cubic adds a fixed price.
        """
        structure, basis = self.structure, self.structure.basis
        complexity = math.log(structure.n_parameters + structure.lags.longest)
        detail = 0.0
        if structure.branches and basis.family != "polynomial":
            complexity += _NOT_POLYNOMIAL
        if structure.branches and (basis.family != "polynomial" or basis.degree > 3):
            detail = _PRICE_OF_DETAIL
        if structure.integrators:
            complexity -= _INTEGRATING
        if all(outcome.white for outcome in self.outcomes):
            complexity -= _WHITE_ERRORS
        return (0.005 + 1 / math.sqrt(self.samples)) * complexity + detail

    @property
    def criterion(self) -> float:
        """The log of the error plus the penalty for size; lower is better."""
        return math.log(self.error) + self.penalty

    def clearly_beats(self, other: "Candidate") -> bool:
        """Whether this one is better by more than the standard error over the held-out chunks."""
        if not math.isfinite(other.error) or self.criterion >= other.criterion:
            return self.criterion < other.criterion
        gains = np.log((other.errors + ROUNDING) / (self.errors + ROUNDING))
        gains = np.nanmean(gains[~np.isnan(gains).all(axis=1)], axis=1)
        return bool(len(gains) and gains.mean() > gains.std() / math.sqrt(len(gains)))


def best_of(candidates: Sequence[Candidate], *, nonlinear: bool) -> Candidate | None:
    """The best of the linear or of the `nonlinear` candidates, if there are any."""
    kind = [c for c in candidates if bool(c.structure.branches) == nonlinear]
    return min(kind, key=lambda candidate: candidate.criterion, default=None)
