import numpy as np
import pytest

from decoupled_narx.simplification.surgeon import Quadratic


@pytest.mark.parametrize("seed", range(3))
def test_removals_match_least_squares_on_the_columns_that_stay(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(40, 6)).cumsum(axis=1), rng.normal(size=40)
    beta, (full,), *_ = np.linalg.lstsq(X, y)
    quadratic = Quadratic(beta, np.linalg.inv(np.linalg.qr(X, mode="r")))
    alone = [np.linalg.lstsq(np.delete(X, k, axis=1), y)[1][0] - full for k in range(6)]
    assert quadratic.costs == pytest.approx(alone)

    after = quadratic.remove([4], holding=[0]).remove([1])
    rest, (error,), *_ = np.linalg.lstsq(X[:, [2, 3, 5]], y - beta[0] * X[:, 0])
    assert after.beta == pytest.approx([beta[0], 0, *rest[:2], 0, rest[2]])
    assert after.cost == pytest.approx(error - full)
