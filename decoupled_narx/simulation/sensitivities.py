"""The derivatives J of a run's outputs in its unknowns, a block of rows at a time.

They obey ``J_t = ∂f/∂θ + Σ_l ∂f/∂y(t−l) · J_{t−l}``, with the errors e in place of y for a noise
model.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from decoupled_narx.base.arrays import Array, Indices, Mask
from decoupled_narx.base.compilation import compiled

# Given the signals and the row at which a block begins, fills J (rows, n, ≥ columns) with the
# first columns of ∂f/∂θ, and returns ∂f/∂z (rows, n, fed back). f is in units of the output scale.
Differentiator = Callable[[Array, int, Array], Array]


class Feedback(NamedTuple):
    """What the sensitivities need to know about the segments."""

    active: Mask
    entry: NDArray[np.int32]  # (rows, n): which state of its segment each output is, or -1
    delay: Indices  # of each regressor that is fed back
    source: Indices  # the output that it belongs to
    gain: Array  # its change when that output changes by one unit of its scale
    free: bool


@compiled
def propagate(
    K: Array,
    slopes: Array,
    errors: Array,
    first: int,
    p: int,
    active: Mask,
    entry: NDArray[np.int32],
    delay: Indices,
    source: Indices,
    gain: Array,
    free: bool,
) -> None:
    """Turn the direct derivatives in a block of K, after its remembered rows, into [J, errors]."""
    flat, (n, width), count = K.reshape(-1), K.shape[1:], len(delay)
    memory = 0
    for lag in delay:
        memory = max(memory, lag)
    # Terms are added three at a time, which saves stores. Unsigned indices let loops vectorise.
    weight, back = np.zeros(count + 2), np.empty(count + 2, dtype=np.uint64)
    for i in range(len(slopes)):
        t = first + i
        for o in range(n):
            here = np.uint64(((memory + i) * n + o) * width)
            for k in range(p if active[t] else 0, width):
                flat[here + np.uint64(k)] = 0.0
            if entry[t, o] >= 0:
                K[memory + i, o, p + entry[t, o]] = 1.0
            for j in range(count if active[t] else 0):
                # The error of a missing sample is zero whatever θ is.
                felt = free or not np.isnan(errors[t - delay[j], source[j]])
                weight[j] = slopes[i, o, j] * gain[j] if felt else 0.0
                back[j] = back[j + 1] = back[j + 2] = (
                    (memory + i - delay[j]) * n + source[j]
                ) * width
            for j in range(0, count if active[t] else 0, 3):
                a, b, c = weight[j], weight[j + 1], weight[j + 2]
                one, two, three = back[j], back[j + 1], back[j + 2]
                for k in range(np.uint64(width - 1)):
                    flat[here + k] += a * flat[one + k] + b * flat[two + k] + c * flat[three + k]
            for k in range(p, width - 1):  # a state that has died out would crawl as a denormal
                if abs(flat[here + np.uint64(k)]) < 1e-60:
                    flat[here + np.uint64(k)] = 0.0
            K[memory + i, o, width - 1] = errors[t, o]


@compiled
def keep_counted(
    K: Array, local: Array, bounds: Indices, segment: int, first: int, n: int, p: int
) -> tuple[Array, int]:
    """Close up the rows of a block whose errors count, and say which segment they lie in.

    If that is more than one, their state rows are added to `local` here and the answer is -1.
    """
    kept = 0
    alone = first + len(K) // n <= bounds[segment + 1]
    for i in range(len(K)):
        while bounds[segment + 1] <= first + i // n:
            segment += 1
        if np.isnan(K[i, -1]):
            continue
        for state in range(0 if alone else local.shape[1]):
            weight = K[i, p + state]
            for k in range(K.shape[1]):
                local[segment, state, k] += weight * K[i, k]
        for k in range(K.shape[1] if kept < i else 0):
            K[kept, k] = K[i, k]
        kept += 1
    return K[:kept], segment if alone else -1
