"""A structure to try, and how it ranks once it is tried."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.estimation.search.task import Outcome
from decoupled_narx.estimation.starts import Init
from decoupled_narx.estimation.structure import Structure
from decoupled_narx.estimation.validation import ROUNDING, typical_error

# A cubic holds far past the data, and a finer basis does not. No held-out error can show that.
_PRICE_OF_DETAIL = 0.05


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
    def founder(self) -> "Candidate":
        """The ancestor that started from the data alone."""
        return self.proposal.parent.founder if self.proposal.parent else self

    @cached_property
    def charge(self) -> float:
        """By how much, in the log of its error, this structure's size has to pay its way.

        The fewer the held-out samples, the more a larger or a non-polynomial model must win by.
        So must any rival of a one-step fit with white errors, which is the most efficient there is.
        """
        structure, doubt = self.structure, 0.005 + 1 / math.sqrt(self.samples)
        opaque = structure.branches > 0 and structure.basis.family != "polynomial"
        size = math.log(structure.n_parameters + structure.lags.longest)
        white = all(outcome.white for outcome in self.outcomes)
        doubted = size + 0.3 * opaque - 0.3 * bool(structure.integrators) - 2 * white
        wavy = opaque or (structure.branches > 0 and structure.basis.degree > 3)
        return doubt * doubted + _PRICE_OF_DETAIL * wavy

    @property
    def merit(self) -> float:
        """The log of the error plus the charge for size; lower is better."""
        return math.log(self.error) + self.charge

    def clearly_beats(self, other: "Candidate") -> bool:
        """Whether this one is better by more than the standard error over the held-out chunks."""
        if not math.isfinite(other.error) or self.merit >= other.merit:
            return self.merit < other.merit
        gains = np.log((other.errors + ROUNDING) / (self.errors + ROUNDING))
        gains = np.nanmean(gains[~np.isnan(gains).all(axis=1)], axis=1)
        return bool(len(gains) and gains.mean() > gains.std() / math.sqrt(len(gains)))


def best_of(candidates: Sequence[Candidate], *, nonlinear: bool) -> Candidate | None:
    """The best of the linear or of the `nonlinear` candidates, if there are any."""
    kind = [c for c in candidates if bool(c.structure.branches) == nonlinear]
    return min(kind, key=lambda candidate: candidate.merit, default=None)
