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
    price = term_penalty(samples, X.shape[1])

    def bic(support: list[int]) -> float:
        return samples * np.log(squared_error(X, y, support) + floor) + price * len(support)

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


def term_penalty(samples: int, candidates: int) -> float:
    """``log N + 2 log M``: what one of M `candidates` adds to the extended BIC of N `samples`."""
    return float(np.log(samples) + 2 * np.log(candidates))


def squared_error(X: Array, y: Array, support: list[int]) -> float:
    """The sum of squares that the columns in `support` leave of y."""
    return float(_triangle(np.column_stack([X[:, support], y]))[-1, -1] ** 2)


def rank_exchanges(X: Array, y: Array, support: list[int]) -> Iterator[tuple[list[int], float]]:
    """The supports that differ from `support` in one column, with their squared errors, rising."""
    gains, _ = _exchange_gains(X, y, support)
    errors = squared_error(X, y, support) - gains
    for index in np.argsort(errors, axis=None):
        place, column = divmod(int(index), X.shape[1])
        if np.isinf(errors[place, column]):
            return
        yield [*support[:place], column, *support[place + 1 :]], float(errors[place, column])


def _exchange_columns(
    X: Array, y: Array, support: list[int], floor: float
) -> tuple[list[int], int]:
    """`support` once no exchange of one column lowers the error, and its least useful column."""
    support = support.copy()
    for _ in range(X.shape[1]):
        gains, losses = _exchange_gains(X, y, support)
        gains -= 1e-9 * losses[:, None]
        if gains.max() <= floor:
            break
        place, column = np.unravel_index(np.argmax(gains), gains.shape)
        support[place] = int(column)
    return support, support[np.argmin(losses)]


def _exchange_gains(X: Array, y: Array, support: list[int]) -> tuple[Array, Array]:
    """How the squared error changes with one column of `support`.

    It falls by ``gains[i, j]`` if column j takes place i, and rises by ``losses[i]`` if that place
    stays empty. The gain is −∞ for a column that adds nothing to the others.
    """
    Q, R = np.linalg.qr(X[:, support])
    inside = Q.T @ X
    outside = X - Q @ inside
    # Each row of `own` is the direction that is lost with one column of the support.
    own = np.linalg.inv(R)
    own /= np.linalg.norm(own, axis=1, keepdims=True)
    lost, overlap = own @ (y @ Q), own @ inside
    lengths = (outside**2).sum(axis=0) + overlap**2
    is_new = lengths > _DEPENDENT**2
    is_new[:, support] = False
    explained = ((y - Q @ (y @ Q)) @ outside + lost[:, None] * overlap) ** 2
    gains = explained / np.where(is_new, lengths, 1.0) - lost[:, None] ** 2
    return np.where(is_new, gains, -np.inf), lost**2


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
