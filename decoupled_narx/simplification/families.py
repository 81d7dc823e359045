"""Proposals from the data alone: lags in place of hidden states, and states in place of lags.

A plant that is small in one form can be large in the other. A Wiener system is one branch on hidden
states, but needs several on its past outputs.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.fitting.objective import FREE_RUN
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.fitting.training import Trained, Training
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.selection.trials import Job

_HIGHEST_ORDER = 8
_SPLINE = Basis("spline", knots=7)
_STEPS, _STARTS = 20, 3


def fit_other_family(
    f: DecoupledFunction, lags: Lags, records: Sequence[Record]
) -> Iterator[Trained]:
    """Fits of about the order of `f`: on lags if it has hidden states, and else on states."""
    order = lags.states + sum(max(own, default=0) for own in lags.outputs)
    if lags.elements or not 0 < order <= _HIGHEST_ORDER:
        return
    if lags.states:
        other = _as_lags(lags, math.ceil(order / lags.n_outputs))
        structures = [
            Structure(other, FREE_RUN, len(f.branches) + extra, _SPLINE) for extra in (0, 2)
        ]
    else:
        other = replace(lags, states=order, outputs=((),) * lags.n_outputs)
        other = replace(other, inputs=tuple(own[:1] for own in lags.inputs))
        structures = [Structure(other, FREE_RUN, min(len(f.branches), 1), _SPLINE)]
    for structure in structures if f.branches else structures[:1]:
        with np.errstate(all="ignore"):
            yield Job(structure, None, "greedy", Training(_STEPS), False, _STARTS, 0).train(records)


def _as_lags(lags: Lags, order: int) -> Lags:
    """Lags that reach as far back as `lags` and hidden states of this `order` do."""
    inputs = [range(min(own), max(own) + order + 1) if own else () for own in lags.inputs]
    outputs = (tuple(range(1, order + 1)),) * lags.n_outputs
    return replace(lags, states=0, outputs=outputs, inputs=tuple(map(tuple, inputs)))
