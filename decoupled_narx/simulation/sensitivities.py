"""The derivatives J of a run's outputs in its unknowns, a block of rows at a time.

With v the map's outputs, hidden states included, they obey

    J_t[o] = mixing[o] ⊙ direct_t + Σ_j ∂f_o/∂z_j · J_{t − delay_j}[source_j]

where j runs over the regressors that are fed back. The first term is ∂f_o/∂θ: all outputs share one
row of `direct` derivatives, and weigh its entries by a constant row of `mixing`. Only the last few
J_t are kept, in a ring that stays in the cache, and only the rows with an error are written out.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from decoupled_narx.base import simd
from decoupled_narx.base.arrays import Array, Indices, Mask
from decoupled_narx.base.compilation import compiled, inlined

_FLUSH_ROWS = 32


class MapDerivatives(NamedTuple):
    """The derivatives of a map, in units of its outputs' scales.

    ``evaluate(signals, first, direct)`` fills the first columns of `direct` for the rows from
    `first` on, and returns ∂f/∂z there as (rows, outputs, regressors that are fed back).
    """

    mixing: Array  # (outputs, columns)
    evaluate: Callable[[Array, int, Array], Array]
    columns: Indices | None = None  # the entries of θ that they stand for, unless the first ones

    def without(self, pinned: Sequence[int]) -> MapDerivatives:
        """The derivatives in all but the `pinned` entries of θ."""
        if not pinned:
            return self
        count = self.mixing.shape[1]
        kept = np.delete(np.arange(count), pinned)

        def evaluate(signals: Array, first: int, direct: Array) -> Array:
            whole = np.empty((len(direct), count))
            slopes = self.evaluate(signals, first, whole)
            direct[:, : len(kept)] = whole[:, kept]
            return slopes

        return MapDerivatives(self.mixing[:, kept], evaluate, kept)


class Layout(NamedTuple):
    """What the sensitivities need to know about the segments."""

    active: Mask
    bounds: Indices
    delay: Indices  # of each regressor that is fed back
    source: Indices  # the map's output that it belongs to
    gain: Array  # its change when that output changes by one unit of its scale
    is_error: Mask  # whether it is a one-step error, which is zero where the output is missing
    state_delay: Indices  # of each entry of a segment's initial state
    state_source: Indices


@compiled
def propagate(
    K: Array,
    cells: Indices,
    ring: Array,
    final_states: Array,
    direct: Array,
    mixing: Array,
    slopes: Array,
    errors: Array,
    first: int,
    segment: int,
    p: int,
    layout: Layout,
) -> int:
    """Write [J, error] into `K` for each error in a block of rows, and count them.

    The block begins at the row `first`, which lies in `segment`. J has `p` columns for θ, then one
    for each entry of the segment's initial state. `cells` gets each error's place in the flat
    `errors`. Unless it is empty, `final_states` gets J of the state in which each segment ends. The
    `ring` (rows, outputs, padded columns) holds J between calls, and has one row more than a
    segment is given.
    """
    active, bounds, delay, source, gain, is_error, state_delay, state_source = layout
    (depth, outputs, padded), n, count = ring.shape, errors.shape[1], len(delay)
    hidden, states = outputs - n, len(state_delay)
    weight, back = np.empty((outputs, count)), np.empty(count, dtype=np.intp)
    written, now = 0, first % depth
    for i in range(len(slopes)):
        t = first + i
        if active[t]:
            for j in range(count):
                back[j] = (_earlier(now, delay[j], depth) * outputs + source[j]) * padded
                is_zero = is_error[j] and np.isnan(errors[t - delay[j], source[j] - hidden])
                for o in range(outputs):
                    weight[o, j] = 0.0 if is_zero else slopes[i, o, j] * gain[j]
            _step_ring(ring, now, direct, i, mixing, weight, back)
        else:
            for at in range(0, outputs * padded, simd.WIDTH):
                simd.store(ring, now * outputs * padded + at, simd.repeat(0.0))
            for k in range(states):
                if t + state_delay[k] == bounds[segment] + depth - 1:
                    ring[now, state_source[k], p + k] = 1.0
        for o in range(n):
            if not np.isnan(errors[t, o]):
                for at in range(0, padded, simd.WIDTH):
                    row = simd.load(ring, (now * outputs + hidden + o) * padded + at)
                    simd.store(K, written * padded + at, row)
                K[written, p + states], cells[written] = errors[t, o], t * n + o
                written += 1
        if t % max(_FLUSH_ROWS, depth) == 0:
            _flush_faded(ring, p, states)
        if t + 1 == bounds[segment + 1]:
            for k in range(states if len(final_states) else 0):
                then = _earlier(now, state_delay[k] - 1, depth)
                for column in range(p + states):
                    final_states[segment, k, column] = ring[then, state_source[k], column]
            segment += 1
        now = now + 1 if now + 1 < depth else 0
    return written


@inlined
def _step_ring(
    ring: Array, now: int, direct: Array, row: int, mixing: Array, weight: Array, back: Indices
) -> None:
    """Set ``ring[now] = mixing ⊙ direct[row] + weight @ (the rows of the ring at back)``.

    Outputs go four at a time while so many are left, which keeps the processor's pipeline full.
    """
    (outputs, count), padded, zero = weight.shape, ring.shape[2], simd.repeat(0.0)
    in_fours = outputs - outputs % 4
    for at in range(0, padded, simd.WIDTH):
        shared, here = simd.load(direct, row * padded + at), now * outputs * padded + at
        for o in range(0, in_fours, 4):
            a = simd.multiply_add(simd.load(mixing, o * padded + at), shared, zero)
            b = simd.multiply_add(simd.load(mixing, (o + 1) * padded + at), shared, zero)
            c = simd.multiply_add(simd.load(mixing, (o + 2) * padded + at), shared, zero)
            d = simd.multiply_add(simd.load(mixing, (o + 3) * padded + at), shared, zero)
            for j in range(np.uint64(count)):
                earlier = simd.load(ring, back[j] + at)
                a = simd.multiply_add(simd.repeat(weight[np.uint64(o), j]), earlier, a)
                b = simd.multiply_add(simd.repeat(weight[np.uint64(o + 1), j]), earlier, b)
                c = simd.multiply_add(simd.repeat(weight[np.uint64(o + 2), j]), earlier, c)
                d = simd.multiply_add(simd.repeat(weight[np.uint64(o + 3), j]), earlier, d)
            simd.store(ring, here + o * padded, a)
            simd.store(ring, here + (o + 1) * padded, b)
            simd.store(ring, here + (o + 2) * padded, c)
            simd.store(ring, here + (o + 3) * padded, d)
        for o in range(in_fours, outputs):
            a = simd.multiply_add(simd.load(mixing, o * padded + at), shared, zero)
            for k in range(count - 1, -1, -1):  # the newest row is needed last
                earlier = simd.load(ring, back[np.uint64(k)] + at)
                a = simd.multiply_add(simd.repeat(weight[np.uint64(o), np.uint64(k)]), earlier, a)
            simd.store(ring, here + o * padded, a)


@inlined
def _earlier(now: int, delay: int, depth: int) -> int:
    """The place in the ring of the row that lies `delay` before the one at `now`."""
    return now - delay if now >= delay else now - delay + depth


@inlined
def _flush_faded(ring: Array, p: int, states: int) -> None:
    """Zero what is left of an initial state, before it slows the arithmetic as a denormal."""
    for row in range(ring.shape[0]):
        for o in range(ring.shape[1]):
            for column in range(p, p + states):
                if abs(ring[row, o, column]) < 1e-60:
                    ring[row, o, column] = 0.0


@compiled
def add_state_products(local: Array, K: Array, segments: Indices, p: int) -> None:
    """Add to `local` (segments, states, width) each row of `K` times its columns of the state."""
    states, width = local.shape[1:]
    for i in range(len(segments)):
        for state in range(states):
            weight = K[i, p + state]
            for k in range(width):
                local[segments[i], state, k] += weight * K[i, k]
