"""A decoupled map as a well-conditioned vector θ.

With w = [whitened z, 1], the map is ``f = base·z + scale·(a w + W g(U w))``, where each g_i is a
weighted sum of basis members that goes straight on outside -1 ≤ s ≤ 1. θ lists a, the weights C,
U and, for several outputs, W. The first two enter linearly. Because U includes each branch's
scale and offset, a fit also decides where the tails begin.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from decoupled_narx.base.arrays import Array, Mask
from decoupled_narx.base.compilation import compiled
from decoupled_narx.data.lags import Lags
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.functions.piecewise import locate
from decoupled_narx.functions.points import Whitening
from decoupled_narx.model.recursion import Packed
from decoupled_narx.model.sensitivity import Differentiator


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
        return np.linalg.solve(w.T @ w, w.T @ values).T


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
    def _ends(self) -> list[int]:
        n, q, r = len(self.scale), len(self.frame), self.branches
        return np.cumsum([n * q, r * len(self.basis), r * q, n * r if n > 1 else 0]).tolist()

    def __len__(self) -> int:
        return self._ends[-1]

    @property
    def n_linear(self) -> int:
        """How many leading entries of θ the map is linear in."""
        return self._ends[1]

    def split(self, theta: Array) -> Parts:
        """Views of the blocks of θ. With one output, W is all ones and not part of θ."""
        n, q, r = len(self.scale), len(self.frame), self.branches
        a, C, U, W = self._ends
        return Parts(
            theta[:a].reshape(n, q),
            theta[a:C].reshape(r, len(self.basis)),
            theta[C:U].reshape(r, q),
            theta[U:W].reshape(n, r) if n > 1 else np.ones((1, r)),
        )

    def join(self, parts: Parts) -> Array:
        """θ from its blocks."""
        return np.concatenate([part.ravel() for part in parts])[: len(self)]

    def pack(self, theta: Array) -> Packed:
        """The map at `theta`, laid out for the recursion."""
        (a, C, U, W), frame, n = self.split(theta), self.frame, len(self.scale)
        inner = np.concatenate([a * self.scale[:, None], U])
        matrix, offset = inner[:, :-1] @ frame.whitening.matrix.T, inner[:, -1].copy()
        matrix[:n] += frame.base
        offset[:n] += frame.base @ frame.whitening.mean
        pieces = (self.basis.table @ C.T).transpose(2, 0, 1).copy()
        shapes = np.full((self.branches, 3), (*self.basis.tails(1.0), len(self.basis.table)))
        return Packed(frame.whitening.mean, matrix, offset, W * self.scale[:, None], pieces, shapes)

    def function(self, theta: Array) -> DecoupledFunction:
        """The map at `theta`, in the user's units."""
        packed, n = self.pack(theta), len(self.scale)
        offset = packed.offset - packed.matrix @ packed.center
        branches = [
            self.basis.branch(weights, -shift, edge=1.0)
            for weights, shift in zip(self.split(theta).C, offset[n:], strict=True)
        ]
        A, V = packed.matrix[:n], packed.matrix[n:].T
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

    def differentiator(self, theta: Array, columns: int, fed_back: Mask) -> Differentiator:
        """The derivatives at `theta`, in the first `columns` of θ and the `fed_back` of z."""
        (_, C, U, W), n = self.split(theta), len(self.scale)
        matrix = self.pack(theta).matrix[:, fed_back]
        direct = matrix[:n] / self.scale[:, None]
        through = (W.T[:, :, None] * matrix[n:, None]).reshape(self.branches, direct.size)
        members = self.basis.table.transpose(0, 2, 1).copy()
        tails, whole = self.basis.tails(1.0), columns > self.n_linear

        def differentiate(z: Array, J: Array) -> Array:
            w = self.frame(z)
            slopes = _differentiate(J, w, w @ U.T, members, C.copy(), W.copy(), *tails, whole)
            return direct + (slopes @ through).reshape(len(z), *direct.shape)

        return differentiate


@compiled
def _differentiate(
    J: Array,
    w: Array,
    s: Array,
    members: Array,
    C: Array,
    W: Array,
    edge: float,
    stretch: float,
    whole: bool,
) -> Array:
    """Fill J with ∂f/∂θ (only the linear part unless `whole`), and return g′(s)."""
    (n, r), q, (count, size, powers) = W.shape, w.shape[1], members.shape
    at_C, at_U, at_W = n * q, n * q + r * size, n * q + r * (size + q)
    slopes, level, rise = np.empty_like(s), np.empty(powers), np.empty(powers)
    for t in range(len(w)):
        for o in range(n):
            for k in range(at_C):
                J[t, o, k] = 0.0
            for j in range(q):
                J[t, o, np.uint64(o * q + j)] = w[t, j]
        for i in range(r):
            piece, inside, tail, bend = locate(s[t, i], edge, stretch, count)
            lower, power = 0.0, 1.0
            for k in range(powers):
                rise[k] = k * lower
                level[k] = power + k * lower * tail
                lower, power = power, power * inside
            value = slope = 0.0
            for b in range(size):
                member = gradient = 0.0
                for k in range(powers):
                    member += members[np.uint64(piece), b, k] * level[k]
                    gradient += members[np.uint64(piece), b, k] * rise[k]
                value += C[i, b] * member
                slope += C[i, b] * gradient
                for o in range(n):
                    J[t, o, np.uint64(at_C + i * size + b)] = W[o, i] * member
            slopes[t, i] = slope = slope * (1 - bend * bend)
            for o in range(n if whole else 0):
                for j in range(q):
                    J[t, o, np.uint64(at_U + i * q + j)] = W[o, i] * slope * w[t, j]
                for other in range(n if n > 1 else 0):
                    J[t, o, np.uint64(at_W + other * r + i)] = value if other == o else 0.0
    return slopes
