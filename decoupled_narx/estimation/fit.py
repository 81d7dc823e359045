"""The result of fitting a model."""

from dataclasses import dataclass
from typing import Self

from decoupled_narx.analysis.complexity import information_criteria, spectrum
from decoupled_narx.analysis.scores import Scores, score
from decoupled_narx.base.arrays import Array
from decoupled_narx.base.console import for_console
from decoupled_narx.data.record import Record
from decoupled_narx.estimation.candidates import Alternative, Trial, format_table, percent
from decoupled_narx.fitting.noise_levels import add_noise_levels
from decoupled_narx.fitting.training import Trained
from decoupled_narx.narx import Model
from decoupled_narx.optimize.solver import Status
from decoupled_narx.simulation.accounting import add_account
from decoupled_narx.simulation.recursion import DivergenceError


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model, and how it came about. Print it for a summary.

    Attributes
    ----------
    model : Model
    status : Status
        Why the last training stopped, unless a time limit or Ctrl-C ended the search.
    history : tuple of float
        The RMS training error, relative to the outputs' spread, at each step.
    structure : str
        The lags, the branches and the loss in words.
    scores : tuple of Scores
        One-step and free-run scores on the training data; a run that diverges has none.
    effective_parameters : float
        ``tr((JᵀJ + P)⁻¹ JᵀJ)`` under the shrinkage P.
    aic, bic : float
        Information criteria of the trained error, from the effective number of parameters.
    singular_values : ndarray
        Those of the Jacobian J, largest first.
    coupled : Model or None
        The coupled polynomial model on the same lags, or on the best lags that were tried in place
        of hidden states. `refine` gives none, and nor do given states or a given model.
    candidates : tuple of Trial
        Every structure that was tried, in order.
    validation : dict or None
        The held-out error of the "chosen", the "linear" and the "coupled" model.
    held_out : str
        The kind of those errors: "free-run", or "one-step" for a time series or an unstable plant.
    notes : tuple of str
        What else a user should know, such as that periods were averaged.
    alternatives : tuple of Alternative
        The best candidate of each size, from small to accurate, each with its `error` and `model`.
    reason : str
        Why the chosen candidate won.
    """

    model: Model
    status: Status
    history: tuple[float, ...]
    structure: str
    scores: tuple[Scores, ...]
    effective_parameters: float
    aic: float
    bic: float
    singular_values: Array
    coupled: Model | None = None
    candidates: tuple[Trial, ...] = ()
    validation: dict[str, float] | None = None
    held_out: str = "free-run"
    notes: tuple[str, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    reason: str = ""

    @classmethod
    def of(cls, model: Model, trained: Trained, structure: str, records: list[Record]) -> Self:
        """The fit of `model`, which has this `structure` and was `trained` on `records`.

        A model that has no noise levels yet gets those of `records`.
        """
        if model.noise_levels is None:
            model = add_noise_levels(model, records)
        model = add_account(model, records)
        scores = []
        for horizon in 1, None:
            try:
                scores.append(score(model, records, horizon=horizon))
            except DivergenceError, ValueError:  # ValueError: gaps leave no one-step error
                continue
        effective = trained.effective_parameters
        criteria = information_criteria(trained.errors * trained.problem.output_scale, effective)
        summary = (trained.status, trained.history, structure, tuple(scores), effective, *criteria)
        return cls(model, *summary, spectrum(trained.gram))

    def __repr__(self) -> str:
        lines = [
            f"Model: {self.structure}",
            f"Parameters: {self.model.n_parameters} ({self.effective_parameters:.1f} effective); "
            f"AIC {self.aic:.1f}, BIC {self.bic:.1f}",
            f"Output provably bounded: {'yes' if self.model.is_bounded else 'no'}",
            f"Stopped: {self.status}, after {len(self.history) - 1} steps",
            "On the training data:",
            *(f"  {line}" for scores in self.scores for line in str(scores).splitlines()),
        ]
        if all(scores.horizon for scores in self.scores):
            lines.append("  the free run diverges")
        if self.validation:
            errors = ", ".join(f"{name} {percent(e)}" for name, e in self.validation.items())
            lines += [f"Held-out {self.held_out} RMSE, in % of the output's spread: {errors}"]
            lines += [self.table(8), self.reason]
        return for_console("\n".join([*lines, *self.notes]))

    def table(self, rows: int | None = None) -> str:
        """The structures tried, by rising risk: all, or so many `rows` and the chosen one."""
        return format_table(self.candidates, self.held_out, rows)
