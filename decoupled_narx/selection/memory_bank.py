"""The memory elements that suit some records, and where in their loops those records start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.data.excerpts import take_excerpts
from decoupled_narx.data.gaps import interpolate
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.memory import BoucWenElement, Element, PathLength, Peak, Stop
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.fitting.element_shape import find_range, train_shape
from decoupled_narx.fitting.passive import fit_passive
from decoupled_narx.simulation.mid_loop import locate_start

MANY_STOPS, FEW_STOPS = 12, 5  # without branches, and with
_NARROWEST, _WIDEST = 0.03, 0.8  # stops, in half-ranges of their input
_SAMPLES = 3000  # on which a shape is trained


@dataclass(frozen=True)
class Bank:
    """What the elements on one input are made from: its range, and a trained Bouc-Wen `shape`.

    `travel` is the longest distance that the input covers in a record.
    """

    half_range: float
    travel: float
    shape: BoucWenElement

    @classmethod
    def of(cls, records: Sequence[Record], driver: int) -> Bank:
        """The bank for the input `driver` of `records`."""
        lower, upper = find_range(records, driver)
        paths = [interpolate(record.inputs)[:, driver] for record in records]
        travel = max(float(np.abs(np.diff(path)).sum()) for path in paths)
        shape = train_shape(take_excerpts(records, _SAMPLES), driver)
        return cls((upper - lower) / 2, travel, shape)

    @property
    def peaks(self) -> list[Element]:
        """The running peaks on both sides."""
        driver, origin = self.shape.input, self.shape.origin
        return [
            Peak("above", input=driver, origin=origin),
            Peak("below", input=driver, origin=origin),
        ]

    @property
    def path_length(self) -> Element:
        """The distance travelled, which counts as far as training went."""
        return PathLength(self.travel, input=self.shape.input, origin=self.shape.origin)

    def stops(self, count: int) -> list[Element]:
        """So many stops, with widths in geometric progression."""
        widths = self.half_range * np.geomspace(_NARROWEST, _WIDEST, count)
        return [Stop(w, input=self.shape.input, origin=self.shape.origin) for w in widths.tolist()]


def make_banks(records: Sequence[Record]) -> tuple[Bank, ...]:
    """A bank for each input that moves within the `records`."""
    moves = np.any([np.ptp(interpolate(record.inputs), axis=0) > 0 for record in records], axis=0)
    return tuple(Bank.of(records, driver) for driver in np.flatnonzero(moves).tolist())


def locate_starts(
    records: Sequence[Record], others: Sequence[Record], banks: Sequence[Bank]
) -> tuple[list[Record], list[Record]]:
    """`records` and `others`, with a history for each that a sum of stops finds in mid-loop."""
    stops = [stop for bank in banks for stop in bank.stops(MANY_STOPS)]
    lags = Lags.for_record(records[0], 0, 0).with_elements(stops)
    f = fit_passive(take_excerpts(records, _SAMPLES), lags)
    spread = output_scale(np.vstack([record.outputs for record in records]))

    def locate(record: Record) -> Record:
        return replace(record, history=locate_start(f, lags, record, spread))

    return list(map(locate, records)), list(map(locate, others))
