"""From a structure's last training to the model that the user gets."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from decoupled_narx.data.record import Record
from decoupled_narx.estimation.assembly import assemble_model, inherit_units
from decoupled_narx.fitting.noise_levels import add_noise_levels
from decoupled_narx.fitting.passive import find_active, fit_passive
from decoupled_narx.fitting.pruning import prune_map
from decoupled_narx.fitting.stabilization import stabilize
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.fitting.training import Trained, Training
from decoupled_narx.model.doubt import Doubt
from decoupled_narx.narx import Model
from decoupled_narx.selection.affordable import take_for_refit
from decoupled_narx.selection.trials import Job
from decoupled_narx.simulation.accounting import add_account


@dataclass(frozen=True, eq=False)
class Finisher:
    """Finishes what was trained on `records`. The model inherits units from any `start`."""

    records: Sequence[Record]
    how: Training
    prune: bool
    start: Model | None

    def finish(self, trained: Trained, structure: Structure) -> tuple[Model, Trained, Structure]:
        """The model, pruned if that is wanted and stable, with its training and its structure."""
        given = take_for_refit(self.records, structure)
        records, how = structure.complete(given), self.how
        if structure.is_passive:
            is_active = find_active(fit_passive(records, structure.lags), structure.lags)
            structure = replace(structure, lags=structure.lags.keeping(is_active))
            trained = structure.train(trained.function, records, how)
        if self.prune:
            with suppress(KeyboardInterrupt):
                trained, structure = prune_map(trained, structure, records, how)
        f, trained = stabilize(trained, structure, records, how)
        if structure.is_passive:  # training's coordinates leave rounding where a weight is zero
            f = fit_passive(records, structure.lags)
        if structure.is_symmetric:  # what is reported holds for the measurements alone
            measured = structure.train(f, given, how.limit(0), False)
            trained = replace(measured, status=trained.status).after(trained)
        model = assemble_model(f, given, trained.seen, structure.objective.loss)
        if self.start:
            model = inherit_units(model, self.start)
        return model, trained, structure

    def refit(self, job: Job, doubt: Doubt | None) -> Model:
        """The finished model of `job`, which is trained on all the records, with its `doubt`."""
        trained = job.train(take_for_refit(self.records, job.structure))
        model, _, _ = self.finish(trained, job.structure)
        model = add_account(model, self.records)
        return add_noise_levels(replace(model, doubt=doubt), self.records)
