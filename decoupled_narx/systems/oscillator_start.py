"""First guesses of a Bouc-Wen oscillator, from its balance of forces.

``u = m y'' + c y' + k y + α ζ + constant`` is linear in its weights once ζ = z / α is known, and
the measured displacement gives ζ for any shape of the loop. Both sides pass one low-pass filter,
which keeps the noise out of the derivatives. Time counts in samples, and signals have unit spread.
"""

from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.optimize.bounded import minimize_within
from decoupled_narx.systems.integration import follow_displacement

LOG_NU = np.log([0.5, 12.0])  # its bounds

_WIDTHS = np.geomspace(0.05, 8, 8)  # of ζ, in spreads of the displacement
_SHAPES = (0.5, 1.0), (-1.0, 1.0), (0.0, 2.5)  # δ / γ and ν
_LOWER, _UPPER = np.array([np.log(0.01), -20, LOG_NU[0]]), np.array([np.log(100), 20, LOG_NU[1]])
_BLURS = np.array([1.0, 2.5, 6.0, 15.0, 40.0])
_STEPS = 3  # a sample, along the displacement
_TAILS = 7  # the filter's half-length, in its spreads


@dataclass(frozen=True)
class Guess:
    """The `linear` (m, c, k), the `loop` (α, β γ, β δ, ν), and the `state` (y, v, z) at the start.

    `preload` is the constant force, `speed` the greatest |y'|, and `reach` the greatest |z|.
    """

    linear: Array
    loop: Array
    state: Array
    preload: float
    speed: float
    reach: float


def guess_oscillators(u: Array, y: Array, held: bool) -> list[Guess]:
    """Guesses for the force `u` and the displacement `y`, from several shapes and filters."""
    if held:  # the mean of the forces before and after each sample
        u = (u + np.append(u[0], u[:-1])) / 2
    blurs = _BLURS[len(y) >= 8 * _TAILS * _BLURS]
    return [guess for blur in blurs for guess in _guess_through(u, y, blur)]


def _guess_through(u: Array, y: Array, blur: float) -> list[Guess]:
    """A guess from each shape, through a Gaussian filter whose spread is `blur` samples."""
    from scipy.ndimage import gaussian_filter1d

    edge = int(_TAILS * blur)

    def keep_band(signal: Array, derivative: int = 0) -> Array:
        return gaussian_filter1d(signal, blur, order=derivative, radius=edge)[edge:-edge]

    smooth = gaussian_filter1d(y, blur / 2, mode="nearest")
    motion = np.array([keep_band(y, 2), keep_band(y, 1), keep_band(y), np.ones(len(y) - 2 * edge)])
    target, inverse = keep_band(u), np.linalg.pinv(motion)
    unexplained = target - target @ inverse @ motion

    def follow(shape: Array) -> Array:
        gamma, delta, nu = _to_loop(shape)
        return follow_displacement(smooth, (1.0, 1.0, gamma, delta, nu), _STEPS)

    def explain(shape: Array) -> tuple[float, Array]:
        """α, and the forces that are left."""
        zeta = keep_band(follow(shape))
        zeta -= zeta @ inverse @ motion
        alpha = zeta @ unexplained / (zeta @ zeta + 1e-300)
        return alpha, unexplained - alpha * zeta

    guesses, velocity = [], np.gradient(smooth)
    for ratio, nu in _SHAPES:
        shapes = [np.array([np.log(width), ratio, np.log(nu)]) for width in _WIDTHS]
        with np.errstate(all="ignore"):
            costs = np.nan_to_num([np.sum(explain(own)[1] ** 2) for own in shapes], nan=np.inf)
        start = shapes[np.argmin(costs)]
        shape = minimize_within(
            lambda own: explain(own)[1], start, _LOWER, _UPPER, tolerance=1e-2, max_iterations=12
        ).value
        alpha, (gamma, delta, nu) = explain(shape)[0], _to_loop(shape)
        z = alpha * follow(shape)
        weights = (target - keep_band(z)) @ inverse
        factor = max(abs(alpha), 1e-12) ** (1 - nu)
        loop = np.array([alpha, factor * gamma, factor * delta, nu])
        state = np.array([smooth[0], velocity[0], 0.0])
        sizes = np.abs(velocity).max(), np.abs(z).max()
        guesses.append(Guess(weights[:3], loop, state, weights[3], *sizes))
    return guesses


def _to_loop(shape: Array) -> tuple[float, float, float]:
    """β γ, β δ and ν of ζ, from log (β γ)^(−1/ν), δ / γ and log ν."""
    nu = float(np.exp(shape[2]))
    gamma = float(np.exp(-nu * shape[0]))
    return gamma, float(shape[1] * gamma), nu
