"""Everything about a model that is chosen rather than trained."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.fitting.objective import Objective
from decoupled_narx.fitting.parameterization import parameterize
from decoupled_narx.fitting.shooting import train_free_run
from decoupled_narx.fitting.training import Trained, Training, train
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.simulation.squared_error import SquaredError


@dataclass(frozen=True)
class Structure:
    """Lags, branches and loss.

    `integrators` lists the outputs that have a pole fixed at 1. `regularization` multiplies the
    shrinkage, for data whose errors mislead more than their size suggests.
    """

    lags: Lags
    objective: Objective
    branches: int = 0
    basis: Basis = field(default_factory=Basis)
    integrators: tuple[int, ...] = ()
    regularization: int = 1

    def __str__(self) -> str:
        if self.branches == 0:
            kind = "linear"
        else:
            noun = "branch" if self.branches == 1 else "branches"
            kind = f"{self.branches} {noun} ({self.basis})"
        parts = [kind, str(self.lags)]
        if self.integrators:
            parts.append("integrating")
        parts.append(f"{self.objective} loss")
        if self.regularization > 1:
            parts.append(f"shrinkage × {self.regularization}")
        return ", ".join(parts)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, counted as `Model.n_parameters` does."""
        m, n = len(self.lags), self.lags.n_outputs
        return n * (m + 1) + self.branches * (m + n + len(self.basis))

    def train(
        self,
        f: StaticMap,
        records: Sequence[Record],
        how: Training,
        shooting: int | bool | None = None,
    ) -> Trained:
        """Train a map on this structure's loss, starting from the nearest one to `f`."""
        how = replace(how, shrinkage=self.regularization * how.shrinkage)
        segments = self.objective.segments(records, self.lags)
        parameters, theta = parameterize(f, segments, self.basis, self.integrators)
        if self.objective.loss == "simulation":
            return train_free_run(records, segments, parameters, theta, how, shooting)
        return train(SquaredError(segments, parameters), parameters, theta, how)
