"""The least-squares problem of a classical Bouc-Wen spring, ``F = a x + b z + offset``.

The weights are solved for at every step (Kaufman's variable projection). The unknowns that remain
are the element's shape, as in `element_shape`, and z / width at the start of some of the records.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array, Indices, Mask
from decoupled_narx.data.history import History
from decoupled_narx.data.memory import BoucWenElement
from decoupled_narx.data.record import Record
from decoupled_narx.fitting.element_shape import LOWER, UPPER, WIDTHS, find_range, make_element
from decoupled_narx.fitting.shrinkage import correlation_length
from decoupled_narx.fitting.standard_errors import find_standard_errors
from decoupled_narx.optimize.bounded import minimize_within
from decoupled_narx.optimize.differences import BlockSlopes
from decoupled_narx.optimize.equations import solve_gram
from decoupled_narx.optimize.solver import Solution

SHAPE = 3  # unknowns, which come before the starts

_SHAPES = (0.5, 1.0), (0.5, 4.0), (2.0, 1.5), (0.1, 1.5)  # first guesses of β / (β + γ) and n
_MOST_RECORDS, _ENOUGH_SAMPLES = 12, 4000  # on which the shapes compete
_CHANCE, _ROUNDING = 30, 1e-12  # the gains in cost that noise and rounding give, in variances
_SIGNIFICANT = 4  # standard errors
_SAME_START = 0.01  # widths
_FAR = 1e3  # widths: a move that leaves the element at its bound


@dataclass(frozen=True, eq=False)
class Spring:
    """The problem on `records`, each of which has the input `driver` in its first sample.

    The records numbered in `free` start at an unknown z. The others start where their history
    leaves them, which is virgin at the `origin` if they have none.
    """

    records: tuple[Record, ...]
    driver: int
    origin: float
    has_offset: bool
    free: tuple[int, ...]
    half_range: float  # the unit of x

    @cached_property
    def force(self) -> Array:
        """The force in the rows that count."""
        return np.concatenate([record.outputs[:, 0] for record in self.records])[self._known]

    def element(self, unknowns: Array) -> BoucWenElement:
        """The element whose shape the `unknowns` give."""
        return make_element(unknowns[:SHAPE], self.half_range, self.driver, self.origin)

    def weights(self, unknowns: Array) -> Array:
        """The best a, b and offset, in the records' units."""
        return self._conversion @ _regress(self._columns(unknowns), self._target)

    def errors(self, unknowns: Array) -> Array:
        """What the best weights leave of the force, in units of its spread."""
        columns = self._columns(unknowns)
        return self._target - _regress(columns, self._target) @ columns

    def standard_errors(self, unknowns: Array, gradients: Array) -> Array:
        """Those of quantities with these `gradients` in [shape, a, b, offset]."""
        slopes, columns = self._sensitivities(unknowns)
        left, _ = slopes.eliminate(np.vstack([slopes.shared, columns]))
        scaled = np.hstack([gradients[:, :SHAPE], gradients[:, SHAPE:] @ self._conversion])
        return find_standard_errors(left, self.errors(unknowns), scaled, len(self.free))

    def search(self) -> Solution:
        """The best of the minima that several shapes lead to, each from its best width.

        Every start has to be free. The shapes compete on a part of the samples.
        """
        rough, chosen = self._thin()
        found = []
        for share, n in _SHAPES:
            shapes = [np.log([width, share, n]) for width in WIDTHS]
            guesses = [np.append(logs, rough._usual_starts(logs)) for logs in shapes]
            start = min(guesses, key=lambda unknowns: np.sum(rough.errors(unknowns) ** 2))
            found.append(rough.solve(start, tolerance=1e-3))
        logs, known_starts = np.split(min(found, key=lambda own: own.cost).value, [SHAPE])
        starts = self._usual_starts(logs)
        starts[chosen] = known_starts
        return self.solve(np.append(logs, starts))

    def has_loop(self, unknowns: Array) -> bool:
        """Whether the element explains clearly more of the force than a straight line does."""
        errors, line = self.errors(unknowns), self._fixed_columns
        gain = np.sum((self._target - _regress(line, self._target) @ line) ** 2) - errors @ errors
        return bool(gain > max(_CHANCE * _find_variance(errors), _ROUNDING * len(errors)))

    def solve(self, start: Array, tolerance: float = 1e-6) -> Solution:
        """The minimum that `start` leads to."""

        def find_equations(unknowns: Array, errors: Array) -> tuple[Array, Array]:
            slopes, columns = self._sensitivities(unknowns)
            overlap = slopes.times(columns)
            gram = slopes.gram() - overlap @ solve_gram(columns @ columns.T, overlap.T)
            return gram, -slopes.times(errors[None])[:, 0]

        ones = np.ones(len(self.free))
        bounds = np.append(LOWER, -ones), np.append(UPPER, ones)
        return minimize_within(
            self.errors, start, *bounds, find_equations=find_equations, tolerance=tolerance
        )

    def fix_starts(self, unknowns: Array) -> tuple[Spring, Array]:
        """The problem and its unknowns with only those starts free that the data call for.

        If the first record starts at z = 0 away from the origin, the origin moves there.
        """
        starts = unknowns[SHAPE:]
        margins = np.maximum(_SIGNIFICANT * self._find_start_errors(unknowns), _SAME_START)
        spring, first = self, self.records[self.free[0]]
        differs = np.abs(starts - self._usual_starts(unknowns)) > margins
        if differs[0] and abs(starts[0]) <= margins[0] and not first.history:
            moved = replace(self, origin=float(first.inputs[0, self.driver]))
            still_differs = np.abs(starts - moved._usual_starts(unknowns)) > margins
            if still_differs.sum() < differs.sum():
                spring, differs = moved, still_differs
        free = tuple(np.compress(differs, self.free).tolist())
        return replace(spring, free=free), np.append(unknowns[:SHAPE], starts[differs])

    def with_histories(self, unknowns: Array) -> list[Record]:
        """The records, the free ones with the one turning point that leads to their start."""
        element, records = self.element(unknowns), list(self.records)
        for place, start in zip(self.free, unknowns[SHAPE:], strict=True):
            turn = np.nan_to_num(records[place].inputs[:1])
            turn[0, self.driver] = _find_turn(element, turn[0, self.driver], start * element.width)
            records[place] = replace(records[place], history=History((turn,)))
        return records

    def _thin(self) -> tuple[Spring, Indices]:
        """A smaller problem on the widest records, and their numbers.

        It keeps the turning points of x, so the element is the same in the samples that remain.
        """
        widths = [np.ptp(find_range([record], self.driver)) for record in self.records]
        chosen = np.sort(np.argsort(widths)[-_MOST_RECORDS:])
        stride = sum(len(self.records[place]) for place in chosen) // _ENOUGH_SAMPLES + 1
        records = []
        for record in (self.records[place] for place in chosen):
            x = record.inputs[:, self.driver]
            rows = np.flatnonzero(~np.isnan(x))
            is_kept = np.diff(np.sign(np.diff(x[rows])), prepend=2, append=2) != 0
            is_kept[np.flatnonzero(~np.isnan(record.outputs[rows, 0]))[::stride]] = True
            rows = rows[is_kept]
            records.append(replace(record, u=record.inputs[rows], y=record.outputs[rows]))
        rough = replace(self, records=tuple(records), free=tuple(range(len(records))))
        return (rough, chosen) if rough.force.std() > 0 else (self, np.array(self.free))

    @cached_property
    def _known(self) -> Mask:
        sums = [record.inputs[:, self.driver] + record.outputs[:, 0] for record in self.records]
        return ~np.isnan(np.concatenate(sums))

    @cached_property
    def _owners(self) -> Indices:
        """Which of the free starts each row depends on, or their count if on none."""
        starts = np.full(len(self.records), len(self.free))
        starts[list(self.free)] = np.arange(len(self.free))
        return np.repeat(starts, list(map(len, self.records)))[self._known]

    @cached_property
    def _x(self) -> Array:
        return np.concatenate([r.inputs[:, self.driver] for r in self.records])[self._known]

    @cached_property
    def _target(self) -> Array:
        return self.force / self.force.std()

    @cached_property
    def _fixed_columns(self) -> Array:
        if not self.has_offset:
            return self._x[None] / self.half_range
        return np.array([(self._x - self._x.mean()) / self.half_range, np.ones(len(self._x))])

    @cached_property
    def _conversion(self) -> Array:
        """From the weights of the columns [z, x, 1] to a, b and the offset."""
        slope = 1 / self.half_range
        matrix = np.array([[0, slope, 0], [slope, 0, 0], [0, -slope * self._x.mean(), 1]])
        if not self.has_offset:
            matrix = matrix[:, :2] * [[1], [1], [0]]
        return matrix * self.force.std()

    def _usual_starts(self, unknowns: Array) -> Array:
        """z / width where the history of each free record leaves it."""
        element = self.element(unknowns)
        records = [self.records[place] for place in self.free]
        starts = [r.history.follow([element], r.inputs[:1]).item() for r in records]
        return np.array(starts) / element.width

    def _follow(self, unknowns: Array) -> Array:
        """z in half-ranges, in the rows that count."""
        element, pieces = self.element(unknowns), []
        starts = dict(zip(self.free, unknowns[SHAPE:] * element.width, strict=True))
        for place, record in enumerate(self.records):
            x = record.inputs[:, self.driver]
            if place in starts:
                pieces.append(element.follow(x, starts[place], x[0]))
            else:
                pieces.append(record.history.follow([element], record.inputs)[:, 0])
        return np.concatenate(pieces)[self._known] / self.half_range

    def _columns(self, unknowns: Array) -> Array:
        return np.vstack([self._follow(unknowns), self._fixed_columns])

    def _sensitivities(self, unknowns: Array) -> tuple[BlockSlopes, Array]:
        """The slopes of the force in the unknowns, and in the weights."""
        columns = self._columns(unknowns)
        weight = _regress(columns, self._target)[0]

        def find_force(own: Array) -> Array:
            return weight * self._follow(own)

        count = len(self.free)
        return BlockSlopes.of(find_force, unknowns, 1, self._owners, count, central=True), columns

    def _find_start_errors(self, unknowns: Array) -> Array:
        """The starts' standard errors: from their own rows, and by way of the shared unknowns."""
        (slopes, columns), errors = self._sensitivities(unknowns), self.errors(unknowns)
        left, weights = slopes.eliminate(np.vstack([slopes.shared, columns]))
        inherited = find_standard_errors(left, errors, weights[:, 0], len(self.free))
        own = _find_variance(errors) / (slopes.block_grams[:, 0, 0] + 1e-300)
        return np.sqrt(own + inherited**2)


def _find_variance(errors: Array) -> float:
    """The variance of white errors that would disturb a fit as much as these."""
    return float(np.mean(errors**2)) * correlation_length(errors[:, None])


def _regress(columns: Array, targets: Array) -> Array:
    """The weights (..., k) of `columns` (k, rows) that best give `targets` (..., rows)."""
    return solve_gram(columns @ columns.T, columns @ targets.T).T


def _find_turn(element: BoucWenElement, x: float, z: float) -> float:
    """The turning point on the way from the origin to `x` that leaves `element` at `z`."""
    below, above = x - _FAR * element.width, x + _FAR * element.width
    for _ in range(50):
        turn = (below + above) / 2
        if element.follow(np.array([turn, x]))[-1] > z:
            below = turn
        else:
            above = turn
    return turn
