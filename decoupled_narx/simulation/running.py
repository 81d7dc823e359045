"""Running a model: freely from a start, k steps ahead, or along records as it was trained."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.base.choices import Loss
from decoupled_narx.data.gaps import bridge_record
from decoupled_narx.data.history import History, follow_from
from decoupled_narx.data.record import Record
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.equilibrium import default_start
from decoupled_narx.simulation.evaluator import PackedMap, pack
from decoupled_narx.simulation.initial_state import (
    default_state_samples,
    estimate_initial_states,
    start_segments,
)
from decoupled_narx.simulation.mid_loop import locate_start
from decoupled_narx.simulation.recursion import OVERFLOW, DivergenceError, Run, run
from decoupled_narx.simulation.segments import (
    Segments,
    find_reachable,
    free_run,
    k_step,
    one_step,
    single_run,
)

_log = logging.getLogger("decoupled_narx")

_DIVERGED = 1e6  # times the largest output of the training data
_RUN_ENTRIES = 1 << 17  # a free run lays out this many values at a time, which stay in the cache
_BLOCK_ROWS = 1 << 17  # k-step prediction lays out this many rows at a time


@dataclass(frozen=True, eq=False)
class Simulator:
    """Runs `model`. Signals have shape (samples, channels), and are in the model's order."""

    model: Definition

    def simulate(self, inputs: Array, known: Array | None, history: History) -> Array:
        """The `known` first outputs, if there are any, followed by the free run under `inputs`.

        `history` is what the inputs did before.
        """
        lags, outputs = self.model.lags, np.empty((len(inputs), self.model.lags.n_outputs))
        length = max(_RUN_ENTRIES // lags.n_channels, 8 * lags.longest, 1)
        done = min(length + (0 if known is None else len(known)), len(inputs))
        signals = self.run_freely(inputs[:done], known, history, logs=True)
        outputs[:done] = signals[len(signals) - done :, lags.output_columns]
        if known is not None:
            outputs[: len(known)] = known
        for first in range(done, len(inputs), length):
            block = slice(first, first + length)
            signals = self._run_on(signals, inputs[block], first)
            outputs[block] = signals[lags.longest :, lags.output_columns]
        return outputs

    def run_freely(
        self, inputs: Array, known: Array | None, history: History, *, logs: bool = False
    ) -> Array:
        """All the channels of `simulate`, after the rows of a default start, which it `logs`."""
        lags = self.model.lags
        outputs, padding = lags.output_columns, lags.longest if known is None else 0
        signals = np.zeros((padding + len(inputs), lags.n_channels))
        signals[padding:, lags.input_columns] = inputs
        if known is None:
            if padding and len(inputs):
                memory = history.follow(lags.elements, inputs[:1])[0]
                start = default_start(self.model, inputs[0], memory)
                if logs and start.is_for_offset and start.signals.any():
                    _log.warning("Training never came near zero, so the run starts from %s.", start)
                signals[:padding] = start.signals
            known = signals[:padding, outputs].copy()
        else:
            self._check_history(known, len(inputs))
            if 0 < len(known) < len(signals):
                head = self.with_start(Record(inputs[: len(known)], known, history=history))
                signals[: len(known)], history = self.state_after(head), head.history
        history.follow(lags.elements, inputs, out=signals[padding:, lags.memory_columns])
        if len(known) < len(signals):
            first = len(known) - lags.longest
            segments = single_run(signals[first:], lags)
            self._run(segments, first - padding, in_place=True)
        return signals

    def predict(self, record: Record, horizon: int) -> Array:
        """Each output of `record`, predicted from those measured up to `horizon` samples before."""
        segments = one_step([self.with_start(record)], self.model.lags)
        measured = self._run(segments, in_place=True)
        if horizon == 1:
            return measured.outputs
        return self.run_ahead(measured.signals, find_reachable(segments, horizon), horizon)

    def run_ahead(self, signals: Array, ends: Indices, horizon: int) -> Array:
        """The outputs at the rows `ends` of `signals`, each after `horizon` steps of a free run."""
        lags = self.model.lags
        predicted, length = np.full((len(signals), lags.n_outputs), np.nan), lags.longest + horizon
        for block in np.array_split(ends, 1 + len(ends) * length // _BLOCK_ROWS):
            ahead = self._run(k_step(signals, lags, block, horizon), in_place=True)
            predicted[block] = ahead.outputs[length - 1 :: length]
        return predicted

    def trace(self, records: list[Record], loss: Loss) -> Segments:
        """The segments of `records` under `loss`, with the signals that the map sees there."""
        model, records = self.model, list(map(self.with_start, records))
        if loss == "prediction":
            segments = one_step(records, model.lags)
            if model.lags.states:
                segments = self._start(segments, self._state_samples)
        else:
            bridged = [bridge_record(record, only_smooth=True) for record in records]
            segments = free_run(bridged, model.lags)
            segments = self._start(segments, self._state_samples)
        return replace(segments, signals=self._run(segments, in_place=True).signals)

    def with_start(self, record: Record) -> Record:
        """`record` with the history that its first samples suggest, unless it has one."""
        f, lags, coverage = self.model.function, self.model.lags, self.model.coverage
        if not lags.elements:
            return record
        spread = None if coverage is None else coverage.output_spread[lags.output_columns]
        return replace(record, history=locate_start(f, lags, record, spread))

    def state_after(self, record: Record) -> Array:
        """The channels whose last rows start the free run that follows `record`."""
        lags, known, inputs = self.model.lags, record.outputs, record.inputs
        self._check_history(known, len(inputs))
        signals = lags.side_by_side(inputs, known, record.history)
        has_gaps = np.isnan(known[len(known) - lags.longest :]).any() and lags.is_output.any()
        if has_gaps and (len(known) == lags.longest or np.isnan(known).all(axis=0).any()):
            raise ValueError(f"y_init lacks some of the {lags.longest} samples that start the run")
        samples = len(known) if has_gaps else min(self._state_samples, len(known))
        if lags.states and len(known) == lags.longest:
            start = default_start(self.model, inputs[0], signals[0, lags.memory_columns])
            signals[-1, : lags.states] = start.signals[: lags.states]
        elif samples > lags.longest:
            head = [record[-samples:]]
            has_gain = lags.states > 0 and lags.is_noise.any() and not has_gaps
            segments = self._start((one_step if has_gain else free_run)(head, lags), samples)
            signals[-samples:] = self._run(segments, len(known) - samples).signals
        elif lags.is_noise.any():
            signals = self._run(one_step([record], lags)).signals
        return signals

    def _run_on(self, before: Array, inputs: Array, first_sample: int) -> Array:
        """The last channels of the free run `before`, then those of its sequel under `inputs`."""
        lags, longest = self.model.lags, self.model.lags.longest
        signals = np.zeros((longest + len(inputs), lags.n_channels))
        signals[:longest] = before[len(before) - longest :]
        signals[longest:, lags.input_columns] = inputs
        values, last = before[-1, lags.memory_columns], before[-1, lags.input_columns]
        places = [
            (value, last[own.input]) for value, own in zip(values, lags.elements, strict=True)
        ]
        follow_from(places, lags.elements, inputs, out=signals[longest:, lags.memory_columns])
        self._run(single_run(signals, lags), first_sample - longest, in_place=True)
        return signals

    def _check_history(self, known: Array, samples: int) -> None:
        longest = self.model.lags.longest
        if len(known) < longest:
            raise ValueError(
                f"y_init has {len(known)} sample(s), but the longest lag needs {longest}"
            )
        if len(known) > samples:
            raise ValueError(f"y_init has {len(known)} samples, more than the run's {samples}")

    def _run(self, segments: Segments, first_sample: int = 0, *, in_place: bool = False) -> Run:
        """The recursion, or an error that names the sample, counted from `first_sample`."""
        done = run(self._packed, segments, segments.signals if in_place else None, self._limit)
        if done.diverged is not None:
            raise DivergenceError(int(segments.source[done.diverged]) + first_sample)
        return done

    def _start(self, segments: Segments, samples: int) -> Segments:
        """`segments` with each one's initial state estimated from its first `samples` rows.

        Their signals may change.
        """
        f, lags, coverage = self.model.function, self.model.lags, self.model.coverage
        if coverage is not None:
            scale = coverage.output_spread
            segments = segments.starting_at(coverage.mean[lags.is_state], in_place=True)
            return estimate_initial_states(f, segments, scale, samples, in_place=True)
        return start_segments(f, segments, samples)

    @cached_property
    def _state_samples(self) -> int:
        """From how many samples at most an initial state is estimated."""
        model = self.model
        if model.lags.states and model.settling <= model.lags.longest:
            return default_state_samples(model.lags)
        return model.settling

    @cached_property
    def _packed(self) -> PackedMap:
        return pack(self.model.function)

    @cached_property
    def _limit(self) -> float:
        """The size of an output at which a run counts as diverged."""
        model, coverage = self.model, self.model.coverage
        if coverage is None or model.is_bounded:
            return OVERFLOW
        seen = coverage.regressors[model.lags.is_computed]
        return _DIVERGED * float(np.abs(seen).max(initial=coverage.output_spread.max()))
