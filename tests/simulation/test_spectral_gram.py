"""The normal equations of linear maps with many outputs, against finite differences."""

from dataclasses import replace

import numpy as np
import pytest

import decoupled_narx as dn
from decoupled_narx.fitting.frame import Frame
from decoupled_narx.fitting.parameters import DecoupledParameters
from decoupled_narx.functions.basis import Basis
from decoupled_narx.simulation import linear_runs, segments
from decoupled_narx.simulation.squared_error import SquaredError

GAPS = {"none": np.s_[:0], "cells": np.s_[[1, 9, 30], [0, 1, 1]], "block": np.s_[20:45]}


@pytest.fixture(autouse=True)
def small_problems_suit(monkeypatch):
    for name in "_FEWEST_OUTPUTS", "_FEWEST_PARAMETERS", "_FEWEST_ERRORS":
        monkeypatch.setattr(linear_runs, name, 1)


def problem(lags, cut, gap="none", pole=None, pinned=()):
    rng, c = np.random.default_rng(0), lags.n_computed
    A = rng.uniform(-0.3, 0.3, (c, len(lags)))
    if pole is not None:
        A[0] = pole * np.eye(len(lags))[0]
    records = []
    for length in 70, 61:
        u, y = rng.normal(size=(2, length, 2))
        y[GAPS[gap]] = np.nan
        records.append(dn.Record(u, y))
    frame = Frame.of(rng.normal(size=(99, len(lags))), lags, np.linspace(0.5, 2, c), ())
    parameters = DecoupledParameters(frame, Basis(), 0, pinned)
    laid_out = cut(records, lags)
    error = SquaredError(laid_out, parameters, laid_out.free or lags.states > 0)
    theta = parameters.encode(dn.DecoupledFunction.affine(A))
    return error, np.append(theta, rng.normal(0, 0.1, error.n_states))


def check(error, x):
    def residuals(x):
        return np.nan_to_num(error.errors(error.run(x))).ravel()

    J = np.transpose([residuals(x - h) - residuals(x + h) for h in 1e-6 * np.eye(len(x))]) / 2e-6
    J[:, list(error.parameters.pinned)] = 0
    gram, gradient, p = J.T @ J, J.T @ residuals(x), len(error.parameters)
    found = error(x).linearize()
    for ours, expected in (
        (found.shared.gram, gram[:p, :p]),
        (found.border, gram[p:, :p]),
        (found.band[:1].ravel(), gram.diagonal()[p:]),
        (np.append(found.shared.gradient, found.gradient), gradient),
    ):
        np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-7 * gram.max())


def observer(records, lags):
    return replace(segments.free_run(records, lags), observer_gain=0.2)


def two_by_two(*lags, **options):
    return dn.Lags.of(*lags, n_inputs=2, n_outputs=2, **options)


@pytest.mark.parametrize("gap", GAPS)
@pytest.mark.parametrize("cut", [segments.free_run, observer])
@pytest.mark.parametrize("lags", [two_by_two([[1, 3], [2]], 1), two_by_two(1, 0, states=2)])
def test_free_runs(lags, cut, gap, monkeypatch):
    monkeypatch.delattr(SquaredError, "_accumulate")
    check(*problem(lags, cut, gap))


@pytest.mark.parametrize(
    ("lags", "gap", "pinned"),
    [
        (two_by_two(2, 1), "block", ()),
        (two_by_two(2, 1, 2), "none", ()),
        (two_by_two(0, 0, 1, states=2), "none", (0, 1, 8)),
    ],
)
def test_one_step_errors(lags, gap, pinned, monkeypatch):
    monkeypatch.delattr(SquaredError, "_accumulate")
    check(*problem(lags, segments.one_step, gap, pinned=pinned))


@pytest.mark.parametrize("pole", [0.999, 1 - 1e-9, 1.0, -1.0, 1.02, 1.1])
def test_poles_near_the_unit_circle_cost_no_digits(pole):
    check(*problem(two_by_two(1, 1), segments.free_run, pole=pole))


def test_a_gap_breaks_the_feedback_of_errors():
    check(*problem(two_by_two(2, 1, 2), segments.one_step, "block"))
