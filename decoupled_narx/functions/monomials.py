"""Monomials in m variables, held as a table of exponents with one row per term."""

import itertools
import math

import numpy as np

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.base.limits import MAX_TERMS, check_limit


def count_terms(variables: int, degree: int) -> int:
    """How many monomials have at most this total degree."""
    return math.comb(variables + degree, degree)


def all_exponents(variables: int, degree: int) -> Indices:
    """Every monomial up to `degree`, lowest degree first: 1, z₁, …, z₁², z₁z₂, …"""
    terms = count_terms(variables, degree)
    check_limit(terms, MAX_TERMS, "terms", "use a lower degree or fewer variables")
    choices = itertools.combinations_with_replacement(range(variables + 1), degree)
    exponents = np.zeros((terms, variables + 1), dtype=np.int64)
    for factor in np.array(list(choices), dtype=np.int64).T:
        exponents[np.arange(terms), factor] += 1
    return np.ascontiguousarray(exponents[:, 1:])


def factor_table(exponents: Indices) -> Indices:
    """Each term as a list of the variables that it multiplies, padded with m, which means 1."""
    degrees = exponents.sum(axis=1)
    width = max(int(degrees.max(initial=0)), 1)
    counts = np.column_stack([exponents, width - degrees])
    term, variable = np.nonzero(counts)
    return np.repeat(variable, counts[term, variable]).reshape(-1, width)


def monomials(factors: Indices, z: Array) -> Array:
    """The terms of a `factor_table` at the points z (N, m), as (N, terms)."""
    padded = np.vstack([z.T, np.ones(len(z))])
    values = padded[factors[:, 0]]
    for factor in factors.T[1:]:
        values *= padded[factor]
    return values.T


def distinct(exponents: Indices) -> tuple[Indices, Indices]:
    """The distinct rows of `exponents`, and which of them each row is."""
    rows = np.ascontiguousarray(exponents, dtype=np.uint8)
    keys = rows.view(f"V{rows.shape[1]}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return exponents[first], inverse


def product_table(variables: int, degree: int) -> Indices:
    """For each term of `all_exponents` below `degree`, where its product with each variable is."""
    choices = itertools.combinations_with_replacement(range(variables + 1), degree)
    position = {choice: index for index, choice in enumerate(choices)}
    below = [choice[1:] for choice in position if choice[:1] == (0,)]
    table = [[position[tuple(sorted((*term, j + 1)))] for j in range(variables)] for term in below]
    return np.array(table, dtype=np.int64).reshape(len(below), variables)
