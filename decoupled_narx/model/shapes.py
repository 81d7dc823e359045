"""A word for the shape of a branch, from how well a few templates fit it.

Each template is fitted together with a line, and its misfit is measured against what the best line
alone leaves. So it does not matter how a line is shared between the branch and the linear part.
"""

from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from decoupled_narx.base.arrays import Array, Mask
from decoupled_narx.functions.branch import Branch
from decoupled_narx.model.account import Shape

_GRID = np.linspace(-1, 1, 81)
_LEGENDRE = np.linalg.qr(np.vander(_GRID, 4, increasing=True))[0]  # orthonormal on the grid
_EXACT, _CLOSE, _ROUGH = 0.02, 0.1, 0.25  # misfits
_FLAT = 0.2  # of the steepest slope
_NARROW = 0.25  # of the range
_STRAIGHT = 1e-9


@dataclass(frozen=True, eq=False)
class _Bend:
    """A line plus `height` times a step that rises along `ramp`, with its `slopes` on the grid."""

    misfit: float
    height: float
    ramp: tuple[float, float]
    slopes: Array

    @property
    def width(self) -> float:
        """The ramp's share of the range."""
        return (self.ramp[1] - self.ramp[0]) / 2


def name_shape(
    g: Branch, x: Array, path_slope: float | None = None, self_gain: float = 0.0
) -> Shape | None:
    """The shape of `g` over the bulk of the values `x`, or None if no word fits.

    A saturation and a dead zone differ by a line. They are told apart only if `path_slope` is
    given: the slope of the line which, added to g, makes the whole path through the branch.

    `self_gain` is given where x is a velocity, as the first response of x to g. A steep step near
    the mean velocity that opposes the motion is friction.
    """
    lower, *middle, upper = np.quantile(x, [0.005, 0.35, 0.65, 0.995])
    center, reach = (upper + lower) / 2, (upper - lower) / 2
    values = g(center + reach * _GRID)
    curved = _without_line(values)
    size = np.linalg.norm(curved)
    if size <= _STRAIGHT * np.linalg.norm(values):
        return None
    if polynomial := _name_polynomial(curved / size, _EXACT):
        return polynomial
    bend = _fit_bend(values + (path_slope or 0.0) * reach * _GRID)
    if bend.misfit < _ROUGH:
        offset = abs(np.mean(bend.ramp) - (x.mean() - center) / reach)
        if bend.height * self_gain < 0 and bend.width < _NARROW and offset < _NARROW:
            return "friction"
        if path_slope is not None:
            is_usual = np.abs(center + reach * _GRID - np.mean(middle)) <= np.ptp(middle) / 2
            if word := _name_path(bend, is_usual):
                return word
    if polynomial := _name_polynomial(curved / size, _CLOSE):
        return polynomial
    has_two_corners = max(map(abs, bend.ramp)) < 0.9 and bend.width >= _NARROW / 2
    if path_slope is None and bend.misfit < _CLOSE and has_two_corners:
        return "saturation or dead zone"
    return None


def _name_polynomial(curved: Array, tolerance: float) -> Shape | None:
    """The degree that fits `curved`, which has length 1.

    Any smooth curve is close to some cubic, so a rough one has to turn within the range.
    """
    even, odd = (curved @ _LEGENDRE[:, 2:]) ** 2
    if 1 - even < tolerance**2:
        return "quadratic"
    if 1 - even - odd < tolerance**2 and (odd > even / 4 or 1 - even - odd < _STRAIGHT):
        return "cubic"
    return None


def _name_path(bend: _Bend, is_usual: Mask) -> Shape | None:
    """Saturation is flat at its ends, or at one that x seldom reaches. A dead zone is between."""
    is_flat = np.abs(bend.slopes) < _FLAT * np.abs(bend.slopes).max()
    if is_flat[0] and is_flat[-1]:
        return "saturation"
    if is_flat[0] or is_flat[-1]:
        return None if is_flat[is_usual].any() else "saturation"
    turns_back = bend.slopes.min() * bend.slopes.max() < -_FLAT * np.abs(bend.slopes).max() ** 2
    if is_flat.any() and not turns_back and bend.misfit < 1.5 * _CLOSE:
        return "dead zone"
    return None


def _fit_bend(values: Array) -> _Bend:
    """The step that fits `values` best, together with a line."""
    ramps, curved_steps, lengths = _steps()
    curved = _without_line(values)
    cosines = curved_steps @ curved / (lengths * np.linalg.norm(curved))
    best = np.abs(cosines).argmax()
    height = curved_steps[best] @ curved / lengths[best] ** 2
    fitted = values - curved + height * curved_steps[best]
    misfit = np.sqrt(max(1 - cosines[best] ** 2, 0))
    return _Bend(misfit, height, tuple(ramps[best]), np.gradient(fitted, _GRID))


@cache
def _steps() -> tuple[Array, Array, Array]:
    """Where each step's ramp starts and ends, the step less its line, and the length of that.

    The first half have corners, and the second half are tanh curves of the same steepness.
    """
    ramps = np.array([pair for pair in combinations(_GRID[::2], 2) if pair != (-1, 1)])
    along = (2 * _GRID - ramps.sum(axis=1, keepdims=True)) / np.diff(ramps)
    steps = _without_line(np.vstack([np.clip(along, -1, 1), np.tanh(along)]))
    return np.vstack([ramps, ramps]), steps, np.linalg.norm(steps, axis=1)


def _without_line(values: Array) -> Array:
    return values - values @ _LEGENDRE[:, :2] @ _LEGENDRE[:, :2].T
