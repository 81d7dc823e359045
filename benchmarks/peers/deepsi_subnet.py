"""deepSI: SUBNET, a neural state-space model whose state an encoder reads from past samples.

The networks, the optimiser and the horizon are the package's defaults. Training takes minutes, so
batches are a quarter of the default, for more updates. It keeps the weights that run best on
held-out data.
"""

import tempfile
from unittest.mock import patch

import deepSI as dsi
import numpy as np
import torch

from benchmarks.datasets import Array
from benchmarks.measurement import Fitted
from benchmarks.peers.task import Task, narx_simulator

_ITERATIONS, _VALIDATE_EVERY = 3_000, 100
_PAST, _HORIZON, _BATCH = 20, 50, 64
_MAX_VALIDATION = 5_000  # samples; a validation steps through them one by one


def fit(task: Task) -> Fitted:
    """Train with Adam for a fixed number of batches, whatever the length of the records."""
    torch.set_num_threads(1)
    torch.manual_seed(task.seed)
    past = min(_PAST, task.init or _PAST)
    train = [_record(u, y) for u, y in task.estimation]
    # deepSI validates on records of one length.
    length = min(_MAX_VALIDATION, max(len(y) for _, y in task.held_out))
    held_out = [_record(u[:length], y[:length]) for u, y in task.held_out if len(y) >= length]
    n_inputs, n_outputs, norm = dsi.get_nu_ny_and_auto_norm(train)
    model = dsi.SUBNET(n_inputs, n_outputs, norm, nb=past, na=past, feedthrough=True)
    batch = min(_BATCH, len(model.create_arrays(train, T=_HORIZON)[1]))
    with (
        tempfile.TemporaryDirectory() as folder,
        patch("deepSI.fitting.get_checkpoint_dir", return_value=folder),
    ):
        dsi.fit(model, train, held_out, _ITERATIONS, _HORIZON, batch, val_freq=_VALIDATE_EVERY)

    @torch.no_grad()
    def run(u: Array, history: Array) -> Array:
        y = np.pad(history, ((0, len(u) - past), (0, 0)))  # only the encoder's samples are read
        return model.simulate(_record(u, y)).y

    size = sum(weights.numel() for weights in model.parameters())
    setting = f"{model.nx} states, {_ITERATIONS:,} batches"
    return Fitted(narx_simulator(run, past, n_outputs), size, setting)


def _record(u: Array, y: Array) -> dsi.Input_output_data:
    """deepSI's encoder fails on signals that are stored column by column."""
    return dsi.Input_output_data(np.ascontiguousarray(u), np.ascontiguousarray(y))
