"""Successive halving (Jamieson and Talwalkar 2016): many brief runs, then the best go on."""

import math
from collections.abc import Callable, Sequence


def successive_halving[Candidate](
    candidates: Sequence[Candidate],
    advance: Callable[[list[Candidate], int], list[Candidate]],
    loss: Callable[[Candidate], float],
    steps: int,
    *,
    factor: int = 2,
    rounds: int = 2,
) -> list[Candidate]:
    """The `candidates` that are left after so many `rounds`, the best first.

    Each round keeps the 1 / `factor` with the least `loss`, and has `advance` take them on by twice
    as many steps as the round before. The first takes `steps`.

    >>> halve = lambda values, steps: [value / steps for value in values]
    >>> successive_halving([8.0, 16.0, 64.0, 32.0], halve, float, 2)
    [1.0]
    """
    left = sorted(candidates, key=loss)
    for round_ in range(rounds):
        best = left[: math.ceil(len(left) / factor)]
        left = sorted(advance(best, steps * 2**round_), key=loss)
    return left
