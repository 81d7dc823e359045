"""A decoupled model as one linear system, with each branch's nonlinear part as one more input.

Write each branch as its best line plus a residual, ``g_i(x) = a_i + b_i x + r_i(x)``, and move the
lines into the linear part. Then, exactly,

    y = G_yu u + Σ_i G_yi r_i,    x_j = G_ju u + Σ_i G_ji r_i.

These paths G do not depend on the basis of the states, nor on where the lines were before.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.model import stability
from decoupled_narx.simulation.evaluator import PackedMap, pack
from decoupled_narx.simulation.recursion import DivergenceError, run
from decoupled_narx.simulation.segments import single_run

_GROWING, _DISCOUNTED = 1.001, 0.98  # sizes of the largest pole


class Response(NamedTuple):
    """The deviations of the outputs `y` (rows, n) and of the arguments `x` (rows, r)."""

    y: Array
    x: Array


@dataclass(frozen=True, eq=False)
class LinearPaths:
    """The paths of the map `f` on `lags`, with the lines that are best at the `arguments` (N, r).

    Responses start from rest. If they would grow, each delay q⁻¹ is discounted to ρ q⁻¹, which
    keeps what is connected to what.
    """

    f: DecoupledFunction
    lags: Lags
    arguments: Array

    @cached_property
    def lines(self) -> tuple[Array, Array]:
        """The intercepts a and the slopes b."""
        return self._in_arguments.branch_lines(self.arguments)

    def residuals(self, x: Array) -> Array:
        """r (rows, r) at the arguments `x`."""
        intercepts, slopes = self.lines
        return self._in_arguments.branch_values(x) - intercepts - slopes * x

    def without(self, index: int) -> DecoupledFunction:
        """The map with the branch at `index` replaced by its line."""
        f, (intercepts, slopes) = self.f, self.lines
        return DecoupledFunction(
            np.delete(f.V, index, axis=1),
            np.delete(f.W, index, axis=1),
            f.branches[:index] + f.branches[index + 1 :],
            f.A + slopes[index] * np.outer(f.W[:, index], f.V[:, index]),
            f.c + intercepts[index] * f.W[:, index],
        )

    def from_signals(self, deviations: Array) -> Response:
        """The response to the inputs and elements among the channels `deviations`."""
        lags, (A, V) = self.lags, self._filters
        padded = np.vstack([np.zeros((lags.longest, lags.n_channels)), deviations])
        z = lags.gather(padded, np.arange(lags.longest, len(padded)))
        z[:, ~(lags.is_input | lags.is_memory)] = 0
        y, x = self._respond(z @ A.T)
        return Response(y, x + z @ V)

    def from_branch(self, index: int, values: Array) -> Response:
        """The response to `values` that are added to the result of the branch at `index`."""
        return self._respond(np.outer(values, self.f.W[:, index]))

    def _respond(self, forcing: Array) -> Response:
        """The response to `forcing` (rows, computed), which is added to the map's results."""
        lags, packed = self._forced
        signals = np.zeros((lags.longest + len(forcing), lags.n_channels))
        signals[lags.longest :, lags.input_columns] = forcing
        done = run(packed, single_run(signals, lags), signals)
        if done.diverged is not None:
            raise DivergenceError(done.diverged)
        V = self._filters[1][self.lags.is_computed]
        z = lags.gather(signals, np.arange(lags.longest, len(signals)))
        return Response(done.outputs[lags.longest :], z[:, : len(V)] @ V)

    @cached_property
    def _in_arguments(self) -> DecoupledFunction:
        return DecoupledFunction(np.eye(len(self.f.branches)), self.f.W, self.f.branches)

    @cached_property
    def _filters(self) -> tuple[Array, Array]:
        """The linear part with the lines in it, and V."""
        f, lags = self.f, self.lags
        A = f.A + (f.W * self.lines[1]) @ f.V.T
        radius = stability.radius(A, lags) if stability.has_few_poles(lags) else 1.0
        discount = (_DISCOUNTED / radius if radius > _GROWING else 1.0) ** lags.delay
        return A * discount, f.V * discount[:, None]

    @cached_property
    def _forced(self) -> tuple[Lags, PackedMap]:
        """The linear recursion that has one input for each of the map's results."""
        lags, n = self.lags, self.lags.n_computed
        forced = replace(lags.with_elements(()), inputs=((0,),) * n, noise=((),) * lags.n_outputs)
        A = np.hstack([self._filters[0][:, lags.is_computed], np.eye(n)])
        return forced, pack(DecoupledFunction.affine(A))
