"""freq-statespace: a linear state-space model with a static function in feedback (NL-LFR).

It trains on whole periods in steady state, and starts from the best linear approximation. Both of
its workflows are run, and the free run of the training record chooses between them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import freq_statespace as fss
import jax
import numpy as np

from benchmarks.datasets import Array
from benchmarks.measurement import Fitted
from benchmarks.peers.jax_runs import state_simulator
from benchmarks.peers.task import Task

jax.config.update("jax_enable_x64", True)

_UNITS = 16
_DEGREE = 3
_START_ITERATIONS = 30  # the default of 1,000 takes minutes, long after the loss has levelled off


@dataclass(frozen=True)
class _Setting:
    """Where each realisation's steady periods start, and the sizes of the model.

    The static function has `width` arguments and as many values. A line of the input counts as
    excited from the share `excited` of the strongest.
    """

    starts: Sequence[int]
    period: int
    n_periods: int
    order: int
    width: int
    excited: float = 0.5


_SETTINGS = {
    "bouc_wen": _Setting([8_192], 8_192, 4, order=3, width=2),
    # Each multisine follows 100 zeros and 400 samples of transient.
    "silverbox": _Setting(range(320, 53_000, 8_692), 8_192, 1, order=2, width=1),
    # One trajectory is repeated almost four times. Its spectrum is far from flat.
    "emps": _Setting([6_121], 6_240, 3, order=2, width=1, excited=0.05),
}


def fit(task: Task) -> Fitted:
    """Optimise a polynomial that is started by inference and learning, and a tanh network."""
    setting = _SETTINGS[task.name]
    u, y = (_periods(signal, setting) for signal in task.records[0])
    data = fss.create_data_object(u, y, 1.0, setting.excited)
    linear = fss.lin.optimize(fss.lin.subspace_id(data, setting.order), data)
    width = setting.width
    features = fss.static.basis.Polynomial(width, _DEGREE, tanh_clip=False)
    network = fss.static.NeuralNetwork(width, width, 1, _UNITS, jax.nn.tanh, task.seed)
    starts = {
        f"degree {_DEGREE}": fss.nonlin.inference_and_learning(
            linear, data, features, width, max_iter=_START_ITERATIONS, seed=task.seed
        ),
        f"{_UNITS} tanh units": fss.nonlin.connect(linear, network),
    }
    fits = [_fitted(fss.nonlin.optimize(start, data), kind) for kind, start in starts.items()]
    return min(fits, key=lambda one: task.training_error(one.simulate))


def _periods(signal: Array, setting: _Setting) -> Array:
    """The steady periods, with axes for samples, channels, realisations and periods."""
    length = setting.n_periods * setting.period
    cuts = np.array([signal[start : start + length] for start in setting.starts])
    return cuts.reshape(len(cuts), setting.n_periods, setting.period, -1).transpose(2, 3, 0, 1)


def _fitted(model: fss.ModelNonlinearLFR, kind: str) -> Fitted:
    norm, order = model.norm, len(model.A)

    # The public `simulate` compiles its loop anew at every call, which would swamp the timing.
    def outputs(x0: jax.Array, u: jax.Array) -> jax.Array:
        scaled = (u - norm.u_mean) / norm.u_std
        return model._simulate(scaled[..., None], x0[:, None])[0][..., 0] * norm.y_std + norm.y_mean

    setting = f"{order} states, {kind}"
    return Fitted(state_simulator(outputs, order), int(model.num_parameters()), setting)
