"""Records: what they take, what they refuse, and how their channels are matched."""

from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import decoupled_narx as dn
from decoupled_narx.data.record import as_records

VALUES = np.arange(30.0).reshape(10, 3)


@pytest.mark.parametrize(
    "kind", [list, tuple, np.float32, np.uint8, pd.Series, pl.Series, np.ma.array]
)
def test_any_real_array_like_becomes_float64(kind):
    record = dn.Record(kind([1, 2, 3]), kind([4, 5, 6]))
    assert_array_equal(record.u, np.array([1.0, 2, 3]), strict=True)
    assert_array_equal(record.outputs, np.array([[4.0], [5], [6]]), strict=True)
    assert (record.input_names, record.output_names, record.dt) == (("u",), ("y",), None)


@pytest.mark.parametrize(
    "y",
    [
        [1, np.nan, 3],
        [1, None, 3],
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        pd.Series([1, None, 3], dtype="Int64"),
        pl.Series([1, None, 3]),
    ],
)
def test_a_missing_sample_is_nan(y):
    assert_array_equal(dn.Record(None, y).y, [1, np.nan, 3])


def test_a_record_is_a_frozen_copy():
    u = np.zeros(3)
    record = dn.Record(u, u)
    u[0] = 1
    assert not record.u.any()
    with pytest.raises(ValueError, match="read-only"):
        record.y[0] = 1
    with pytest.raises(FrozenInstanceError):
        record.dt = 2


@pytest.mark.parametrize("u", [None, np.empty((10, 0))])
def test_a_time_series_needs_no_dummy_input(u):
    record = dn.Record(u, VALUES[:, :2])
    assert (record.u, record.inputs.shape) == (None, (10, 0))
    assert repr(record[2:]) == "Record(8 samples, no input → y1, y2)"


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_lend_their_names_unless_others_are_given(frame):
    table = frame(dict(zip("abc", VALUES.T, strict=True)))
    assert repr(dn.Record(table[["b", "a"]], table["c"])) == "Record(10 samples, b, a → c)"
    assert dn.Record(None, table["c"], output_names="level").output_names == ("level",)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"u": [1, 2]}, "u has 2 samples and y has 3"),
        ({"u": [[1, 2, 3]]}, "time runs along the first axis"),
        ({"u": [1, np.inf, 3]}, "u has an infinite value in row 1"),
        ({"y": [1j, 2, 3]}, "y must be an array of real numbers"),
        ({"y": ["a", "b", "c"]}, "y must be an array of real numbers"),
        ({"y": [[1], [2, 3], [4]]}, "y must be an array of real numbers"),
        ({"u": np.arange(3).astype("M8[s]")}, "u must be an array of real numbers"),
        ({"y": np.ones((3, 1, 1))}, r"not \(3, 1, 1\)"),
        ({"y": 1.0}, "must have shape"),
        ({"u": [], "y": []}, "no samples"),
        *[({"dt": dt}, "positive number") for dt in (0, -1, np.nan, np.inf, "1")],
        ({"input_names": ["a", "b"]}, "1 channel"),
        ({"output_names": [""]}, "needs as many names"),
        ({"input_names": "y"}, "must differ"),
    ],
)
def test_bad_signals_are_refused_with_the_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        dn.Record(**{"u": [1, 2, 3], "y": [4, 5, 6]} | changes)


@given(st.integers(-10, 4), st.integers(5, 20), st.integers(1, 4))
def test_a_slice_keeps_the_names_and_scales_the_sample_time(start, length, step):
    rows = slice(start, start % 10 + length, step)
    part = dn.Record(VALUES[:, :2], VALUES[:, 2], 0.5, output_names="level")[rows]
    assert_array_equal(np.c_[part.u, part.y], VALUES[rows])
    assert (part.dt, part.output_names) == (0.5 * step, ("level",))


def test_a_single_index_is_refused():
    with pytest.raises(TypeError, match="slice"):
        dn.Record(None, VALUES)[3]


@given(st.permutations(range(3)), st.permutations(range(3)))
def test_records_take_the_channel_order_of_the_first(inputs, outputs):
    def record(i, o):
        names = {"input_names": ["abc"[k] for k in i], "output_names": ["pqr"[k] for k in o]}
        return dn.Record(VALUES[:, i], -VALUES[:, o], **names)

    _, second = as_records(iter([record([0, 1, 2], [0, 1, 2]), record(inputs, outputs)]))
    assert repr(second) == "Record(10 samples, a, b, c → p, q, r)"
    assert_array_equal(np.c_[second.u, second.y], np.c_[VALUES, -VALUES])


def test_unnamed_channels_go_by_position_and_a_rounded_sample_time_fits():
    matched = dn.Record(VALUES[:, :2], VALUES[:, 2], 0.001333).matched(("b", "a"), ("c",), 1 / 750)
    assert matched.input_names == ("b", "a")
    assert_array_equal(np.c_[matched.u, matched.y], VALUES)


def test_records_of_different_kinds_are_refused():
    def record(dt=None, name="force"):
        return dn.Record([1, 2], [3, 4], dt, input_names=name)

    with pytest.raises(ValueError, match="sample time is dt=2, but 1 is expected"):
        as_records([record(), record(1), record(2)])
    with pytest.raises(ValueError, match=r"\['force'\], but found 1: \['heat'\]"):
        as_records([record(), record(name="heat")])
    with pytest.raises(ValueError, match="found 0"):
        as_records([record(), dn.Record(None, [3, 4])])
    with pytest.raises(ValueError, match="empty"):
        as_records([])
    with pytest.raises(TypeError, match=r"Record\(u, y\)"):
        as_records((VALUES, VALUES))


@pytest.mark.parametrize("names", [("B", "A"), ("b [N]", "a [V]"), ("run/b", "run/a")])
def test_channels_match_in_any_spelling_of_their_names(names):
    record = dn.Record(VALUES[:, :2], VALUES[:, 2], input_names=names)
    assert_array_equal(record.matched(("a", "b"), ("y",), None).u, VALUES[:, [1, 0]])


def test_a_name_in_another_place_rules_out_a_match_by_position():
    record = dn.Record(VALUES[:, :2], VALUES[:, 2], input_names=("U2", "x"))
    with pytest.raises(ValueError, match="expected 2 input"):
        record.matched(("u1", "u2"), ("y",), None)
