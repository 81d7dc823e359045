"""Free runs of a state-space model that is written in JAX."""

from collections.abc import Callable

import jax
import numpy as np
from scipy.optimize import least_squares

from benchmarks.datasets import Array, Simulate


def state_simulator(outputs: Callable[[jax.Array, jax.Array], jax.Array], order: int) -> Simulate:
    """Run ``outputs(x0, u)``, compiled once per length, from the x0 that best explains `y_init`."""
    run = jax.jit(outputs)
    slopes = jax.jit(jax.jacfwd(lambda x0, u: run(x0, u).ravel()))
    prior = 1e-3 * np.eye(order)

    def simulate(u: Array, y_init: Array | None) -> Array:
        x0 = np.zeros(order)
        if y_init is not None:
            first = u[: len(y_init)]
            x0 = least_squares(
                lambda x: np.append(np.asarray(run(x, first)) - y_init, prior @ x),
                x0,
                jac=lambda x: np.vstack([slopes(x, first), prior]),
                max_nfev=50,
            ).x
        return np.asarray(run(x0, u))

    return simulate
