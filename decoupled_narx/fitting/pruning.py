"""Removing the branch or the regressor that a trained map misses least.

Each removal is a linear constraint R θ = 0. Its cost and the change in θ that makes up for it
follow from JᵀJ, as in Hassibi and Stork's optimal brain surgeon, under whichever loss was trained.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.data.record import Record
from decoupled_narx.fitting.parameters import DecoupledParameters, Parts
from decoupled_narx.fitting.shrinkage import noise_level
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.fitting.training import Trained, Training
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.optimize.equations import solve_gram

_TRIALS = 3  # removals that may fail in a row
_EXACT = 1e-10  # relative errors below this count as equal


def prune_map(
    trained: Trained, structure: Structure, records: Sequence[Record], how: Training
) -> tuple[Trained, Structure]:
    """Remove branches and regressors in turn, one at a time, for as long as BIC improves."""
    how = how.limit(30)
    kinds, failed = cycle([remove_branch, remove_regressor]), 0
    removals = next(kinds)
    while failed < 2:
        segments = trained.problem.segments
        price = np.log(segments.count) * (noise_level(trained.errors) + _EXACT**2)
        for f, smaller in removals(trained, structure):
            trial = smaller.train(
                f, records, how, bool(segments.continues.any()), trained.initial_states
            )
            rise = (trial.error**2 - trained.error**2) * segments.count
            if rise < price * (structure.n_parameters - smaller.n_parameters):
                trained, structure, failed = trial.after(trained), smaller, 0
                break
        else:
            removals, failed = next(kinds), failed + 1
    return trained, structure


def remove_branch(
    trained: Trained, structure: Structure
) -> list[tuple[DecoupledFunction, Structure]]:
    """The few best maps with one branch fewer, the least harmed first."""
    parameters, theta = trained.parameters, trained.theta
    assert isinstance(parameters, DecoupledParameters)
    unit = np.eye(len(theta))
    constraints = [unit[own] for own in _positions(parameters)[1]]
    results = []
    for branch, changed in _cheapest(trained, parameters, constraints):
        a, C, U, W = parameters.split(changed)
        parts = Parts(a, np.delete(C, branch, 0), np.delete(U, branch, 0), np.delete(W, branch, 1))
        fewer, theta = parameters.with_branches(parts)
        results.append((fewer.function(theta), replace(structure, branches=fewer.branches)))
    return results


def remove_regressor(
    trained: Trained, structure: Structure
) -> list[tuple[DecoupledFunction, Structure]]:
    """The few best maps with one regressor fewer, the least harmed first."""
    parameters, lags = trained.parameters, structure.lags
    assert isinstance(parameters, DecoupledParameters)
    frame, (a, _, U, _) = parameters.frame, _positions(parameters)
    rows = np.vstack([a, U])[:, :-1]
    if len(lags) == 1:
        return []
    removable = np.flatnonzero(~frame.base.any(axis=0) & ~lags.is_state)
    constraints = [np.zeros((len(rows), len(trained.theta))) for _ in removable]
    for R, regressor in zip(constraints, removable, strict=True):
        np.put_along_axis(R, rows, frame.whitening.matrix[None, regressor], axis=1)
    results = []
    for which, theta in _cheapest(trained, parameters, constraints):
        keep = np.arange(len(lags)) != removable[which]
        f = parameters.function(theta).substitute(np.eye(len(lags))[:, keep])
        results.append((f, replace(structure, lags=lags.keeping(keep))))
    return results


def _positions(parameters: DecoupledParameters) -> list[Indices]:
    """Where the entries of a, C, U and W lie in θ."""
    blocks = parameters.split(np.arange(len(parameters), dtype=np.float64))
    return [block.astype(np.int64) for block in blocks]


def _cheapest(
    trained: Trained, parameters: DecoupledParameters, constraints: list[Array]
) -> list[tuple[int, Array]]:
    """The constraints that cost least, each with the θ that meets it."""
    theta = trained.theta
    hessian = trained.gram + np.diag(trained.penalty + 1e-10 * trained.gram.diagonal())
    # Rescaling a branch's variable looks free to first order, but cannot take it to zero.
    _, _, U, W = _positions(parameters)
    for own in (*U, *(W.T if len(W) > 1 else ())):
        stiffness = 1e3 * hessian[own, own].max() / (theta[own] @ theta[own] + 1e-300)
        hessian[np.ix_(own, own)] += stiffness * np.outer(theta[own], theta[own])
    covariance = solve_gram(hessian, np.eye(len(theta)))
    costs, changed = [], []
    for R in constraints:
        response = covariance @ R.T
        multipliers = solve_gram(R @ response, R @ theta)
        costs.append(multipliers @ R @ theta)
        changed.append(theta - response @ multipliers)
    return [(int(i), changed[i]) for i in np.argsort(costs)[:_TRIALS]]
