"""The knee of error against rank, past which branches fit only the noise of an estimated map.

Enough branches fit any polynomial exactly, noise and all, so the error e_r of r branches keeps
falling past the true rank. It falls about linearly, to zero at the generic rank g. Generalised
cross-validation, ``GCV_r = e_r / (1 − r / g)``, takes that slope out.
"""

import math
from collections.abc import Sequence

from decoupled_narx.functions.monomials import count_terms

LOOK_AHEAD = 3  # the ranks past a knee that have to confirm it
_STEEP = 2.0  # a branch that divides the GCV by this much fits more than noise


def count_generic_rank(variables: int, outputs: int, degree: int) -> float:
    """The rank g at which branches have as many parameters as a polynomial has nonlinear terms.

    ``g = n (C(m + d, d) − m − 1) / (m + n + d − 3)`` for m `variables`, n `outputs` and a `degree`
    d of at least 2. It is never below m, since fewer branches leave a direction out.
    """
    coefficients = outputs * (count_terms(variables, degree) - variables - 1)
    per_branch = max(variables + outputs + degree - 3, 1)
    return max(coefficients / per_branch, variables)


def is_steep(errors: Sequence[float], rank: int, generic_rank: float) -> bool:
    """Whether branch number `rank` at least halves the GCV. `errors` are by rank, from 0."""
    return _gcv(errors, rank - 1, generic_rank) >= _STEEP * _gcv(errors, rank, generic_rank)


def is_knee(errors: Sequence[float], rank: int, generic_rank: float) -> bool:
    """Whether `rank` is steep, and the curve then levels off for `LOOK_AHEAD` more ranks.

    None of them may be steep. If `rank` divides the GCV by s, they together divide it by less than
    √s. All must lie below the `generic_rank`.

    >>> errors = [0.9, 0.4, 0.02, 0.018, 0.017, 0.015]
    >>> is_knee(errors, 1, generic_rank=14), is_knee(errors, 2, generic_rank=14)
    (False, True)
    """
    last = rank + LOOK_AHEAD
    if not is_steep(errors, rank, generic_rank):
        return False
    if any(is_steep(errors, later, generic_rank) for later in range(rank + 1, last + 1)):
        return False
    before, at, after = (_gcv(errors, r, generic_rank) for r in (rank - 1, rank, last))
    return math.sqrt(before / at) * after > at


def _gcv(errors: Sequence[float], rank: int, generic_rank: float) -> float:
    return errors[rank] / (1 - rank / generic_rank)
