import numpy as np
import pytest

from decoupled_narx.systems import chen, logistic_map


def equation_errors(record):
    u, x = np.pad(record.u, (2, 0)), np.pad(record.y, (2, 0))
    bump = np.exp(-(x[1:-1] ** 2))
    feedback = (0.8 - 0.5 * bump) * x[1:-1] - (0.3 + 0.9 * bump) * x[:-2]
    return x[2:] - feedback - u[1:-1] - 0.2 * u[:-2] - 0.1 * u[1:-1] * u[:-2]


def test_chen_obeys_its_equation():
    assert np.abs(equation_errors(chen())).max() < 1e-12


def test_process_noise_enters_the_equation_and_output_noise_does_not():
    assert equation_errors(chen(5000, process_noise=0.3)).std() == pytest.approx(0.3, rel=0.05)
    assert (chen(5000, output_noise=0.5).y - chen(5000).y).std() == pytest.approx(0.5, rel=0.05)


def test_the_logistic_map_is_a_time_series_that_obeys_its_equation():
    record = logistic_map(theta=3.6, start=0.2)
    assert record.u is None
    assert (len(record), record.y[0]) == (300, 0.2)
    assert np.allclose(record.y[1:], 3.6 * record.y[:-1] * (1 - record.y[:-1]))


def test_a_logistic_map_that_would_diverge_is_refused():
    with pytest.raises(ValueError, match="diverges"):
        logistic_map(theta=4.5)
