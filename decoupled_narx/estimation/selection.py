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

    X has columns of unit length, and stands for this many `samples`. Terms that later ones have
    made needless are eliminated again.
    """
    floor = _DEPENDENT**2 * (y @ y) + np.finfo(float).tiny
    price = np.log(samples) + 2 * np.log(X.shape[1])  # the extended BIC, for many candidates

    def bic(support: list[int], error: float) -> float:
        return samples * np.log(error + floor) + price * len(support)

    best: list[int] = []
    lowest, waited = bic(best, y @ y), 0
    path = _forward(X, y) if method == "forward" else _lasso(X, y)
    for support in islice(path, 8 * X.shape[1]):
        if count:
            best = support
            if len(support) >= min(count + 1 + count // 2, samples - 1):
                break
        elif (value := bic(support, _fit(X, y, support)[0])) < lowest:
            best, lowest, waited = support, value, 0
        elif (waited := waited + 1) > _PATIENCE or len(support) >= samples // 2:
            break
    while len(best) > (count or 0):
        error, losses = _fit(X, y, best)
        fewer = np.delete(best, np.argmin(losses)).tolist()
        if not count and bic(fewer, error + losses.min()) > bic(best, error):
            break
        best = fewer
    return sorted(best)


def _fit(X: Array, y: Array, support: list[int]) -> tuple[float, Array]:
    """The squared error with these columns, and how much it would rise without each one."""
    R = np.linalg.qr(np.column_stack([X[:, support], y]), mode="r")
    inverse = np.linalg.inv(R[:-1, :-1])
    return float(R[-1, -1] ** 2), (inverse @ R[:-1, -1]) ** 2 / (inverse**2).sum(axis=1)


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
    support, barred = [int(np.argmax(np.abs(correlation)))], ~X.any(axis=0)
    penalty = first = np.abs(correlation).max()
    while penalty > 1e-14 * first:
        R = np.linalg.qr(X[:, support], mode="r")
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
