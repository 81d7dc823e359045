import numpy as np
import pytest

from decoupled_narx.optimize.bounded import minimize_within
from decoupled_narx.optimize.differences import BlockSlopes


@pytest.mark.parametrize("central", [True, False])
def test_block_slopes_act_as_the_whole_matrix(central):
    rng, owners = np.random.default_rng(0), np.repeat([0, 3, 1, 2], 6)
    whole, rows = rng.normal(size=(8, 24)), rng.normal(size=(4, 24))
    whole[2:] *= owners == np.repeat(np.arange(3), 2)[:, None]
    slopes = BlockSlopes.of(lambda x: x @ whole, np.ones(8), 2, owners, 3, central=central)
    assert np.allclose(slopes.gram(), whole @ whole.T, atol=1e-6)
    assert np.allclose(slopes.times(rows), whole @ rows.T, atol=1e-6)
    weights = np.linalg.lstsq(whole[2:].T, rows.T)[0]
    left, found = slopes.eliminate(rows)
    assert np.allclose(found.reshape(6, 4), weights, atol=1e-6)
    assert np.allclose(left, rows - weights.T @ whole[2:], atol=1e-6)


def test_a_minimum_may_lie_on_a_bound():
    def find_errors(x):
        return np.array([x[0] - 3, x[1] - x[0] / 2])

    best = minimize_within(find_errors, np.zeros(2), -np.ones(2), np.ones(2))
    assert np.allclose(best.value, [1, 0.5], atol=1e-4)
