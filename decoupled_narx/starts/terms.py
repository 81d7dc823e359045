"""Choosing few columns of X to explain y. Both come compressed by a QR factorisation."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal, get_args

import numpy as np

from decoupled_narx.base.arrays import Array

Selection = Literal["forward", "l1"]
SELECTIONS: tuple[Selection, ...] = get_args(Selection)

_DEPENDENT = 1e-11  # a unit column with so little of its own adds nothing
_PATIENCE = 30  # steps along a path without a better BIC


def select(X: Array, y: Array, method: Selection, samples: int, count: int | None) -> list[int]:
    """The columns that `method` picks: `count` of them, or as many as BIC warrants.

    X has columns of unit length, and stands for this many `samples`. Among correlated columns
    both paths take wrong ones early, so they are followed until they have nothing more to give.
    Then the needless columns are dropped, and others are exchanged for better ones.
    """
    floor = _DEPENDENT**2 * float(y @ y) + np.finfo(float).tiny
    price = np.log(samples) + 2 * np.log(X.shape[1])  # the extended BIC, for many candidates

    def bic(support: list[int]) -> float:
        error = _triangle(np.column_stack([X[:, support], y]))[-1, -1] ** 2
        return samples * np.log(error + floor) + price * len(support)

    best: list[int] = []
    lowest, waited, least = np.inf, 0, count or 0
    path = _forward(X, y) if method == "forward" else _lasso(X, y)
    for support in islice(path, 8 * X.shape[1]):
        waited += 1
        if (value := bic(support)) < lowest or len(best) < least:
            best, lowest, waited = support, value, 0
        if waited > _PATIENCE or len(support) >= max(samples // 2, least):
            break
    while best:
        best, weakest = _exchange_columns(X, y, best, floor)
        fewer = [column for column in best if column != weakest]
        is_small_enough = len(best) <= count if count else bic(fewer) > bic(best)
        if is_small_enough:
            break
        best = fewer
    return sorted(best)


def _exchange_columns(
    X: Array, y: Array, support: list[int], floor: float
) -> tuple[list[int], int]:
    """`support` once no exchange of one column lowers the error, and its least useful column."""
    support = support.copy()
    for _ in range(X.shape[1]):
        Q, R = np.linalg.qr(X[:, support])
        inside = Q.T @ X
        outside = X - Q @ inside
        # Each row of `own` is the direction that is lost with one column of the support.
        own = np.linalg.inv(R)
        own /= np.linalg.norm(own, axis=1, keepdims=True)
        lost, overlap = own @ (y @ Q), own @ inside
        lengths = (outside**2).sum(axis=0) + overlap**2
        gains = ((y - Q @ (y @ Q)) @ outside + lost[:, None] * overlap) ** 2
        gains /= np.where(lengths > _DEPENDENT**2, lengths, np.inf)
        gains[:, support] = 0
        gains -= (1 + 1e-9) * lost[:, None] ** 2
        if gains.max() <= floor:
            break
        place, column = np.unravel_index(np.argmax(gains), gains.shape)
        support[place] = int(column)
    return support, support[np.argmin(np.abs(lost))]


def _triangle(X: Array) -> Array:
    return np.asarray(np.linalg.qr(X, mode="r"))


def _forward(X: Array, y: Array) -> Iterator[list[int]]:
    """Forward orthogonal selection: add the column with the largest error reduction ratio."""
    X, support = X.copy(), []
    while (free := (lengths := np.linalg.norm(X, axis=0)) > _DEPENDENT).any():
        column = int(np.argmax(np.where(free, np.abs(y @ X) / (lengths + _DEPENDENT), -1)))
        axis = X[:, column] / lengths[column]
        X -= np.outer(axis, axis @ X)
        y = y - axis * (axis @ y)
        support.append(column)
        yield support.copy()


def _lasso(X: Array, y: Array) -> Iterator[list[int]]:
    """The supports along the path of the l1 penalty, by homotopy from the largest penalty."""
    weights, correlation = np.zeros(X.shape[1]), y @ X
    support, barred = [int(np.argmax(np.abs(correlation)))], np.count_nonzero(X, axis=0) == 0
    penalty = first = np.abs(correlation).max()
    while penalty > 1e-14 * first:
        R = _triangle(X[:, support])
        if abs(R[-1, -1]) < _DEPENDENT:
            barred[support.pop()] = True
            continue
        yield support.copy()
        direction = np.linalg.solve(R, np.linalg.solve(R.T, np.sign(correlation[support])))
        rate = X[:, support] @ direction @ X
        with np.errstate(divide="ignore", invalid="ignore"):
            steps = np.array([(penalty - s * correlation) / (1 - s * rate) for s in (1, -1)])
            steps[:, barred] = np.inf
            steps[:, support] = -weights[support] / direction
        steps = np.where(steps > 1e-9 * penalty, steps, np.inf).min(axis=0)
        column = int(np.argmin(steps))
        step = min(steps[column], penalty)
        weights[support] += step * direction
        correlation, penalty = correlation - step * rate, penalty - step
        if column in support:
            support.remove(column)
            weights[column] = 0
        else:
            support.append(column)
