"""Which of some signals, at which delay, another signal is."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.model.account import Signal
from decoupled_narx.optimize.equations import solve_gram

SAME = 0.1  # two signals are the same if one leaves less than this of the other's spread
_PROGRESS = 0.9  # what a further part of a mix has to leave, at most
_FRACTIONS = np.linspace(0, 1, 9)


class Candidate(NamedTuple):
    """The `values` of a signal, which may be delayed by `least` to `most` samples.

    One that `is_smooth` may also be delayed by a fraction of a sample.
    """

    values: Array
    least: int
    most: int
    is_smooth: bool = False

    def align(self, target: Array, first: int) -> Array:
        """The centred values at the delay that best matches `target`, which starts at `first`."""
        span = self.values[first - self.most : first - self.least + len(target)]
        span = span - span.mean()
        start = int(np.abs(np.correlate(span, target)).argmax())
        aligned = span[start : start + len(target)]
        if self.is_smooth:
            starts = [own for own in (start - 1, start + 1) if 0 <= own <= self.most - self.least]
            steps = [span[own : own + len(target)] - aligned for own in starts]
            blends = [aligned + _best_fraction(target, aligned, step) * step for step in steps]
            options = [aligned, *blends]
            aligned = options[np.argmin([unexplained(target, own) for own in options])]
        return aligned - aligned.mean()


def unexplained(target: Array, signal: Array) -> float:
    """``√(1 − ρ²)``: the share of the centred `target` that a multiple of `signal` leaves."""
    signal = signal - signal.mean()
    energy = (signal @ signal) * (target @ target)
    explained = float((signal @ target) ** 2 / energy) if energy else 0.0
    return math.sqrt(max(1 - explained, 0.0))


def regress(target: Array, signals: list[Array]) -> tuple[Array, Array]:
    """The least-squares weights of `signals` in `target`, and what they leave of it."""
    rows = np.array(signals)
    weights = solve_gram(rows @ rows.T, rows @ target)
    return weights, target - weights @ rows


def find_parts(
    target: Array, first: int, candidates: Mapping[Signal, Candidate]
) -> tuple[Signal, ...]:
    """The few `candidates` of which `target` is a weighted sum; none if there are no such.

    `target` starts at their row `first`. The part that explains most of what is left comes next,
    and then the delays of the earlier ones are chosen again.
    """
    target = target - target.mean()
    left, size = target, np.linalg.norm(target)
    parts: dict[Signal, Array] = {}
    while len(parts) < len(candidates):
        aligned = {
            key: own.align(left, first) for key, own in candidates.items() if key not in parts
        }
        misses = {key: unexplained(left, values) for key, values in aligned.items()}
        best = min(misses, key=misses.__getitem__)
        before, earlier = np.linalg.norm(left), list(parts)
        parts[best] = aligned[best]
        weights, left = regress(target, list(parts.values()))
        for k, key in enumerate(earlier):
            parts[key] = candidates[key].align(left + weights[k] * parts[key], first)
            weights, left = regress(target, list(parts.values()))
        if np.linalg.norm(left) < SAME * size:
            return tuple(sorted(parts))
        if np.linalg.norm(left) > _PROGRESS * before:
            break
    return ()


def _best_fraction(target: Array, start: Array, step: Array) -> float:
    """The f from 0 to 1 at which ``start + f·step`` is most like `target`."""
    f = _FRACTIONS
    energy = start @ start + 2 * f * (start @ step) + f**2 * (step @ step)
    explained = (start @ target + f * (step @ target)) ** 2 / np.where(energy > 0, energy, np.inf)
    return float(f[explained.argmax()])
