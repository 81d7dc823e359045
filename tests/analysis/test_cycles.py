"""The table of cycles gives the known figures of ellipses and of elastic-plastic loops."""

import numpy as np
import polars as pl
import pytest

from decoupled_narx.analysis import cycles

K, C = 3.0, 0.6  # a spring, and a dashpot's force per unit of amplitude


def ellipses(count=5, period=200, amplitude=2.0, phase=0.0):
    angle = phase + 2 * np.pi * np.arange(count * period) / period
    return amplitude * np.sin(angle), amplitude * (K * np.sin(angle) + C * np.cos(angle))


def through(*turns, step=0.01):
    """Straight moves from 0 through the `turns`."""
    pairs = zip((0, *turns), turns, strict=False)
    moves = [np.linspace(a, b, round(abs(b - a) / step) + 1)[1:] for a, b in pairs]
    return np.concatenate([[0], *moves])


def plastic(u, strength=5.0, stiffness=10.0):
    force = [0.0]
    for move in np.diff(u):
        force.append(np.clip(force[-1] + stiffness * move, -strength, strength))
    return np.array(force)


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("phase", np.pi * np.arange(4) / 2)
def test_ellipses_of_a_viscous_damper(count, phase):
    u, y = ellipses(count, phase=phase)
    table = cycles(u + 1e6, y - 1e7)
    assert len(table) == count
    np.testing.assert_allclose(table.amplitude, 2)
    np.testing.assert_allclose(table.energy, np.pi * C * 4, rtol=1e-3)
    np.testing.assert_allclose(table.stiffness, K)
    np.testing.assert_allclose(table.damping, C / (2 * K), rtol=1e-3)
    np.testing.assert_allclose(table.start, 200 * np.arange(count), atol=1)
    np.testing.assert_allclose(table.stop, 200 * np.arange(1, count + 1), atol=1)


def test_a_response_that_lags_runs_the_other_way():
    u, y = ellipses()
    np.testing.assert_allclose(cycles(y, u).energy, -np.pi * C * 4, rtol=1e-3)


@pytest.mark.parametrize("side", [1, -1])
def test_growing_elastic_plastic_loops_and_their_backbone(side):
    levels = np.array([0.2, 0.4, 1, 1, 2, 2, 4, 4])
    u = side * through(*np.outer(levels, [1, -1]).ravel(), 0)
    table = cycles(u, plastic(u))
    np.testing.assert_allclose(table.amplitude, levels)
    np.testing.assert_allclose(table.stiffness, np.minimum(10, 5 / levels))
    areas = 4 * 5 * np.maximum(levels - 0.5, 0)
    areas[2] += 5 * 0.5 / 2 - 2.5  # the first to yield starts unloaded, and ends loaded
    np.testing.assert_allclose(table.energy, areas, atol=1e-9)
    tips = np.array([-4, -2, -1, -0.4, -0.2, 0.2, 0.4, 1, 2, 4])
    np.testing.assert_allclose(table.backbone, [tips, np.clip(10 * tips, -5, 5)])


@pytest.mark.parametrize("low", [0, 3])
def test_one_sided_cycles(low):
    u = through(*[low + 4, low] * 4)
    table = cycles(u, plastic(u))
    np.testing.assert_allclose([table.amplitude, table.center], [[2] * 4, [low + 2] * 4])
    np.testing.assert_allclose(table.energy[1:], 4 * 5 * 1.5)


def test_noise_holds_and_gaps_make_no_cycles_of_their_own():
    rng = np.random.default_rng(0)
    u = through(*[2, -2] * 4, 0)
    held = np.where(np.arange(len(u)) % 500 == 0, 1000, 1)
    u, y = np.repeat(u, held), np.repeat(plastic(u), held)
    u = u + 0.02 * rng.normal(size=len(u))
    u[rng.random(len(u)) < 0.05] = y[rng.random(len(u)) < 0.05] = np.nan
    table = cycles(u, y)
    assert len(table) == 4
    np.testing.assert_allclose(table.amplitude, 2, rtol=0.03)
    np.testing.assert_allclose(table.energy[1:], 30, rtol=0.03)


def test_cycles_that_are_cut_short_or_hidden_by_a_gap_are_left_out():
    u, y = ellipses()
    assert len(cycles(u[:880], y[:880])) == 4
    y[420:480] = np.nan
    assert cycles(u, y).start.tolist() == pytest.approx([0, 200, 600, 800], abs=1)


def test_the_threshold_decides_what_is_a_turn():
    u = through(10, -10, 0.1, -0.1, 10, -10, 0)
    assert (len(cycles(u, u)), len(cycles(u, u, threshold=0.1))) == (2, 3)
    assert np.isnan(cycles(u, 0 * u).damping).all()


def test_the_table_prints_and_becomes_a_frame():
    table = cycles(*ellipses(100, period=20))
    lines = str(table).splitlines()
    assert len(lines) == 42 and lines[-1].split()[0] == "99"
    frame = pl.DataFrame(table.to_dict())
    assert lines[0].split()[1:] == frame.columns and len(frame) == 100


@pytest.mark.parametrize(
    ("u", "y", "message"),
    [
        ([0, 1, 0], [0, 1], "differ in length"),
        (np.zeros((5, 2)), np.zeros(5), "u has 2 channels"),
        ([0, np.inf], [0, 1], "infinite"),
        ([], [], "no whole cycle"),
        ([1] * 9, range(9), "no whole cycle"),
        (range(9), range(9), "no whole cycle"),
        ([0, 1, 0], [np.nan] * 3, "no whole cycle"),
        ([0, 5, 4], [0, 1, 0], "no whole cycle"),
    ],
)
def test_errors_say_what_is_wrong(u, y, message):
    with pytest.raises(ValueError, match=message):
        cycles(u, y)
