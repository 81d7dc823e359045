"""The one-standard-error rule, on errors that are written down."""

import numpy as np
import pytest

from decoupled_narx.selection.criterion import Score, find_margins

EVEN = np.full((12, 1), 0.1)
UNEVEN = 0.1 * np.exp(np.resize([0.15, -0.15], (12, 1)))


def choose(scores):
    return int(np.argmax(find_margins(scores)))


def test_the_standard_error_is_that_of_the_paired_log_ratios():
    expected = np.std(np.log(UNEVEN / EVEN), ddof=1) / np.sqrt(12)
    assert Score([UNEVEN], 5).standard_error(Score([EVEN], 5)) == pytest.approx(expected)


def test_twice_the_size_has_to_gain_a_standard_error():
    small = Score([EVEN], 10)
    assert choose([small, Score([0.95 * UNEVEN], 20)]) == 0
    assert choose([small, Score([0.9 * UNEVEN], 20)]) == 1
    assert choose([small, Score([0.95 * EVEN], 20)]) == 1  # a gain on every stretch is no chance


def test_at_the_same_size_any_gain_counts():
    assert choose([Score([EVEN], 10), Score([0.95 * UNEVEN], 10)]) == 1


def test_a_model_that_diverged_loses_however_small():
    assert choose([Score([np.inf * EVEN], 1), Score([EVEN], 100)]) == 1


def test_the_risk_is_the_geometric_mean_of_the_errors_on_old_and_new_inputs():
    assert Score([0.3 * np.ones((12, 1))], 5, 0.4).risk == pytest.approx(np.sqrt(0.3 * 0.5))


def test_fits_that_disagree_on_a_new_input_lose_a_small_lead():
    assert choose([Score([EVEN], 10), Score([0.9 * EVEN], 10, disagreement=0.1)]) == 0
    assert choose([Score([EVEN], 10), Score([0.5 * EVEN], 10, disagreement=0.1)]) == 1


def test_a_merit_decides_only_where_the_data_cannot_tell():
    physical = Score([EVEN], 10, merits=1)
    assert choose([physical, Score([0.95 * UNEVEN], 10)]) == 0
    assert choose([physical, Score([0.95 * EVEN], 10)]) == 1


def test_wild_differences_between_stretches_do_not_make_a_tie():
    wild = 0.05 * np.exp(np.resize([-3.0, 0.3], (12, 1)))
    assert choose([Score([EVEN], 1, merits=3), Score([wild], 100)]) == 1


def test_a_run_that_fails_on_its_way_to_the_held_out_samples_raises_the_risk():
    assert Score([EVEN], 5, training_error=0.4).risk == pytest.approx(0.2)
    assert Score([EVEN], 5, training_error=0.05).risk == pytest.approx(0.1)
