"""Searches on records that are too long to compare candidates on, or to refit on, as a whole."""

import numpy as np
import pytest

import decoupled_narx as dn
from decoupled_narx.selection import affordable


@pytest.fixture
def record(monkeypatch):
    monkeypatch.setattr(affordable, "_COMPARED_SAMPLES", 400)
    u, e = np.random.default_rng(0).normal(size=(2, 4000))
    u[1000] = 9  # between two excerpts
    return dn.Record(u, 2 * u + 0.1 * e)


def identify(record):
    return dn.identify(record, output_lags=0, input_lags=0, branches=0, clean=False, n_jobs=1)


def test_the_winner_is_trained_on_all_the_samples(record):
    fit = identify(record)
    assert fit.model.function.A[0, 0] == pytest.approx(np.polyfit(record.u, record.y, 1)[0], 1e-6)
    assert fit.model.coverage.regressors.max() == 9
    assert not any("save memory" in note for note in fit.notes)


def test_too_many_channels_keep_to_the_excerpts_and_say_so(record, monkeypatch):
    monkeypatch.setattr(affordable, "_MOST_ENTRIES", 4000)
    fit = identify(record)
    assert fit.model.function.A[0, 0] == pytest.approx(2, abs=0.02)
    assert any("400 of the 4,000 samples" in note for note in fit.notes)
