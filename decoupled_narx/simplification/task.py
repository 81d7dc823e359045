"""What is to be simplified: the data, their split, and what the given model achieves on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array, Mask
from decoupled_narx.data.excerpts import take_excerpts
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale, rms
from decoupled_narx.fitting.objective import FREE_RUN, Objective, check_samples
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.fitting.symmetry import add_mirror_images
from decoupled_narx.fitting.training import Trained, Training, step_work
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.model import stability
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.pattern import Pattern
from decoupled_narx.selection.cleaning import clean_records
from decoupled_narx.selection.readiness import NOT_VALIDATED, average_records, can_train
from decoupled_narx.selection.space import Options, Space
from decoupled_narx.selection.splits import Split, make_splits, split_off
from decoupled_narx.simulation.initial_state import default_state_samples
from decoupled_narx.simulation.running import Simulator

_SAMPLES = 8000  # about the most that a draft trains on
_LEAST_WORK, _MOST_WORK, _SAMPLES_PER_WORK = 3, 12, 2500
_FIT_STEPS = 100
_LOST = 0.8  # a free run with this relative error does not follow the data
_SYMMETRIC = 1.5  # times its error, within which a model follows the records' mirror images


@dataclass(frozen=True, eq=False)
class Task:
    """The simplification of `model`.

    Attributes
    ----------
    model : Model
    objective : Objective
        The error that it was fitted to.
    records, unaveraged : list of Record
        All the cleaned data, with and without their periods averaged.
    splits : list of Split
        One split, once for each kind of error that has to stay within the tolerance.
    scale : ndarray of shape (n,)
        The outputs' spread.
    is_symmetric : bool
        Whether the model's loops are odd, so that training is to see mirror images too.
    notes : tuple of str
    """

    model: Definition
    objective: Objective
    records: list[Record]
    unaveraged: list[Record]
    splits: list[Split]
    scale: Array
    is_symmetric: bool = False
    notes: tuple[str, ...] = ()

    @cached_property
    def budget(self) -> float:
        """The work allowed, in estimated seconds on one core.

        It is a part of a search's work, or for a large model that of one fit of its structure.
        """
        samples = sum(record.outputs.size for record in self.records)
        rows = sum(map(len, self.splits[0].training))
        one_fit = _FIT_STEPS * step_work(self.model.lags, rows, self.model.n_parameters)
        return max(min(_LEAST_WORK + samples / _SAMPLES_PER_WORK, _MOST_WORK), one_fit)

    @cached_property
    def held_out(self) -> Array:
        """The model's errors (rows, n) on the held-out samples."""
        return self.splits[0].errors(self.model.function, self.model.lags)

    @property
    def needs_bound(self) -> bool:
        """Whether the model has a bound to keep. That of an unstable plant's predictor is none."""
        is_predictor = self.model.lags.n_inputs > 0 and self.splits[0].ahead
        return self.model.is_bounded and not is_predictor

    def relative(self, errors: Array) -> float:
        """The RMS of `errors` (rows, n), relative to the outputs' spread."""
        return float(np.sqrt(np.nanmean((rms(errors) / self.scale) ** 2)))

    def complete(self, records: Sequence[Record]) -> list[Record]:
        """What training sees of `records`: with their mirror images, if the model is symmetric."""
        return add_mirror_images(records, self.model.lags) if self.is_symmetric else list(records)

    def structure(self, f: StaticMap, lags: Lags, pattern: Pattern) -> Structure:
        """How `f` is trained, with what its `pattern` leaves free."""
        integrators = stability.find_integrators(f, lags)
        return Structure(lags, self.objective, integrators=integrators, pattern=pattern)

    def trace(self, records: Sequence[Record]) -> Trained:
        """The model on `records`, with its initial states fitted and nothing else changed."""
        structure = self.structure(self.model.function, self.model.lags, Pattern())
        return structure.train(self.model.function, records, Training(0), False)

    def keeps_guarantees(self, f: StaticMap, lags: Lags) -> bool:
        """Whether `f` has a bounded output and dissipates energy, if the model does."""
        if self.needs_bound and not stability.is_bounded(f, lags):
            return False
        return not self.find_wrong_signs(f, lags).any()

    def find_wrong_signs(self, f: StaticMap, lags: Lags) -> Mask:
        """The entries of A that keep `f` from being a dissipative sum of elements, if the model is.

        In such a sum, the weights of each output's memory elements have one sign.
        """
        given, given_lags = self.model.function, self.model.lags
        weights = given.A[:, given_lags.is_memory]
        signs = np.sign(weights.sum(axis=1, keepdims=True))
        is_sum = bool(given_lags.elements) and given.is_affine and not given_lags.is_computed.any()
        if not is_sum or (signs * weights < 0).any():
            return np.zeros(f.A.shape, dtype=bool)
        return lags.is_memory & (signs * f.A < 0)


def make_task(model: Definition, given: Sequence[Record], clean: bool) -> Task:
    """Prepare the `given` records as `identify` would, and hold out their end or whole ones."""
    lags = model.lags
    runs_freely = model.loss == "simulation" or not model.coverage
    is_driven = lags.n_inputs > 0 and not lags.is_noise.any()
    objective = FREE_RUN if runs_freely and is_driven else Objective("prediction")
    check_samples(objective.segments(given, lags), model.n_parameters)
    unaveraged, notes = list(given), []
    if clean:
        space = Space.of(given, Options(hysteresis=False, loss=objective.loss), None)
        cleaned = clean_records(given, space, "record")
        unaveraged, notes = cleaned.records, list(cleaned.notes)
    structure = Structure(lags, objective)
    records, period_notes = average_records(unaveraged, structure)
    records = list(map(Simulator(model).with_start, records))
    notes += period_notes

    lead = max(min(default_state_samples(lags), max(map(len, records)) // 8), lags.longest + 1)
    usable = (own for own in make_splits(records, 4, lead) if _is_usable(own, structure))
    if not (split := next(usable, None)):
        split = split_off(records, records, lead)
        notes.append(NOT_VALIDATED)
    split = replace(split, training=take_excerpts(split.training, _SAMPLES))
    if model.fixed:
        notes.append(
            "The given model's fixed coefficients were set free; refine can fix them again."
        )
    scale = output_scale(np.vstack([record.outputs for record in records]))
    task = Task(model, objective, records, unaveraged, [split], scale, notes=tuple(notes))

    error = task.relative(task.held_out)
    if objective != FREE_RUN:
        ahead = replace(split, ahead=True)
        return replace(task, splits=[split, ahead] if lags.n_inputs and error < _LOST else [ahead])
    if not np.isfinite(error):
        raise ValueError("the model's free run diverges on these records, so refine it first")
    if lags.elements:
        mirrored = task.trace(add_mirror_images(split.training, lags)).error
        return replace(task, is_symmetric=mirrored < _SYMMETRIC * task.trace(split.training).error)
    return task


def _is_usable(split: Split, structure: Structure) -> bool:
    """Whether `structure` can train on `split`, and each output has samples to score."""
    if not can_train(split.training, split.runs, structure):
        return False
    pairs = zip(split.runs, split.scored_from, strict=True)
    return not np.isnan(np.vstack([run.outputs[first:] for run, first in pairs])).all(axis=0).any()
