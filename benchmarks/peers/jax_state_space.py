"""jax-sysid: a linear state-space model with a tanh network added to its two equations.

The linear model is fitted first and its states are whitened. Its order is the best on held-out
data, except on the sets whose physical order is known.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax_sysid.models import LinearModel, Model

from benchmarks.datasets import Array, Signals, Simulate
from benchmarks.measurement import Fitted
from benchmarks.peers.jax_runs import state_simulator
from benchmarks.peers.task import Task

jax.config.update("jax_enable_x64", True)

_ORDERS = (2, 3, 4, 6, 8)
_FIXED_ORDER = {"bouc_wen": 3, "silverbox": 2, "wiener_hammerstein": 6}
_UNITS = 16
_PLENTIFUL = ("bouc_wen", "silverbox", "wiener_hammerstein", "emps")  # long and nearly noise-free
_MAX_SAMPLES = 25_000  # an epoch takes time in proportion to the samples
_PENALTIES = (1e-2, 1e-3, 1e-4)


def fit(task: Task) -> Fitted:
    """1,000 Adam epochs, then 8,000 of L-BFGS; scarce data get 1,000, and a tuned penalty."""
    records = [_shortened(u, y, task.period) for u, y in task.records]
    order = _FIXED_ORDER.get(task.name) or min(
        _ORDERS, key=lambda n: task.held_out_error(_simulator(_linear(task.estimation, n, task)))
    )
    if task.name in _PLENTIFUL:
        penalty, epochs = 1e-10, 8_000
    else:
        start, epochs = _linear(task.estimation, order, task), 1_000
        penalty = min(
            _PENALTIES,
            key=lambda rho: task.held_out_error(
                _simulator(_nonlinear(task.estimation, start, rho, epochs, task))
            ),
        )
    model = _nonlinear(records, _linear(records, order, task), penalty, epochs, task)
    setting = f"{order} states, {_UNITS} tanh units, penalty {penalty:g}"
    return Fitted(_simulator(model), sum(weights.size for weights in model.params), setting)


def _shortened(u: Array, y: Array, period: int | None) -> Signals:
    """The mean of the periods after the first, or else the start of a long record."""
    if period is None:
        return u[:_MAX_SAMPLES], y[:_MAX_SAMPLES]
    return u[-period:], y[period:].reshape(-1, period, y.shape[1]).mean(axis=0)


def _train(model: Model, records: list[Signals], penalty: float, adam: int, lbfgs: int) -> None:
    model.loss(rho_x0=penalty, rho_th=penalty)
    model.optimization(adam_epochs=adam, lbfgs_epochs=lbfgs, iprint=-1)
    model.fit([y for _, y in records], [u for u, _ in records])


def _linear(records: list[Signals], order: int, task: Task) -> Model:
    u, y = records[0]
    model = LinearModel(order, y.shape[1], u.shape[1], feedthrough=True, seed=task.seed)
    _train(model, records, 1e-6, adam=200, lbfgs=500)
    return model


def _hidden(x: jax.Array, u: jax.Array, params: list[jax.Array]) -> jax.Array:
    from_x, from_u, bias = params[4:7]
    return jnp.tanh(from_x @ x + from_u @ u + bias)


def _next_state(x: jax.Array, u: jax.Array, params: list[jax.Array]) -> jax.Array:
    return params[0] @ x + params[1] @ u + params[7] @ _hidden(x, u, params)


def _output(x: jax.Array, u: jax.Array, params: list[jax.Array]) -> jax.Array:
    return params[2] @ x + params[3] @ u + params[8] @ _hidden(x, u, params)


def _nonlinear(
    records: list[Signals], linear: Model, penalty: float, epochs: int, task: Task
) -> Model:
    nx, ny, nu = linear.nx, linear.ny, linear.nu
    states = np.asarray(linear.predict(np.zeros(nx), records[0][0])[1])
    covariance = np.cov(states.T)
    T = np.linalg.cholesky(covariance + 1e-6 * np.trace(covariance) * np.eye(nx))
    A, B, C, D = map(np.asarray, linear.params)
    rng = np.random.default_rng(task.seed)
    hidden = [rng.normal(0, 0.5, shape) for shape in ((_UNITS, nx), (_UNITS, nu), _UNITS)]
    whitened = [np.linalg.solve(T, A @ T), np.linalg.solve(T, B), C @ T, D]
    model = Model(nx, ny, nu, state_fcn=_next_state, output_fcn=_output)
    model.init(params=[*whitened, *hidden, np.zeros((nx, _UNITS)), np.zeros((ny, _UNITS))])
    _train(model, records, penalty, adam=1_000, lbfgs=epochs)
    return model


def _simulator(model: Model) -> Simulate:
    return state_simulator(lambda x0, u: model.predict(x0, u)[0], model.nx)
