"""The form in which a decoupled model is printed: its filters' terms, and its scaled branches."""

from dataclasses import replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.cases import branch_cases
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.terms import Terms, spell


def choose_terms(weights: Array, model: Definition) -> Terms:
    """The filter `weights` with each signal in lags or in differences, whichever has fewer terms.

    A tie goes to differences if their terms were smaller in training, so that they cancel less.
    """
    terms: Terms = {}
    for choices in spell(weights, model.lags):
        terms |= min(choices, key=lambda own: (len(own), _size(own, model)))
    return terms


def argument_unit(weights: Array, model: Definition) -> str:
    """The unit of the filter `weights`: that of its terms with a coefficient of ±1, if known."""
    units = {
        _channel_unit(int(model.lags.channel[term.regressor]), model)
        for spellings in spell(weights, model.lags)
        for terms in spellings
        for term, coefficient in terms.items()
        if _is_one(coefficient)
    }
    return units.pop() if len(units) == 1 else ""


def result_unit(weights: Array, model: Definition) -> str:
    """The unit of a branch with these `weights`: that of the outputs where they are ±1."""
    units = {_channel_unit(k, model) for k, weight in enumerate(weights) if _is_one(weight)}
    return units.pop() if len(units) == 1 else ""


def in_own_variable(g: Branch) -> Branch:
    """The branch `g` as a function of s = (x − center) / scale."""
    return replace(g, center=0.0, scale=1.0)


def size_factor(g: Branch) -> float:
    """The power of ten that brings the largest printed coefficient of `g` in s nearest to 1.

    It is 1 if that coefficient is from 0.1 to 10 already.
    """
    cases = branch_cases(in_own_variable(g), tails=False)
    largest = max(float(np.abs(case.coefficients).max()) for case in cases)
    if 0.1 <= largest <= 10 or not 1e-300 < largest < 1e300:
        return 1.0
    return float(f"1e{round(np.log10(largest))}")


def _size(terms: Terms, model: Definition) -> float:
    """The sum of the standard deviations of the `terms` in training; 0 if that is unknown."""
    if model.coverage is None:
        return 0.0
    filters = np.array([value * term.weights(len(model.lags)) for term, value in terms.items()])
    return float(np.sqrt(np.abs(np.vecdot(filters @ model.coverage.covariance, filters))).sum())


def _is_one(coefficient: float) -> bool:
    return abs(abs(coefficient) - 1) < 1e-12


def _channel_unit(channel: int, model: Definition) -> str:
    lags = model.lags
    if channel >= lags.error_columns.start:
        channel += lags.states - lags.error_columns.start
    elif channel >= lags.memory_columns.start:
        element = lags.elements[channel - lags.memory_columns.start]
        channel = lags.input_columns.start + element.input
    return model.units.get(model.channel_names[channel], "")
