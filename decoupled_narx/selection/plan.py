"""The plan of a search by successive halving: its splits, its probe and its budget."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.excerpts import take_excerpts
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale, relative_steps
from decoupled_narx.selection.affordable import take_for_comparison
from decoupled_narx.selection.cleaning import Cleaned, clean_records
from decoupled_narx.selection.delays import find_dead_times
from decoupled_narx.selection.memory_bank import Bank, locate_starts, make_banks
from decoupled_narx.selection.probe import make_probe
from decoupled_narx.selection.readiness import (
    NOT_VALIDATED,
    average_records,
    can_train,
    check_records,
    is_unstable,
    order_records,
    validation_lead,
)
from decoupled_narx.selection.space import Space
from decoupled_narx.selection.splits import Split, make_splits, split_off

_LEAST_WORK, _MOST_WORK = 7, 30
_SAMPLES_PER_WORK = 1000
_LONG = 20_000  # a search trains on at most about so many samples, over all its splits
_SPLIT_SAMPLES = 4000  # splits are added until about so many samples are trained on in all
_GIVEN_STARTS, _OPEN_STARTS = 6, 3  # that race for hidden states, by whether their number is given
_SLOW = 0.1  # an output whose steps are less than this part of its spread may integrate
_STATE_SAMPLES = 32  # beyond the longest lag, from which a held-out run takes its state


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    """What a search works on.

    Attributes
    ----------
    records, unaveraged : list of Record
        All the cleaned data, with and without their periods averaged.
    splits : list of Split
    holds_out : bool
        False if the splits score on their own training data.
    probe : Split or None
        The new input on which the models of several splits are compared.
    novelty : float
        How much the probe counts. A long record has shown most of what the next one will hold.
    scale : ndarray of shape (n,)
        The outputs' spread.
    budget, effort : float
        The work allowed, in estimated seconds on one core, and the user's factor in it.
    starts : int
        How many race for a model with hidden states.
    has_many_small_fits : bool
    dead_times, slow_outputs : tuple of int
        The delay of each input, and the outputs that may integrate.
    drift : ndarray of shape (n,) or float
        By how much the ramp that was taken off each output rose over a record.
    banks : tuple of Bank
        What memory elements are made from; none if there are to be none.
    notes : tuple of str
    """

    records: list[Record]
    unaveraged: list[Record]
    splits: list[Split]
    holds_out: bool
    probe: Split | None
    novelty: float
    scale: Array
    budget: float
    effort: float
    starts: int
    has_many_small_fits: bool
    dead_times: tuple[int, ...]
    slow_outputs: tuple[int, ...]
    drift: Array | float
    banks: tuple[Bank, ...]
    notes: tuple[str, ...]

    @property
    def is_short(self) -> bool:
        """Whether the probe counts in full, since no record is long."""
        return self.novelty == 1


def make_plan(
    given: Sequence[Record], validation: Sequence[Record], space: Space, effort: float, clean: bool
) -> Plan:
    """Prepare the `given` records, and any for `validation`, to search `space` with `effort`."""
    check_records(given, space.smallest)
    cleaned, notes = Cleaned(order_records(given)), []
    if clean:
        cleaned = clean_records(given, space, "record")
        others = clean_records(validation, space, "validation record")
        validation, notes = others.records, [*cleaned.notes, *others.notes]
    records, period_notes = average_records(cleaned.records, space.smallest)
    notes += period_notes
    banks = () if space.hysteresis is False else make_banks(records)
    if space.hysteresis and not banks:
        raise ValueError("memory elements follow an input, but every input is constant")
    if banks:
        records, validation = locate_starts(records, validation, banks)

    splits, holds_out = _split(take_for_comparison(records), take_for_comparison(validation), space)
    if space.is_open and not holds_out:
        notes.append(NOT_VALIDATED)
    ahead = not space.n_inputs or is_unstable(records, space)
    rows = _LONG if len(splits) == 1 else _LONG // 3
    splits = [replace(s, training=take_excerpts(s.training, rows), ahead=ahead) for s in splits]
    probe = None
    if len(splits) > 1 and not ahead:
        probe = make_probe(records, splits[0].lead, np.random.default_rng(0))

    outputs = np.vstack([record.outputs for record in records])
    work = min(_LEAST_WORK + outputs.size / _SAMPLES_PER_WORK, _MOST_WORK)
    if space.hysteresis or (space.states and space.branches == 0):  # little is left to choose
        work = min(work, 1.5 * _LEAST_WORK)
    starts = _OPEN_STARTS if space.states is None else _GIVEN_STARTS
    has_small_fits = space.is_open and space.branches != 0 and len(splits) > 1
    return Plan(
        records=[*records, *validation],
        unaveraged=[*cleaned.records, *validation],
        splits=splits,
        holds_out=holds_out,
        probe=probe,
        novelty=min(_SPLIT_SAMPLES / max(map(len, records)), 1),
        scale=output_scale(outputs),
        budget=effort * work,
        effort=effort,
        starts=max(round(effort * starts), 2),
        has_many_small_fits=has_small_fits and effort >= 0.5,
        dead_times=find_dead_times(cleaned.records, space),
        drift=cleaned.rises,
        slow_outputs=tuple(np.flatnonzero(relative_steps(records) < _SLOW).tolist()),
        banks=banks,
        notes=tuple(notes),
    )


def _split(
    records: list[Record], validation: Sequence[Record], space: Space
) -> tuple[list[Split], bool]:
    """The splits, and whether they score on other samples than they train on."""
    smallest, longest_lag = space.smallest, space.lags(space.widest, space.widest).longest
    lead = min(longest_lag + _STATE_SAMPLES, max(map(len, records)) // 8)
    lead = max(lead, smallest.lags.longest + smallest.lags.states, 1)
    if validation:
        return [split_off(records, validation, validation_lead(validation, smallest, lead))], True
    if space.is_open or len(space.objectives) > 1:
        samples = sum(map(len, records))
        least = 2 if space.is_open else 1  # two fits can disagree; a loss is chosen without that
        splits = make_splits(records, max(round(_SPLIT_SAMPLES / samples), least), lead)
        if usable := [split for split in splits if can_train(split.training, split.runs, smallest)]:
            return usable, True
    return [split_off(records, records, lead)], False
