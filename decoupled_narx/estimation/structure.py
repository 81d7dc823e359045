"""Everything about a model that is chosen rather than trained."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.estimation.shooting import train_free_run
from decoupled_narx.estimation.training import Trained, Training, train
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.model.problem import Objective, parameterize
from decoupled_narx.model.sensitivity import SquaredError


@dataclass(frozen=True)
class Structure:
    """Lags, branches and loss.

    `integrators` lists the outputs that have a pole fixed at 1. `caution` multiplies the shrinkage,
    for data whose errors mislead more than their size suggests.
    """

    lags: Lags
    objective: Objective
    branches: int = 0
    basis: Basis = field(default_factory=Basis)
    integrators: tuple[int, ...] = ()
    caution: int = 1

    def __str__(self) -> str:
        count = f"{self.branches} branch{'es' * (self.branches > 1)}"
        kind = f"{count} ({self.basis})" if self.branches else "linear"
        integrating = ", integrating" * bool(self.integrators)
        shrunk = f", shrinkage × {self.caution}" * (self.caution > 1)
        return f"{kind}, {self.lags}{integrating}, {self.objective} loss{shrunk}"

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
        how = replace(how, shrinkage=self.caution * how.shrinkage)
        tape = self.objective.tape(records, self.lags)
        parameters, theta = parameterize(f, tape, basis=self.basis, integrators=self.integrators)
        if self.objective.loss == "simulation":
            return train_free_run(records, tape, parameters, theta, how, shooting)
        return train(SquaredError(tape, parameters), parameters, theta, how)
