"""The free coefficients of a decoupled map as a well-conditioned vector θ.

The map's numbers, laid out as in `PackedMap`, are ``held + β · terms``. Each coefficient β_k is the
weight of one term: a lag or a difference in a filter, a constant, a power or a spline in a branch,
or an entry of W. In turn ``β = start + directions · θ``, where the directions of each filter and
each branch are orthonormal at typical regressors. What is held, zeros above all, stays exact.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.linalg import block_diag

from decoupled_narx.base.arrays import Array, Indices, Mask
from decoupled_narx.data.lags import Lags
from decoupled_narx.fitting.blocks import KINDS, Block, Kind, list_blocks
from decoupled_narx.fitting.parameters import evaluate_branches
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.model.pattern import Pattern
from decoupled_narx.simulation.evaluator import PackedMap, pack
from decoupled_narx.simulation.recursion import read_block
from decoupled_narx.simulation.segments import Segments
from decoupled_narx.simulation.sensitivities import MapDerivatives


@dataclass(frozen=True, eq=False)
class SparseParameters:
    """The `blocks` of free coefficients of `start`, for outputs of this `scale`."""

    start: DecoupledFunction
    blocks: tuple[Block, ...]
    scale: Array
    pinned: ClassVar[tuple[int, ...]] = ()  # a coefficient that stays is not part of θ

    @classmethod
    def of(
        cls, f: DecoupledFunction, lags: Lags, pattern: Pattern, points: Array, scale: Array
    ) -> tuple[SparseParameters, Array]:
        """The parameters that `pattern` leaves free at the regressors `points`, and the θ of `f`.

        In training, branches go straight on past their range. A polynomial whose range holds all
        the points has no tails at all. Tails stay as they are if they level off within the points,
        or if the branch's shape is fixed.
        """
        branches = [
            g if pattern.holds_shape(i) else _open_tails(g, points @ f.V[:, i])
            for i, g in enumerate(f.branches)
        ]
        f = replace(f, branches=tuple(branches))
        parameters = cls(f, tuple(list_blocks(f, lags, pattern, points, scale)), scale)
        return parameters, parameters._first_theta

    def __len__(self) -> int:
        return self.directions.shape[1]

    @cached_property
    def n_linear(self) -> int:
        """How many leading entries of θ the map is linear in."""
        return self._columns["shape"].stop

    @cached_property
    def directions(self) -> Array:
        """∂β/∂θ."""
        return np.asarray(block_diag(*(block.directions for block in self.blocks)), dtype=float)

    @cached_property
    def places(self) -> list[Indices]:
        """Where each block's coefficients lie in β."""
        ends = np.cumsum([len(block.values) for block in self.blocks])
        return np.split(np.arange(ends[-1]), ends[:-1])

    def coefficients(self, theta: Array) -> Array:
        """β at `theta`."""
        start = np.concatenate([block.values for block in self.blocks])
        return start + self.directions @ (theta - self._first_theta)

    def pack(self, theta: Array) -> PackedMap:
        """The map at `theta`, laid out for the recursion."""
        return self.pack_coefficients(self.coefficients(theta))

    def pack_coefficients(self, beta: Array) -> PackedMap:
        """The map with the coefficients `beta`, laid out for the recursion."""
        held = self._held
        f = held._replace(inner=held.inner.copy(), W=held.W.copy(), pieces=held.pieces.copy())
        for block, place in zip(self.blocks, self.places, strict=True):
            numbers = self._numbers(f, block)
            numbers += (beta[place] @ block.terms).reshape(numbers.shape)
        return f

    def function(self, theta: Array) -> DecoupledFunction:
        """The map at `theta`, in the user's units."""
        return self.with_coefficients(self.coefficients(theta))

    def with_coefficients(self, beta: Array) -> DecoupledFunction:
        """The map with the coefficients `beta`. Each branch keeps its scale."""
        f, n = self.pack_coefficients(beta), len(self.scale)
        branches = [
            replace(g, pieces=f.pieces[i, : len(g.pieces), : g.degree + 1], center=-offset)
            for i, (g, offset) in enumerate(
                zip(self.start.branches, self._x(f)[:, -1], strict=True)
            )
        ]
        V, A, c = self._x(f)[:, :-1].T, f.inner[:n, :-1], f.inner[:n, -1]
        return DecoupledFunction(V, f.W, branches, A, c)

    def priors(self, *, linear: bool) -> tuple[Array, Array]:
        """One group, the curvature of the splines, and no fixed weights. `linear` is ignored."""
        curvature = [
            np.zeros(block.directions.shape[1]) if block.roughness is None else block.roughness
            for block in self.blocks
        ]
        return np.concatenate(curvature)[None], np.zeros(len(self))

    def inactive(self, theta: Array) -> Mask:
        """None of `theta`: no penalty acts on what the errors do not hold in place."""
        return np.zeros(len(theta), dtype=bool)

    def from_linear_part(self, slopes: Array) -> Array:
        """The derivatives (k, p) in θ of k quantities with these `slopes` (k, n, m) in A."""
        rows, at = np.zeros((len(slopes), len(self))), self._columns["linear"]
        rows[:, at] = np.einsum("kpj,jp->kp", slopes[:, self._owners[at]], self._steps[0][:-1])
        return rows

    def derivatives(self, theta: Array, columns: int, segments: Segments) -> MapDerivatives:
        """The derivatives at `theta`, in the first `columns` of θ and in what is fed back."""
        f, n = self.pack(theta), len(self.scale)
        W, units = f.W / self.scale[:, None], np.diag(1 / self.scale)
        matrix = f.inner[:, :-1].compress(segments.fed_back, 1)
        linear = matrix[:n] / self.scale[:, None]
        through = (W.T[:, :, None] * matrix[n:, None]).reshape(len(W.T), linear.size)
        of_linear, of_shapes, of_filters, of_weights = self._steps
        owners, at = self._owners, self._columns
        mixing = np.hstack(
            [
                units[:, owners[at["linear"]]],
                W[:, owners[at["shape"]]],
                W[:, owners[at["filter"]]],
                units @ of_weights,
            ]
        )

        def evaluate(signals: Array, first: int, direct: Array) -> Array:
            z = read_block(segments, signals, first, len(direct), f.center)
            values, slopes, by_piece = evaluate_branches(z @ f.inner[n:].T, f.pieces, f.shapes)
            direct[:, at["linear"]] = z @ of_linear
            direct[:, at["shape"]] = by_piece.reshape(len(z), -1) @ of_shapes
            if columns > self.n_linear:
                direct[:, at["filter"]] = (z @ of_filters) * slopes[:, owners[at["filter"]]]
                direct[:, at["weights"]] = values[:, owners[at["weights"]]]
            return (slopes @ through + linear.ravel()).reshape(len(z), *linear.shape)

        return MapDerivatives(mixing[:, :columns], evaluate)

    @cached_property
    def _first_theta(self) -> Array:
        """Zero, but for the splines: their entries are whole weights, so that they can shrink."""
        return np.concatenate(
            [
                np.zeros(block.directions.shape[1])
                if block.roughness is None
                else np.linalg.lstsq(block.directions, block.values)[0]
                for block in self.blocks
            ]
        )

    @cached_property
    def _held(self) -> PackedMap:
        """The numbers of `start` without its free terms."""
        f = pack(self.start)
        for block in self.blocks:
            numbers = self._numbers(f, block)
            parts = block.values[:, None] * block.terms
            rest = numbers.ravel() - parts.sum(axis=0)
            rest[np.abs(rest) <= 1e-11 * np.abs(parts).sum(axis=0)] = 0
            numbers[...] = rest.reshape(numbers.shape)
        return f

    def _numbers(self, f: PackedMap, block: Block) -> Array:
        """A view of the numbers of `f` that `block` sets."""
        if block.kind == "shape":
            pieces, powers = self.start.branches[block.owner].pieces.shape
            return f.pieces[block.owner, :pieces, :powers]
        if block.kind == "weights":
            return f.W[:, block.owner]
        return f.inner[block.owner if block.kind == "linear" else len(self.scale) + block.owner]

    def _x(self, f: PackedMap) -> Array:
        """The weights (r, m + 1) of [z, 1] in each ``x − center``."""
        scales = np.array([g.scale for g in self.start.branches])
        return f.inner[len(self.scale) :] * scales[:, None]

    @cached_property
    def _owners(self) -> Indices:
        """The equation or the branch that each entry of θ belongs to."""
        sizes = [block.directions.shape[1] for block in self.blocks]
        return np.repeat([block.owner for block in self.blocks], sizes)

    @cached_property
    def _columns(self) -> dict[Kind, slice]:
        """Where the blocks of each kind lie in θ."""
        ends, start = {}, 0
        for kind in KINDS:
            count = sum(block.directions.shape[1] for block in self.blocks if block.kind == kind)
            ends[kind], start = slice(start, start + count), start + count
        return ends

    @cached_property
    def _steps(self) -> list[Array]:
        """For each kind, the change of its numbers (numbers, entries of θ) in each direction."""
        held = self._held
        width = held.inner.shape[1]
        shapes = (width,), held.pieces.shape, (width,), (len(self.scale),)
        steps = []
        for kind, shape in zip(KINDS, shapes, strict=True):
            columns = [np.zeros((math.prod(shape), 0))]
            for block in (block for block in self.blocks if block.kind == kind):
                change = block.terms.T @ block.directions
                if kind == "shape":
                    pieces, powers = self.start.branches[block.owner].pieces.shape
                    padded = np.zeros((*shape, change.shape[1]))
                    padded[block.owner, :pieces, :powers] = change.reshape(pieces, powers, -1)
                    change = padded.reshape(math.prod(shape), -1)
                columns.append(change)
            steps.append(np.hstack(columns))
        return steps


def _open_tails(g: Branch, x: Array) -> Branch:
    """`g` with straight tails, or with none if it is a polynomial whose range holds all of `x`."""
    if g.family == "tanh" or g.levels_off_at(x):
        return g
    lower, upper = g.range
    if len(g.pieces) == 1 and lower <= x.min() and x.max() <= upper:
        return replace(g, edge=math.inf, stretch=math.inf)
    return replace(g, stretch=math.inf)
