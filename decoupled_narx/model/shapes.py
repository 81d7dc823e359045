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
_MARGIN = 1.5  # by which a step has to fit better than a power law
_FLAT, _STEEP = 0.2, 0.6  # of the steepest slope
_NARROW, _WIDE = 0.25, 0.45  # of the range
_STRAIGHT = 1e-9


@dataclass(frozen=True, eq=False)
class _Bend:
    """A line plus `height` times a step that rises along `ramp`, with its `slopes` on the grid."""

    misfit: float
    height: float
    ramp: tuple[float, float]
    slopes: Array
    is_smooth: bool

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
    is_step = _MARGIN * bend.misfit < _power_law_misfit(curved / size)
    if bend.misfit < _ROUGH:
        offset = abs(np.mean(bend.ramp) - (x.mean() - center) / reach)
        if is_step and bend.height * self_gain < 0 and max(bend.width, offset) < _NARROW:
            return "friction"
        is_usual = np.abs(center + reach * _GRID - np.mean(middle)) <= np.ptp(middle) / 2
        if path_slope is not None and (word := _name_path(bend, is_usual, is_step)):
            return word
    if polynomial := _name_polynomial(curved / size, _CLOSE):
        return polynomial
    has_two_corners = max(map(abs, bend.ramp)) < 0.9 and bend.width >= _NARROW / 2
    if bend.is_smooth and bend.width >= _WIDE:  # it has not straightened out by the ends
        return None
    if path_slope is None and is_step and bend.misfit < _CLOSE and has_two_corners:
        return "saturation or dead zone"
    return None


def _name_polynomial(curved: Array, tolerance: float) -> Shape | None:
    """The degree that fits `curved`, which has length 1.

    Any smooth curve is close to some cubic, so a cubic's odd part has to be marked.
    """
    even, odd = (curved @ _LEGENDRE[:, 2:]) ** 2
    if 1 - even < tolerance**2:
        return "quadratic"
    if 1 - even - odd < tolerance**2 and odd > even / 4:
        return "cubic"
    return None


def _name_path(bend: _Bend, is_usual: Mask, is_step: bool) -> Shape | None:
    """A saturation is flat at both ends, or at one and steep where x `is_usual`.

    A dead zone is flat between its ends. A power law is too, so only a bend that `is_step` counts.
    """
    slopes = bend.slopes / bend.slopes[np.abs(bend.slopes).argmax()]
    is_flat = np.abs(slopes) < _FLAT
    if is_flat[0] and is_flat[-1]:
        return "saturation"
    if not is_step:
        return None
    if is_flat[0] or is_flat[-1]:
        return "saturation" if (slopes[is_usual] > _STEEP).all() else None
    if is_flat.any() and slopes.min() > -_FLAT and bend.misfit < _MARGIN * _CLOSE:
        return "dead zone"
    return None


def _power_law_misfit(curved: Array) -> float:
    """What the best ``sign(x − x₀) |x − x₀|ᵖ``, such as drag, leaves of `curved`, of length 1."""
    shifted = _GRID - np.linspace(-0.3, 0.3, 13)[:, None]
    laws = _without_line(np.vstack([shifted * np.abs(shifted) ** (p - 1) for p in (2, 3, 5)]))
    cosines = laws @ curved / np.linalg.norm(laws, axis=1)
    return float(np.sqrt(max(1 - np.max(cosines**2), 0)))


def _fit_bend(values: Array) -> _Bend:
    """The step that fits `values` best, together with a line."""
    ramps, curved_steps, lengths = _steps()
    curved = _without_line(values)
    cosines = curved_steps @ curved / (lengths * np.linalg.norm(curved))
    best = np.abs(cosines).argmax()
    height = curved_steps[best] @ curved / lengths[best] ** 2
    fitted = values - curved + height * curved_steps[best]
    misfit = np.sqrt(max(1 - cosines[best] ** 2, 0))
    return _Bend(
        misfit, height, tuple(ramps[best]), np.gradient(fitted, _GRID), bool(best >= len(ramps) / 2)
    )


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
