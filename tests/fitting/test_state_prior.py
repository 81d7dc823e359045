"""The penalty that holds the first states of a free run near the measured outputs."""

import numpy as np
import pytest

import decoupled_narx as dn
from decoupled_narx.fitting.objective import FREE_RUN
from decoupled_narx.fitting.parameterization import parameterize
from decoupled_narx.fitting.state_prior import StatePrior
from decoupled_narx.simulation.squared_error import SquaredError

T = np.arange(5000)


def prior(y):
    segments = FREE_RUN.segments([dn.Record(np.cos(T / 300), y)], dn.Lags.of(2, 0))
    parameters, _ = parameterize(dn.DecoupledFunction.affine([[0.5, 0, 1]]), segments)
    return StatePrior.of(SquaredError(segments, parameters, free_states=True))


@pytest.mark.parametrize("noise", [1e-2, 1e-5])
def test_a_state_one_noise_level_off_costs_one_sample_of_error(noise):
    y = np.sin(T / 300) + np.random.default_rng(0).normal(0, noise, len(T))
    off = np.array([noise / y.std(), 0])
    assert prior(y).cost(off, size=len(T)) == pytest.approx(1, rel=0.1)


def test_a_state_that_was_not_measured_is_free():
    weights = prior(np.where(T == 1, np.nan, np.sin(T / 300))).weights
    assert weights[0] == 0 < weights[1]
