"""Small MLP, RNN, LSTM and GRU models in PyTorch, after Ogunmolu et al. (2016).

Each maps inputs to outputs: the MLP sees a window of past inputs, and the others carry a state,
which settles during the unscored samples. The width and the stopping epoch are chosen on
held-out data.
"""

import copy
from functools import partial

import numpy as np
import torch
from torch import nn

from benchmarks.datasets import Array
from benchmarks.measurement import Fitted
from benchmarks.peers.task import Task

_RECURRENT = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}
_WIDTHS = (8, 32)
_WINDOW = 40
_WARM_UP, _SEGMENT, _BATCH = 40, 100, 16
_ROUNDS, _STEPS_PER_ROUND, _PATIENCE = 60, 20, 10


class _Network(nn.Module):
    def __init__(self, kind: str, n_inputs: int, width: int, n_outputs: int) -> None:
        super().__init__()
        self.kind = kind
        self.hidden = (
            nn.Conv1d(n_inputs, width, _WINDOW)
            if kind == "mlp"
            else _RECURRENT[kind](n_inputs, width, batch_first=True)
        )
        self.readout = nn.Linear(width, n_outputs)

    def forward(self, u: torch.Tensor) -> torch.Tensor:
        if self.kind == "mlp":
            return self.readout(self.hidden(nn.functional.pad(u.mT, (_WINDOW - 1, 0))).tanh().mT)
        return self.readout(self.hidden(u)[0])


def fit(task: Task, kind: str) -> Fitted:
    """Train a network of each width with Adam, and keep the best on held-out data."""
    torch.set_num_threads(1)
    torch.manual_seed(task.seed)
    _, network = min((_train(task, kind, width) for width in _WIDTHS), key=lambda run: run[0])
    size = sum(weights.numel() for weights in network.parameters())
    return Fitted(partial(_simulate, network), size, f"{network.readout.in_features} units")


def _train(task: Task, kind: str, width: int) -> tuple[float, _Network]:
    u, y = (torch.tensor(np.vstack(x)).float() for x in zip(*task.estimation, strict=True))
    network = _Network(kind, u.shape[1], width, y.shape[1])
    optimizer = torch.optim.Adam(network.parameters(), lr=5e-3, weight_decay=1e-4)
    history = []
    for _ in range(_ROUNDS):
        for _ in range(_STEPS_PER_ROUND):
            rows = torch.randint(len(y) - _SEGMENT, (_BATCH, 1)) + torch.arange(_SEGMENT)
            optimizer.zero_grad()
            (network(u[rows]) - y[rows])[:, _WARM_UP:].square().mean().backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
        history.append((task.held_out_error(partial(_simulate, network)), copy.deepcopy(network)))
        best = min(history, key=lambda run: run[0])
        if best not in history[-_PATIENCE:]:
            break
    return best


@torch.no_grad()
def _simulate(network: _Network, u: Array, y_init: Array | None) -> Array:
    return network(torch.tensor(u).float()[None])[0].double().numpy()
