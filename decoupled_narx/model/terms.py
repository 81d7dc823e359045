"""A filter ``weights @ z`` as a sum of few terms, in lagged samples or in their differences.

Neighbouring samples are nearly collinear, so a filter that is sparse in position, velocity and
acceleration is dense in lags. With Δ = 1 − q⁻¹, the lags d … d + K of one signal give

    Σ_k w_k z(t − d − k) = Σ_j c_j Δʲ z(t − d),    c_j = (−1)ʲ Σ_k C(k, j) w_k.

A model stores the weights alone. Which terms it has is read from them, signal by signal.
"""

import math
from typing import NamedTuple

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags

_HIGHEST_ORDER = 6
_ROUNDING = 1e-12  # a sum that is this small beside its terms is zero


class Term(NamedTuple):
    """The difference Δ of this `order` of the `regressor` at that place in z."""

    regressor: int
    order: int = 0

    def weights(self, size: int) -> Array:
        """The term as a filter of so many regressors."""
        weights = np.zeros(size)
        for k in range(self.order + 1):
            weights[self.regressor + k] = (-1) ** k * math.comb(self.order, k)
        return weights


type Terms = dict[Term, float]


class Spellings(NamedTuple):
    """One signal's part of a filter, with its nonzero coefficients in two ways.

    They are the same where differences do not apply: to one lag, or across gaps or many lags.
    """

    in_lags: Terms
    in_differences: Terms


def spell(weights: Array, lags: Lags) -> list[Spellings]:
    """Both spellings of the filter `weights` (m,), for each signal that it reads."""
    used = np.flatnonzero(weights)
    spellings = []
    for channel in np.unique(lags.channel[used]):
        own = used[lags.channel[used] == channel].tolist()
        in_lags = {Term(j): float(weights[j]) for j in own}
        first, last = own[0], own[-1]
        if lags.delay[last] - lags.delay[first] == last - first <= _HIGHEST_ORDER:
            spellings.append(Spellings(in_lags, _as_differences(weights[first : last + 1], first)))
        else:
            spellings.append(Spellings(in_lags, in_lags))
    return spellings


def fewest_terms(weights: Array, lags: Lags) -> Terms:
    """The filter `weights` with each signal in its shorter spelling. Ties go to lags."""
    terms: Terms = {}
    for in_lags, in_differences in spell(weights, lags):
        terms |= shorter(in_lags, in_differences)
    return terms


def shorter(first: Terms, second: Terms) -> Terms:
    """The spelling with fewer terms, or the `first` if they tie."""
    return second if len(second) < len(first) else first


def _as_differences(weights: Array, first: int) -> Terms:
    """The nonzero c_j of consecutive `weights`, which begin at the regressor `first`."""
    terms = {}
    for order in range(len(weights)):
        parts = [math.comb(k, order) * weight for k, weight in enumerate(weights.tolist())]
        total = math.fsum(parts)
        if abs(total) > _ROUNDING * sum(map(abs, parts)):
            terms[Term(first, order)] = (-1) ** order * total
    return terms
