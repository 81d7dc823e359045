import numpy as np
import pytest
from scipy.signal import chirp

from decoupled_narx.data.signals import multisine, random_steps, sweep


def test_a_multisine_is_flat_on_its_band_and_empty_elsewhere():
    u = multisine(750, band=(5, 150), dt=1 / 750, rms=50)
    spectrum = np.abs(np.fft.rfft(u))
    assert np.flatnonzero(spectrum > 1e-6).tolist() == list(range(5, 151))
    assert np.allclose(spectrum[5:151], spectrum[5])
    assert np.sqrt(np.mean(u**2)) == pytest.approx(50)


@pytest.mark.parametrize("n", [3, 8, 9])
def test_a_multisine_repeats_and_has_no_mean(n):
    periods = multisine(n, periods=3).reshape(3, n)
    assert np.array_equal(periods[0], periods[2])
    assert periods.mean() == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("signal", [multisine, random_steps])
def test_the_seed_decides(signal):
    assert np.array_equal(signal(64, seed=1), signal(64, seed=1))
    assert not np.allclose(signal(64, seed=1), signal(64, seed=2))


@pytest.mark.parametrize("band", [(18, 52), (40, 0)])
def test_a_sweep_is_a_linear_chirp(band):
    expected = 40 * chirp(np.arange(3000) / 750, band[0], 4, band[1], phi=-90)
    assert np.allclose(sweep(3000, band=band, dt=1 / 750, amplitude=40), expected)


@pytest.mark.parametrize("distribution", ["normal", "uniform"])
def test_random_steps_hold_their_levels(distribution):
    u = random_steps(50_003, hold=5, rms=2, distribution=distribution)
    assert np.array_equal(np.flatnonzero(np.diff(u)), np.arange(4, 50_002, 5))
    assert u.std() == pytest.approx(2, rel=0.03)
    assert (np.abs(u).max() <= 2 * np.sqrt(3)) == (distribution == "uniform")


@pytest.mark.parametrize(
    ("signal", "options", "cause"),
    [
        (multisine, {"band": (5, 150)}, "half the sample rate"),
        (multisine, {"band": (0.3, 0.1)}, "no harmonic"),
        (multisine, {"periods": 10**12}, "limit"),
        (multisine, {"rms": -1}, "rms"),
        (sweep, {"band": (0, 0.1), "dt": 0}, "dt"),
        (sweep, {"band": 0.1}, "two frequencies"),
        (random_steps, {"hold": 0}, "hold"),
        (random_steps, {"distribution": "cauchy"}, "distribution"),
    ],
)
def test_bad_options_are_named(signal, options, cause):
    with pytest.raises(ValueError, match=cause):
        signal(100, **options)
