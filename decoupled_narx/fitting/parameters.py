"""A decoupled map as a well-conditioned vector θ.

With w = [whitened z, 1], the map is ``f = base·z + scale·(a w + W g(U w))``, where each g_i is a
weighted sum of basis members that goes straight on outside -1 ≤ s ≤ 1. θ lists a, the weights C,
U and, for several outputs, W. The first two enter linearly. Because U includes each branch's
scale and offset, a fit also decides where the tails begin.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from decoupled_narx.base.arrays import Array, Mask
from decoupled_narx.base.compilation import compiled
from decoupled_narx.fitting.frame import Frame
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.functions.piecewise import locate, value_and_slope
from decoupled_narx.simulation.evaluator import PackedMap
from decoupled_narx.simulation.recursion import read_block
from decoupled_narx.simulation.segments import Segments
from decoupled_narx.simulation.sensitivities import MapDerivatives


class Parts(NamedTuple):
    """The blocks of θ."""

    a: Array  # (n, q)
    C: Array  # (r, members)
    U: Array  # (r, q)
    W: Array  # (n, r)


@dataclass(frozen=True, eq=False)
class DecoupledParameters:
    """The parameters of a map with `branches` branches from one `basis`.

    Training leaves the `pinned` entries of θ as they are.
    """

    frame: Frame
    basis: Basis
    branches: int
    pinned: tuple[int, ...] = ()

    @property
    def scale(self) -> Array:
        """The unit of each of the map's outputs."""
        return self.frame.scale

    @cached_property
    def _sizes(self) -> tuple[int, int, int, int]:
        return len(self.scale), len(self.frame), self.branches, len(self.basis)

    @cached_property
    def _ends(self) -> list[int]:
        n, q, r, members = self._sizes
        return list(accumulate([n * q, r * members, r * q, n * r if n > 1 else 0]))

    def __len__(self) -> int:
        return self._ends[-1]

    @property
    def n_linear(self) -> int:
        """How many leading entries of θ the map is linear in."""
        return self._ends[1]

    def split(self, theta: Array) -> Parts:
        """Views of the blocks of θ. With one output, W is all ones and not part of θ."""
        (n, q, r, members), (a, C, U, W) = self._sizes, self._ends
        return Parts(
            theta[:a].reshape(n, q),
            theta[a:C].reshape(r, members),
            theta[C:U].reshape(r, q),
            theta[U:W].reshape(n, r) if n > 1 else self._ones,
        )

    @cached_property
    def _ones(self) -> Array:
        return np.ones((1, self.branches))

    def join(self, parts: Parts) -> Array:
        """θ from its blocks."""
        return np.concatenate([part.ravel() for part in parts])[: len(self)]

    @cached_property
    def _constants(self) -> tuple[Array, Array, Array, Array]:
        """The map from w's weights to z's, the fixed part of those, the members, and the tails."""
        frame, n, count = self.frame, len(self.scale), len(self.basis.table)
        to_z = np.zeros((len(frame), len(frame.whitening.mean) + 1))
        to_z[:-1, :-1], to_z[-1, -1] = frame.whitening.matrix.T, 1
        fixed = np.zeros((n + self.branches, to_z.shape[1]))
        fixed[:n, :-1], fixed[:n, -1] = frame.base, frame.base @ frame.whitening.mean
        table = self.basis.table.transpose(2, 0, 1).copy()
        return to_z, fixed, table, np.full((self.branches, 3), (*self.basis.tails(1.0), count))

    def pack(self, theta: Array) -> PackedMap:
        """The map at `theta`, laid out for the recursion."""
        (a, C, U, W), (to_z, fixed, table, shapes) = self.split(theta), self._constants
        scale = self.frame.scale[:, None]
        inner = np.concatenate([a * scale, U]) @ to_z + fixed
        pieces = (C @ table.reshape(len(table), -1)).reshape(len(C), *table.shape[1:])
        return PackedMap(self.frame.whitening.mean, inner, W * scale, pieces, shapes)

    def function(self, theta: Array) -> DecoupledFunction:
        """The map at `theta`, in the user's units."""
        packed, n = self.pack(theta), len(self.scale)
        matrix = packed.inner[:, :-1]
        offset = packed.inner[:, -1] - matrix @ packed.center
        branches = [
            self.basis.branch(weights, -shift, edge=1.0)
            for weights, shift in zip(self.split(theta).C, offset[n:], strict=True)
        ]
        A, V = matrix[:n], matrix[n:].T
        return DecoupledFunction(V, packed.W, branches, A, offset[:n])

    def encode(self, f: DecoupledFunction) -> Array:
        """The θ that comes closest to `f`; exact, short of the levelling, if the basis holds it."""
        z, n = self.frame.points, len(self.scale)
        x = z @ f.V
        W = f.W / self.scale[:, None]
        size = W[0] if n == 1 else np.linalg.norm(W, axis=0)
        s, lines, C = np.empty_like(x), np.empty_like(x), np.empty((self.branches, len(self.basis)))
        for i, branch in enumerate(f.branches):
            center, reach, weights = self._project(branch, x[:, i])
            s[:, i] = (x[:, i] - center) / reach
            lines[:, i], C[i] = weights[0] + weights[1] * s[:, i], size[i] * weights[2:]
        linear = (f.c + z @ (f.A - self.frame.base).T) / self.scale + lines @ W.T
        inner = self.frame.weights(np.hstack([linear, s]))
        return self.join(Parts(inner[:n], C, inner[n:], W / np.where(size, size, 1)))

    def _project(self, branch: Branch, x: Array) -> tuple[float, float, Array]:
        """The centre and half-width of a branch's range, and its weights of 1, s and the basis."""
        center, reach = branch.center, branch.scale * (branch.edge or 1)
        if np.isinf(reach) or (branch.family == "tanh") != (self.basis.family == "tanh"):
            center, reach = (x.max() + x.min()) / 2, np.ptp(x) / 2 or 1.0
        grid, inverse = self._grid
        return center, reach, inverse @ branch(center + reach * grid)

    @cached_property
    def _grid(self) -> tuple[Array, Array]:
        s = np.linspace(-1, 1, 8 * len(self.basis) + 9)
        return s, np.linalg.pinv(np.column_stack([np.ones_like(s), s, self.basis.matrix(s)]))

    def with_branches(self, parts: Parts) -> tuple[DecoupledParameters, Array]:
        """The parameters and θ for blocks with another number of branches."""
        resized = replace(self, branches=len(parts.U), pinned=())
        return resized, resized.join(parts)

    @property
    def typical_spread(self) -> float:
        """The standard deviation of a branch's variable s at which its shape is of most use."""
        return 1.0 if self.basis.family == "tanh" else 1 / 3

    def priors(self, *, linear: bool) -> tuple[Array, Array]:
        """The weights of θ² (groups, p) whose strengths the data choose, and fixed ones (p,).

        The groups are the `linear` part if that is to shrink, the curvature of the branches, and
        their directions in whitened and in plain regressors. The fixed weights keep the branches on
        the data, and W's columns near unit length.
        """
        rows = np.zeros((5, len(self)))
        slopes, curvature, lengths, plain_lengths, fixed = map(self.split, rows)
        plain, spread = self.frame.whitening.widths**-2.0, self.typical_spread
        if linear:
            slopes.a[:, :-1] = plain
        curvature.C[:] = self.basis.roughness
        lengths.U[:, :-1], plain_lengths.U[:, :-1] = 1, plain
        fixed.U[:, :-1], fixed.U[:, -1] = len(plain) / (2 * spread) ** 2, 1 / spread**2
        fixed.W[:] = len(fixed.W)
        return rows[:-1], rows[-1]

    def inactive(self, theta: Array) -> Mask:
        """The entries of θ that are pinned, or place a branch which is still flat.

        No error holds them in place, so a penalty would take them straight to zero.
        """
        marked = np.zeros(len(theta))
        flat, parts = ~self.split(theta).C.any(axis=1), self.split(marked)
        parts.U[flat] = parts.W[:, flat] = 1
        marked[list(self.pinned)] = 1
        return marked > 0

    def from_linear_part(self, slopes: Array) -> Array:
        """The derivatives (k, p) in θ of k quantities with these `slopes` (k, n, m) in A."""
        rows, frame = np.zeros((len(slopes), len(self))), self.frame
        for row, slope in zip(rows, slopes, strict=True):
            self.split(row).a[:, :-1] = frame.scale[:, None] * slope @ frame.whitening.matrix
        return rows

    def derivatives(self, theta: Array, columns: int, segments: Segments) -> MapDerivatives:
        """The derivatives at `theta`, in the first `columns` of θ and in what is fed back."""
        (_, _, U, W), f = self.split(theta), self.pack(theta)
        (n, q, r, members), to_z = self._sizes, self._constants[0]
        matrix = f.inner[:, :-1].compress(segments.fed_back, 1)
        linear = matrix[:n] / self.scale[:, None]
        through = (W.T[:, :, None] * matrix[n:, None]).reshape(r, linear.size)
        table = self.basis.table.reshape(-1, members)
        # Output o has its own rows of a and W, and feels branch i by W[o, i].
        blocks = [(np.eye(n), q), (W, members), (W, q), (np.eye(n), r)]
        mixing = np.hstack([np.repeat(block, times, axis=1) for block, times in blocks])

        def evaluate(signals: Array, first: int, direct: Array) -> Array:
            w = read_block(segments, signals, first, len(direct), f.center) @ to_z.T
            values, slopes, by_piece = evaluate_branches(w @ U.T, f.pieces, f.shapes)
            by_member = (by_piece @ table).reshape(len(w), r * members)
            _fill_direct(direct, w, by_member, values, slopes, n, columns > self.n_linear)
            fed_back = slopes @ through
            fed_back += linear.ravel()
            return fed_back.reshape(len(w), *linear.shape)

        return MapDerivatives(mixing[:, :columns], evaluate).without(self.pinned)


