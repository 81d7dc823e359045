"""The one-standard-error rule, on errors that are written down."""

import numpy as np
import pytest

from decoupled_narx.selection.criterion import Score, choose

EVEN = np.full((12, 1), 0.1)
UNEVEN = 0.1 * np.exp(np.resize([0.3, -0.3], (12, 1)))


def test_the_standard_error_is_that_of_the_paired_log_ratios():
    expected = np.std(np.log(UNEVEN / EVEN), ddof=1) / np.sqrt(12)
    assert Score([UNEVEN], 5).standard_error(Score([EVEN], 5)) == pytest.approx(expected)


def test_twice_the_size_has_to_gain_a_standard_error():
    small = Score([EVEN], 10)
    assert choose([small, Score([0.9 * UNEVEN], 20)]) == 0
    assert choose([small, Score([0.8 * UNEVEN], 20)]) == 1
    assert choose([small, Score([0.95 * EVEN], 20)]) == 1  # a gain on every stretch is no chance


def test_at_the_same_size_any_gain_counts():
    assert choose([Score([EVEN], 10), Score([0.9 * UNEVEN], 10)]) == 1


def test_a_model_that_diverged_loses_however_small():
    assert choose([Score([np.inf * EVEN], 1), Score([EVEN], 100)]) == 1
