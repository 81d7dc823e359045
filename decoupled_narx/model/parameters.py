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

from decoupled_narx.base.arrays import Array, Indices, Mask
from decoupled_narx.base.compilation import compiled
from decoupled_narx.data.lags import Lags
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.functions.piecewise import locate
from decoupled_narx.functions.points import Whitening
from decoupled_narx.model.recursion import Packed, read_regressors
from decoupled_narx.model.sensitivity import Differentiator
from decoupled_narx.model.tape import Tape


@dataclass(frozen=True, eq=False)
class Frame:
    """The coordinates in which a fit works, made from typical regressors `points` (N, m).

    An output that integrates is its own last value plus a function that ignores its level:
    `base` holds the first part, and the whitening drops the level.
    """

    points: Array
    whitening: Whitening
    base: Array
    scale: Array

    @classmethod
    def of(cls, points: Array, lags: Lags, scale: Array, integrators: tuple[int, ...]) -> "Frame":
        """The frame for outputs of this `scale`, of which those in `integrators` integrate."""
        base, differences = np.zeros((lags.n_outputs, len(lags))), np.eye(len(lags))
        for output in integrators:
            own = np.flatnonzero(lags.channel == output)
            base[output, own[0]] = 1
            differences[own[0], own] -= 1
        inner = Whitening.of(points @ differences)
        whitening = Whitening(points.mean(axis=0), differences @ inner.matrix, inner.widths)
        return cls(points, whitening, base, scale)

    def __len__(self) -> int:
        return self.whitening.matrix.shape[1] + 1

    def __call__(self, z: Array) -> Array:
        """w for the regressors z (rows, m)."""
        w = np.ones((len(z), len(self)))
        np.matmul(z - self.whitening.mean, self.whitening.matrix, out=w[:, :-1])
        return w

    def weights(self, values: Array) -> Array:
        """The weights (k, len(self)) of w that come closest to `values` (N, k) at `points`."""
        w = self(self.points)
        return np.asarray(np.linalg.solve(w.T @ w, w.T @ values).T, dtype=np.float64)


class Parts(NamedTuple):
    """The blocks of θ."""

    a: Array  # (n, q)
    C: Array  # (r, members)
    U: Array  # (r, q)
    W: Array  # (n, r)


@dataclass(frozen=True, eq=False)
class DecoupledParameters:
    """The parameters of a map with `branches` branches from one `basis`."""

    frame: Frame
    basis: Basis
    branches: int

    @property
    def scale(self) -> Array:
        """The unit in which each output's error is measured."""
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

    def pack(self, theta: Array) -> Packed:
        """The map at `theta`, laid out for the recursion."""
        (a, C, U, W), (to_z, fixed, table, shapes) = self.split(theta), self._constants
        scale = self.frame.scale[:, None]
        inner = np.concatenate([a * scale, U]) @ to_z + fixed
        pieces = (C @ table.reshape(len(table), -1)).reshape(len(C), *table.shape[1:])
        return Packed(self.frame.whitening.mean, inner, W * scale, pieces, shapes)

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
            center, reach, weights = self._projected(branch, x[:, i])
            s[:, i] = (x[:, i] - center) / reach
            lines[:, i], C[i] = weights[0] + weights[1] * s[:, i], size[i] * weights[2:]
        linear = (f.c + z @ (f.A - self.frame.base).T) / self.scale + lines @ W.T
        inner = self.frame.weights(np.hstack([linear, s]))
        return self.join(Parts(inner[:n], C, inner[n:], W / np.where(size, size, 1)))

    def _projected(self, branch: Branch, x: Array) -> tuple[float, float, Array]:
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

    def with_branches(self, parts: Parts) -> tuple["DecoupledParameters", Array]:
        """The parameters and θ for blocks with another number of branches."""
        resized = replace(self, branches=len(parts.U))
        return resized, resized.join(parts)

    def differentiator(self, theta: Array, columns: int, tape: Tape) -> Differentiator:
        """The derivatives at `theta`, in the first `columns` of θ and in what `tape` feeds back."""
        (_, _, U, W), f, n = self.split(theta), self.pack(theta), len(self.scale)
        to_z = self._constants[0]
        matrix = f.inner[:, :-1].compress(tape.fed_back, 1)
        direct = matrix[:n] / self.scale[:, None]
        through = (W.T[:, :, None] * matrix[n:, None]).reshape(self.branches, direct.size)
        shape = self.basis.table, f.pieces, f.shapes, W, columns > self.n_linear

        def differentiate(signals: Array, first: int, J: Array) -> Array:
            active = tape.active[first : first + len(J)]
            w = _centred(signals, first, active, tape.offsets, f.center, tape.pull, n) @ to_z.T
            slopes = _differentiate(J, w, w @ U.T, *shape)
            return direct + (slopes @ through).reshape(len(J), *direct.shape)

        return differentiate


@compiled
def _centred(
    signals: Array, first: int, active: Mask, offsets: Indices, center: Array, pull: Array, n: int
) -> Array:
    """[z − center, 1] in the `active` rows of the block that begins at the row `first`."""
    flat, width, z = signals.reshape(-1), signals.shape[1], np.ones((len(active), len(center) + 1))
    for t in range(len(active)):
        if active[t]:
            read_regressors(z[t], flat, (first + t) * width, offsets, center, pull, width - n)
    return z


@compiled
def _differentiate(
    J: Array, w: Array, s: Array, table: Array, pieces: Array, shapes: Array, W: Array, whole: bool
) -> Array:
    """Fill J with ∂f/∂θ (only the linear part unless `whole`), and return g′(s)."""
    (n, r), q, (count, powers, size) = W.shape, w.shape[1], table.shape
    at_C, at_U, at_W = n * q, n * q + r * size, n * q + r * (size + q)
    # Each branch's powers of s go in the columns of its piece; one product gives the members.
    levels = np.zeros((len(w) * r, count * powers))
    values, slopes = np.empty_like(s), np.empty_like(s)
    for t in range(len(w)):
        for i in range(r):
            piece, inside, tail, bend = locate(s[t, i], shapes[i, 0], shapes[i, 1], count)
            rise, power, value, slope = 0.0, 1.0, 0.0, 0.0
            for k in range(powers):
                level, weight = power + rise * tail, pieces[i, np.uint64(piece), k]
                levels[np.uint64(t * r + i), np.uint64(piece * powers + k)] = level
                value, slope = value + weight * level, slope + weight * rise
                rise, power = rise * inside + power, power * inside
            values[t, i], slopes[t, i] = value, slope * (1 - bend * bend)
    members = (levels @ table.reshape(-1, size)).reshape(len(w), r * size)
    for t in range(len(w)):
        for o in range(n):
            for k in range(at_C if n > 1 else 0):
                J[t, o, k] = 0.0
            for j in range(q):
                J[t, o, np.uint64(o * q + j)] = w[t, j]
            for k in range(r * size):
                J[t, o, np.uint64(at_C + k)] = members[t, k]
            for i in range(r if n > 1 else 0):
                for b in range(size):
                    J[t, o, np.uint64(at_C + i * size + b)] *= W[o, i]
                for other in range(n if whole else 0):
                    J[t, o, np.uint64(at_W + other * r + i)] = values[t, i] if other == o else 0.0
            for i in range(r if whole else 0):
                weight = W[o, i] * slopes[t, i]
                for j in range(q):
                    J[t, o, np.uint64(at_U + i * q + j)] = weight * w[t, j]
    return slopes
