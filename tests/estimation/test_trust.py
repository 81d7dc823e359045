"""What a search says of how far its model can be trusted: bands, alternatives and its reason."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import decoupled_narx as dn
from tests.planted import planted_model, planted_record

TRUTH = planted_model("tanh", branches=2)
RECORD, NEW = (planted_record(TRUTH, size, noise=0.05, seed=size) for size in (800, 3000))


@pytest.fixture(scope="module")
def fit():
    return dn.identify(RECORD, effort=0.4, n_jobs=1)


def share_within(band, y):
    return np.mean((band.lower <= y) & (y <= band.upper))


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_the_band_holds_its_share_of_new_samples(fit, level):
    band = dn.analysis.prediction_band(fit.model, NEW.u, y_init=NEW.y[:50], level=level)
    assert_allclose(band.value, fit.model.simulate(NEW.u, NEW.y[:50]))
    assert level - 0.04 < share_within(band, NEW.y) < level + 0.25 * (1 - level) + 0.04


def test_the_band_widens_where_training_says_little():
    u, noise = np.random.default_rng(0).uniform(-1, 1, (2, 500))
    record = dn.Record(u, lfilter([0, 1], [1, -0.5], np.sin(2 * u)) + 0.02 * noise)
    model = dn.identify(record, effort=0.3, n_jobs=1).model
    near, far = (dn.analysis.prediction_band(model, gain * u) for gain in (1, 3))
    assert np.mean(far.upper - far.lower) > 2 * np.mean(near.upper - near.lower)


def test_the_band_survives_the_model_file(fit, tmp_path):
    fit.model.save(tmp_path / "model.json")
    before, after = (
        dn.analysis.prediction_band(model, NEW)
        for model in (fit.model, dn.load(tmp_path / "model.json"))
    )
    assert_allclose(after, before)


def test_a_model_that_was_not_validated_needs_records_for_its_band():
    with pytest.raises(ValueError, match="give records that it was not fitted to"):
        dn.analysis.prediction_band(TRUTH, NEW.u)
    band = dn.analysis.prediction_band(TRUTH, NEW.u, validation=RECORD)
    assert share_within(band, NEW.y) == pytest.approx(0.95, abs=0.025)


def test_alternatives_run_from_small_to_accurate(fit):
    alternatives = pickle.loads(pickle.dumps(fit)).alternatives
    sizes = [own.n_parameters for own in alternatives]
    others = [own.error for own in alternatives if not own.chosen]
    assert len(sizes) > 2 and sizes == sorted(sizes) and others == sorted(others, reverse=True)
    assert min(own.error for own in alternatives) == min(trial.error for trial in fit.candidates)
    assert [own.model for own in fit.alternatives if own.chosen] == [fit.model]
    for own in alternatives:
        error = dn.rmse(NEW.y, own.model.simulate(NEW.u)) / RECORD.y.std()
        assert error == pytest.approx(own.error, rel=0.3)
        assert share_within(dn.analysis.prediction_band(own.model, NEW.u), NEW.y) > 0.9


def test_the_summary_says_why_the_chosen_model_won(fit):
    least = min(fit.candidates, key=lambda trial: trial.error)
    assert fit.reason in str(fit) and "risk" in fit.table()
    expected = "has the least" if least.chosen else f"{least.n_parameters} parameters) lost"
    assert expected in fit.reason
