"""Exchanging the terms of a sparse polynomial while its free-run error falls.

Sensor noise and left-out terms bias the one-step error. Among terms that are nearly collinear,
such as y(t-1)³ and y(t-1)² y(t-2), it can then prefer one whose free run is far worse. So the
one-step error only proposes exchanges, and the free run decides.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from decoupled_narx.data.statistics import correlation_length, output_scale
from decoupled_narx.fitting.coupled_parameters import CoupledParameters
from decoupled_narx.fitting.training import Trained, Training, step_work, train
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.simulation.evaluator import pack
from decoupled_narx.simulation.recursion import run
from decoupled_narx.simulation.segments import Segments
from decoupled_narx.simulation.squared_error import SquaredError
from decoupled_narx.starts.polynomial import Supports, TermRegression
from decoupled_narx.starts.terms import rank_exchanges, squared_error, term_penalty

_WHITE = 1.2  # errors with a shorter correlation length are white
_PROPOSALS = 10  # for each output, in each round
_CLOSE = 2.0  # a proposal has less than this many times the squared one-step error
_STEPS = 3  # of training on the free run, which take out most of the bias of least squares
_STALLED = 0.7  # a free run with this relative error does not follow the data
_WORK = 3.0  # about the most seconds for all the training, estimated without a clock
_POINTS = 2000  # at which the coefficients are made orthonormal


def exchange_terms(
    regression: TermRegression, supports: Supports, one_step: Segments, free_run: Segments
) -> Supports:
    """`supports`, once no proposed exchange of one term clearly lowers the free-run error.

    An output whose one-step errors are white keeps its terms, since least squares is then the
    maximum-likelihood fit, and the free run would only be a noisier judge.
    """
    outputs = _find_coloured_outputs(regression.solve(supports), one_step)
    if not outputs or not free_run.fed_back.any():
        return supports
    points, scale = one_step.regressors(one_step.sample(_POINTS)), output_scale(one_step.targets)

    def train_briefly(kept: Supports) -> Trained:
        parameters = CoupledParameters.of(regression.solve(kept), points, scale)
        error = SquaredError(free_run, parameters, free_states=True)
        return train(error, parameters, np.zeros(len(parameters)), Training(_STEPS))

    work = _STEPS * step_work(free_run.lags, len(free_run.active), sum(map(len, supports)))
    trials_left = int(_WORK / work)
    if trials_left == 0:
        return supports
    current = train_briefly(supports)
    while proposals := list(islice(_propose(regression, supports, outputs), trials_left)):
        trials_left -= len(proposals)
        trials = ((train_briefly(proposal), proposal) for proposal in proposals)
        best, proposal = min(trials, key=lambda trial: trial[0].error)
        if not _is_clearly_better(best, current, len(regression.exponents)):
            break
        current, supports = best, proposal
    return supports


def _find_coloured_outputs(f: Polynomial, one_step: Segments) -> list[int]:
    """The outputs whose one-step errors under `f` are correlated in time."""
    errors = one_step.targets - run(pack(f), one_step).outputs
    return [o for o in range(f.n_outputs) if correlation_length(errors[:, [o]]) > _WHITE]


def _propose(
    regression: TermRegression, supports: Supports, outputs: list[int]
) -> Iterator[Supports]:
    """The exchanges of one term of one of `outputs` that raise its one-step error least."""
    for output in outputs:
        X, y, support = regression.X[output], regression.y[output], supports[output]
        limit = _CLOSE * squared_error(X, y, support)
        for exchanged, error in islice(rank_exchanges(X, y, support), _PROPOSALS):
            if error < limit:
                yield [*supports[:output], exchanged, *supports[output + 1 :]]


def _is_clearly_better(new: Trained, old: Trained, candidates: int) -> bool:
    """Whether ``N log(E_old / E_new)`` exceeds the extended BIC's penalty for one term.

    E is the squared free-run error, and N the number of errors over their correlation length.
    Runs that do not follow the data, as under chaos, all count as equally bad.
    """
    old_error = min(old.error, _STALLED)
    if new.error >= old_error:
        return False
    count = new.problem.segments.count
    independent = count / correlation_length(new.errors)
    return bool(new.error < old_error * np.exp(-term_penalty(count, candidates) / independent / 2))
