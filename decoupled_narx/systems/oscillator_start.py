"""First guesses of a Bouc-Wen oscillator, from its balance of forces.

``u = m y'' + c y' + k y + α ζ + constant`` is linear in its weights once ζ = z / α is known, and
the measured displacement gives ζ for any shape of the loop. Both sides pass one low-pass filter,
which keeps the noise out of the derivatives. Time counts in samples, and signals have unit spread.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.optimize.bounded import minimize_within
from decoupled_narx.systems.integration import follow_displacement

LOG_NU = np.log([0.5, 12.0])  # its bounds

_WIDTHS = np.geomspace(0.05, 8, 8)  # of ζ, in spreads of the displacement
_SHAPES = (0.5, 1.0), (-1.0, 1.0), (0.0, 2.5)  # δ / γ and ν
_LOWER, _UPPER = np.array([np.log(0.01), -20, LOG_NU[0]]), np.array([np.log(100), 20, LOG_NU[1]])
_BLURS = np.array([0.02, 0.05, 0.12])  # the filters' spreads, in periods
_MILD = 0.3  # β γ and −β δ of a neutral guess
_CREST = 2  # a usual peak of the displacement
_STEPS = 3  # a sample, along the displacement
_TAILS = 7  # the filter's half-length, in its spreads


@dataclass(frozen=True)
class Guess:
    """The `linear` (m, c, k) and the `loop` (α, β γ, β δ, ν).

    `preload` is the constant force, `speed` the greatest |y'|, and `reach` the greatest |z|.
    """

    linear: Array
    loop: Array
    preload: float
    speed: float
    reach: float


def guess_oscillators(
    stretches: Sequence[tuple[Array, Array]], held: bool, period: float
) -> list[Guess]:
    """Guesses from `stretches` of force and displacement, whose cycles take about a `period`."""
    forces, displacements = zip(*stretches, strict=True)
    if held:  # the mean of the forces before and after each sample
        forces = tuple((u + np.append(u[0], u[:-1])) / 2 for u in forces)
    widest = max(map(len, forces)) / (8 * _TAILS)
    blurs = np.unique(np.clip(period * _BLURS, 1, widest))
    return [guess for blur in blurs for guess in _guess_through(forces, displacements, blur)]


def make_neutral(guess: Guess) -> Guess:
    """`guess` with half of its stiffness in a mild loop.

    It is for records of few frequencies, on which the balance of forces cannot tell k from α.
    """
    (m, c, k), alpha = guess.linear, guess.loop[0]
    half = max(k, 1e-3 * abs(alpha)) / 2
    loop = np.array([half, _MILD, -_MILD, 1.0])
    return replace(guess, linear=np.array([m, c / 2, half]), loop=loop, reach=_CREST * half)


def _guess_through(us: Sequence[Array], ys: Sequence[Array], blur: float) -> list[Guess]:
    """A guess from each shape, through a Gaussian filter whose spread is `blur` samples."""
    from scipy.ndimage import gaussian_filter1d

    edge = int(_TAILS * blur)

    def keep_band(signals: Sequence[Array], derivative: int = 0) -> Array:
        filtered = [gaussian_filter1d(own, blur, order=derivative, radius=edge) for own in signals]
        return np.concatenate([own[edge:-edge] for own in filtered])

    smooth, target = [gaussian_filter1d(y, blur / 2, mode="nearest") for y in ys], keep_band(us)
    motion = np.array([keep_band(ys, 2), keep_band(ys, 1), keep_band(ys), np.ones(len(target))])
    inverse = np.linalg.pinv(motion)
    unexplained = target - target @ inverse @ motion

    def follow(shape: Array) -> list[Array]:
        gamma, delta, nu = _to_loop(shape)
        return [follow_displacement(y, (1.0, 1.0, gamma, delta, nu), _STEPS) for y in smooth]

    def explain(shape: Array) -> tuple[float, Array]:
        """α, and the forces that are left."""
        zeta = keep_band(follow(shape))
        zeta -= zeta @ inverse @ motion
        alpha = zeta @ unexplained / (zeta @ zeta + 1e-300)
        return alpha, unexplained - alpha * zeta

    guesses, speed = [], max(np.abs(np.diff(y)).max() for y in smooth)
    for ratio, nu in _SHAPES:
        shapes = [np.array([np.log(width), ratio, np.log(nu)]) for width in _WIDTHS]
        with np.errstate(all="ignore"):
            costs = np.nan_to_num([np.sum(explain(own)[1] ** 2) for own in shapes], nan=np.inf)
        start = shapes[np.argmin(costs)]
        shape = minimize_within(
            lambda own: explain(own)[1], start, _LOWER, _UPPER, tolerance=1e-2, max_iterations=12
        ).value
        alpha, (gamma, delta, nu) = explain(shape)[0], _to_loop(shape)
        z = [alpha * zeta for zeta in follow(shape)]
        weights = (target - keep_band(z)) @ inverse
        factor = max(abs(alpha), 1e-12) ** (1 - nu)
        loop = np.array([alpha, factor * gamma, factor * delta, nu])
        reach = max(np.abs(own).max() for own in z)
        guesses.append(Guess(weights[:3], loop, weights[3], speed, reach))
    return guesses


def _to_loop(shape: Array) -> tuple[float, float, float]:
    """β γ, β δ and ν of ζ, from log (β γ)^(−1/ν), δ / γ and log ν."""
    nu = float(np.exp(shape[2]))
    gamma = float(np.exp(-nu * shape[0]))
    return gamma, float(shape[1] * gamma), nu
