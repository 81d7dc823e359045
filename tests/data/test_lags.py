"""Lags: their forms, their labels, and the regressors that they pick."""

import re

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import decoupled_narx as dn
from decoupled_narx.data.record import default_names
from tests.planted import planted_model, planted_record


@st.composite
def any_lags(draw):
    n_outputs, n_inputs = draw(st.integers(1, 3)), draw(st.integers(0, 3))
    specs = [
        [draw(st.lists(st.integers(first, 9), max_size=3)) for _ in range(count)]
        for first, count in [(1, n_outputs), (0, n_inputs), (1, n_outputs)]
    ]
    assume(any(map(any, specs)))
    return dn.Lags.of(*specs, n_outputs=n_outputs, n_inputs=n_inputs)


def names_for(lags):
    return default_names("u", lags.n_inputs), default_names("y", lags.n_outputs)


def test_a_number_counts_outputs_and_errors_from_1_and_inputs_from_0():
    lags = dn.Lags.of(2, 1, 1)
    assert lags.labels(("u",), ("y",)) == ["y(t-1)", "y(t-2)", "u(t)", "u(t-1)", "e(t-1)"]
    assert (len(lags), lags.longest) == (5, 2)
    assert str(lags) == "output lags 1–2, input lags 0–1, noise lags 1"


@pytest.mark.parametrize(
    ("spec", "expected", "text"),
    [
        (np.int32(1), ((0, 1), (0, 1)), "0–1"),
        ([5, 0, 1, 5], ((0, 1, 5), (0, 1, 5)), "0–1+5"),
        (range(3, 5), ((3, 4), (3, 4)), "3–4"),
        (np.array([[1], [2]]), ((1,), (2,)), "1 / 2"),
        ([2, [7]], ((0, 1, 2), (7,)), "0–2 / 7"),
        ([[], [0]], ((), (0,)), "none / 0"),
    ],
)
def test_forms(spec, expected, text):
    lags = dn.Lags.of(0, spec, n_inputs=2)
    assert (lags.inputs, str(lags)) == (expected, f"input lags {text}")


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        ((-1, 1), "output_lags must be a whole number of at least 0"),
        (([0, 1], 1), "a lag in output_lags .* at least 1"),
        ((1, [-1]), "a lag in input_lags .* at least 0"),
        ((1, 1, [0]), "a lag in noise_lags"),
        *[((1, spec), "input_lags must be a whole number") for spec in (1.5, "2", True, None)],
        (([[1], [2]], 1), "lists 2 channel.*there are 1"),
        ((0, []), "no regressors"),
        ((10**12, 1), "past the limit of 10,000"),
        ((600, 600), "1,201 regressors are past the limit"),
    ],
)
def test_impossible_lags_are_refused(specs, message):
    with pytest.raises(ValueError, match=message):
        dn.Lags.of(*specs)


@given(any_lags())
def test_each_regressor_is_what_its_label_says(lags):
    names = lags.channel_names(*names_for(lags))
    signals, rows = np.random.default_rng(0).normal(size=(20, len(names))), np.array([9, 19, 12])
    z = lags.gather(signals, rows)
    for j, label in enumerate(lags.labels(*names_for(lags))):
        name, shift = re.fullmatch(r"(\w+)\(t(-\d)?\)", label).groups("0")
        assert_array_equal(z[:, j], signals[rows + int(shift), names.index(name)])
        assert (lags.is_output[j], lags.is_noise[j]) == (name[0] == "y", name[0] == "e")
        if name[0] != "u":
            assert name == "e" or name.endswith(names[lags.source[j]])


@given(any_lags(), st.randoms(use_true_random=False))
def test_keeping_drops_only_the_unmarked_regressors(lags, random):
    keep, names = np.array([random.random() < 0.6 for _ in range(len(lags))]), names_for(lags)
    kept = lags.keeping(keep)
    assert kept.labels(*names) == np.array(lags.labels(*names))[keep].tolist()
    assert names_for(kept) == names


def test_the_errors_are_not_named_like_a_signal():
    assert dn.Lags.of(0, 0, 1).labels(("e",), ("y",)) == ["e(t)", "ee(t-1)"]


def test_a_record_lays_its_signals_out_as_the_lags_read_them():
    record = dn.Record([[1, 2], [3, 4]], [5, 6])
    lags = dn.Lags.for_record(record, 1, [[0], [1]], 1)
    signals = lags.side_by_side(record.inputs, record.outputs)
    assert lags.gather(signals, np.array([1])).tolist() == [[5, 3, 2, 0]]


def test_one_nan_drops_only_the_rows_that_touch_it():
    model = dn.Model(dn.Lags.of(3, 0), dn.DecoupledFunction.affine([[0.3, 0.2, 0.1, 1]]))
    y = np.where(np.arange(20) == 10, np.nan, 1)
    predicted = model.predict(dn.Record(np.ones(20), y))
    assert np.flatnonzero(np.isnan(predicted)).tolist() == [0, 1, 2, 11, 12, 13]


def test_no_regressor_spans_the_join_of_two_records():
    model = planted_model()
    a, b = planted_record(model, 30), planted_record(model, 17, seed=1)
    traces = [model.trace(records) for records in ([a, b], a, b)]
    joint, *apart = (trace.regressors(trace.rows) for trace in traces)
    assert len(joint) == 28 + 15
    assert_array_equal(joint, np.vstack(apart))
