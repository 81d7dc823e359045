"""What a search tried, as a user sees it: the table, and the alternatives of other sizes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from decoupled_narx.base.console import for_console
from decoupled_narx.narx import Model


@dataclass(frozen=True)
class Trial:
    """One row of the table of candidates.

    `error` is the RMSE on held-out data, relative to the outputs' spread. It is infinite if the run
    diverged or the fit failed, and `failure` then says which. `risk` is that error, raised where
    the candidate's fits disagree on a new input.
    """

    description: str
    n_parameters: int
    error: float
    chosen: bool = False
    failure: str = ""
    risk: float = math.inf

    def __str__(self) -> str:
        return for_console(self.description)


@dataclass(frozen=True, eq=False)
class Alternative:
    """The best candidate of its size.

    Attributes
    ----------
    description : str
    n_parameters : int
    error : float
        The RMSE on held-out data, relative to the outputs' spread.
    chosen : bool
        Whether its model is the fit's.
    """

    description: str
    n_parameters: int
    error: float
    chosen: bool
    _make: Callable[[], Model] = field(repr=False)

    @cached_property
    def model(self) -> Model:
        """Its model, which is trained on all the data when it is first asked for."""
        return self._make()


def format_table(trials: Sequence[Trial], held_out: str, rows: int | None) -> str:
    """Each structure's best trial by rising risk: all, or so many `rows` and the chosen one."""
    worst_first = sorted(trials, key=lambda trial: (trial.chosen, -trial.risk))
    distinct = {trial.description: trial for trial in worst_first}
    ranked = sorted(distinct.values(), key=lambda trial: trial.risk)
    most = rows or len(ranked)
    shown = [trial for place, trial in enumerate(ranked) if place < most or trial.chosen]
    count = f"{len(shown)} of {len(ranked)}"
    lines = [f"  {held_out}      risk  parameters  candidate ({count}, * chosen)"]
    for trial in shown:
        figures = f"{percent(trial.error):>8}  {percent(trial.risk):>8}  {trial.n_parameters:>10}"
        lines.append(f"{'*' if trial.chosen else ' '} {figures}  {trial} {trial.failure}".rstrip())
    return for_console("\n".join(lines))


def percent(error: float) -> str:
    """A relative error as text."""
    return f"{100 * error:.3g}%" if error < 1e3 else "diverged"
