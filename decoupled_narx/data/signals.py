"""Excitation signals. Frequencies are in cycles per unit of `dt`: hertz if it is in seconds."""

import math
from typing import Any

import numpy as np

from decoupled_narx.base.arrays import Array, magnitude, one_of, real_array, whole_number

Seed = int | np.random.Generator | None

_MAX_SAMPLES = 100_000_000


def multisine(
    n_samples: int,
    *,
    band: tuple[float, float] | None = None,
    dt: float = 1.0,
    rms: float = 1.0,
    periods: int = 1,
    seed: Seed = 0,
) -> Array:
    """A periodic sum of sines of equal amplitude and random phase.

    Parameters
    ----------
    n_samples : int
        The length of one period.
    band : (float, float), optional
        The lowest and highest frequency. Every harmonic of the period between them is excited,
        except zero and half the sample rate. By default that is all of them.
    dt : float
        The sample time.
    rms : float
        The root mean square of the signal.
    periods : int
        How many times the period is repeated.
    seed : int or numpy.random.Generator
        Decides the phases.

    Returns
    -------
    ndarray of shape (periods * n_samples,)

    Examples
    --------
    >>> multisine(1024, band=(5, 150), dt=1 / 750, rms=50, periods=2).shape
    (2048,)
    """
    sample_count(sample_count(n_samples) * whole_number(periods, "periods", 1))
    low, high = (0, 0.5) if band is None else _cycles_per_sample(band, dt)
    lines = np.arange(1, (n_samples + 1) // 2)
    rounding = 1e-6
    lines = lines[(low * n_samples - rounding <= lines) & (lines <= high * n_samples + rounding)]
    if not lines.size:
        raise ValueError(
            f"no harmonic of a period of {n_samples} samples lies in band={band}; "
            "give the band from low to high, widen it, or lengthen the period"
        )
    spectrum = np.zeros(n_samples // 2 + 1, dtype=complex)
    spectrum[lines] = np.exp(2j * np.pi * np.random.default_rng(seed).random(lines.size))
    period = np.fft.irfft(spectrum, n_samples)
    return np.tile(period * magnitude(rms, "rms") / period.std(), periods)


def sweep(
    n_samples: int, *, band: tuple[float, float], dt: float = 1.0, amplitude: float = 1.0
) -> Array:
    """A sine that starts at zero, and whose frequency changes at a constant rate.

    Parameters
    ----------
    n_samples : int
        The length.
    band : (float, float)
        The frequency at time zero and at time ``n_samples * dt``. It may rise or fall.
    dt : float
        The sample time.
    amplitude : float
        The peak value.

    Returns
    -------
    ndarray of shape (n_samples,)
    """
    first, last = _cycles_per_sample(band, dt)
    t = np.arange(sample_count(n_samples))
    cycles = t * (first + (last - first) * t / (2 * n_samples))
    return magnitude(amplitude, "amplitude") * np.sin(2 * np.pi * cycles)


def random_steps(
    n_samples: int,
    *,
    hold: int = 1,
    rms: float = 1.0,
    distribution: str = "normal",
    seed: Seed = 0,
) -> Array:
    """Independent random levels around zero, each held for a few samples.

    Parameters
    ----------
    n_samples : int
        The length.
    hold : int
        How many samples each level lasts.
    rms : float
        The standard deviation of the distribution.
    distribution : {"normal", "uniform"}
        What the levels are drawn from. Uniform levels lie within ``±√3 rms``.
    seed : int or numpy.random.Generator
        Decides the levels.

    Returns
    -------
    ndarray of shape (n_samples,)
    """
    one_of(distribution, "distribution", ("normal", "uniform"))
    step = np.arange(sample_count(n_samples)) // whole_number(hold, "hold", 1)
    rng, count = np.random.default_rng(seed), step[-1] + 1
    if distribution == "normal":
        levels = rng.standard_normal(count)
    else:
        levels = rng.uniform(-math.sqrt(3), math.sqrt(3), count)
    return magnitude(rms, "rms") * levels[step]


def sample_count(n_samples: Any) -> int:
    """Check the length of a signal that is about to be made."""
    return whole_number(n_samples, "n_samples", 1, _MAX_SAMPLES)


def _cycles_per_sample(band: tuple[float, float], dt: float) -> Array:
    edges = real_array(band, "band") * magnitude(dt, "dt", zero=False)
    if edges.shape != (2,) or edges.min() < 0 or edges.max() > 0.5 + 1e-12:
        raise ValueError(
            f"band must be two frequencies from 0 to half the sample rate, {0.5 / dt:g}, not {band}"
        )
    return edges
