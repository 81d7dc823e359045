"""Where in its loop a record starts, if nothing says what came before it.

One unknown for each input stands for the whole past: the input came from its origin by way of one
turning point. That leaves a stop of width r at ``clip(a, −r, r)``, where a is the last move.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.gaps import interpolate
from decoupled_narx.data.history import History
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.memory import BoucWenElement, Element, Stop
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.simulation.evaluator import pack
from decoupled_narx.simulation.initial_state import start_segments
from decoupled_narx.simulation.recursion import run
from decoupled_narx.simulation.segments import free_run

_ROWS = 256  # of the record's first samples
_MOVES = np.geomspace(0.004, 2, 16)  # in widths of the widest element
_NEGLIGIBLE = 0.02  # of the spread: no smaller error speaks against a virgin start
_CLEARLY = 0.25  # the part of the virgin start's squared error that a start has to stay below


def locate_start(f: StaticMap, lags: Lags, head: Record, spread: Array | None) -> History:
    """The history under which the map `f` best explains the first samples of a record, `head`.

    It is virgin unless another start halves the error, and that is not negligible beside the
    outputs' `spread`, if that is known.
    """
    if head.history or not lags.elements or len(head) <= lags.longest:
        return head.history
    head = head[:_ROWS]
    if np.isnan(head.outputs[lags.longest :]).all(axis=0).any():
        return head.history
    scale = output_scale(head.outputs) if spread is None else spread

    def measure(starts: Sequence[Record]) -> Array:
        segments = free_run(starts, lags)
        if segments.count == 0:
            return np.full(len(starts), np.inf)
        segments = start_segments(f, segments, len(head))
        done = run(pack(f), segments)
        if done.diverged is not None:  # the rows after it were not computed
            return np.full(len(starts), np.inf)
        squares = np.nansum(((segments.targets - done.outputs) / scale) ** 2, axis=1)
        return np.bincount(segments.source // len(head), squares, len(starts)) / len(head)

    return choose_history(head, lags.elements, measure, 0.0 if spread is None else _NEGLIGIBLE**2)


def choose_history(
    record: Record,
    elements: Sequence[Element],
    measure: Callable[[Sequence[Record]], Array],
    floor: float = 0.0,
) -> History:
    """The history of `record` with the least squared error, which `measure` gives for each trial.

    Each input that drives some of `elements` is tried in turn. Errors below `floor` count as equal.
    """
    loops = [element for element in elements if isinstance(element, Stop | BoucWenElement)]
    first = interpolate(record.inputs)[0]
    turn, best = first, record
    for driver in sorted({element.input for element in loops}):
        widest = max(element.width for element in loops if element.input == driver)
        turns = np.tile(turn, (2 * len(_MOVES), 1))
        turns[:, driver] = first[driver] - widest * np.concatenate([_MOVES, -_MOVES])
        trials = [replace(record, history=History((own[None],))) for own in turns]
        present, *errors = np.maximum(measure([best, *trials]), floor)
        place = int(np.argmin(errors))
        if errors[place] < _CLEARLY * present:
            turn, best = turns[place], trials[place]
    return best.history