@compiled
def evaluate_branches(s: Array, pieces: Array, shapes: Array) -> tuple[Array, Array, Array]:
    """g(s) and g′(s) as (rows, r), and ∂g/∂pieces as (rows · r, pieces · powers).

    A branch is linear in its pieces, with ``∂g/∂pieces[k] = sᵏ + k sᵏ⁻¹ · tail`` at the nearest
    point within the edges.
    """
    (rows, r), (most, powers) = s.shape, pieces.shape[1:]
    values, slopes = np.empty_like(s), np.empty_like(s)
    by_piece = np.zeros((rows * r, most * powers))
    for t in range(rows):
        for i in range(r):
            values[t, i], slopes[t, i] = value_and_slope(s[t, i], pieces, shapes, np.uint64(i))
            piece, inside, tail, _ = locate(s[t, i], shapes[i, 0], shapes[i, 1], int(shapes[i, 2]))
            power, rise = 1.0, 0.0
            for k in range(powers):
                by_piece[np.uint64(t * r + i), np.uint64(piece * powers + k)] = power + rise * tail
                rise, power = rise * inside + power, power * inside
    return values, slopes, by_piece


@compiled
def _fill_direct(
    direct: Array, w: Array, by_member: Array, values: Array, slopes: Array, n: int, whole: bool
) -> None:
    """Fill in the derivatives that all `n` outputs share: in a and C, and if `whole` in U and W."""
    q, r, members = w.shape[1], values.shape[1], by_member.shape[1]
    at_C, at_U, at_W = n * q, n * q + members, n * q + members + r * q
    for t in range(len(w)):
        for o in range(n):
            for j in range(q):
                direct[t, np.uint64(o * q + j)] = w[t, j]
        for k in range(members):
            direct[t, np.uint64(at_C + k)] = by_member[t, k]
        if not whole:
            continue
        for i in range(r):
            for j in range(q):
                direct[t, np.uint64(at_U + i * q + j)] = slopes[t, i] * w[t, j]
        if n > 1:
            for o in range(n):
                for i in range(r):
                    direct[t, np.uint64(at_W + o * r + i)] = values[t, i]
