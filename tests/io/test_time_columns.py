"""Time columns: the sample time, gaps and refusals."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import decoupled_narx as dn


def read(t, **options):
    return dn.read_record({"t": t, "y": np.arange(len(t))}, outputs="y", time="t", **options)


@pytest.mark.parametrize("seed", range(60))
def test_dropped_samples_become_gaps(seed):
    rng = np.random.default_rng(seed)
    dt = 10 ** rng.uniform(-4, 2)
    kept = np.flatnonzero(np.r_[True, rng.random(rng.integers(50, 2000)) > rng.uniform(0, 0.2)])
    t = dt * (kept + rng.uniform(0, 1e4) + rng.choice([0, 0.03]) * rng.uniform(-1, 1, len(kept)))
    record = read(t.round(int(np.ceil(-np.log10(dt / 5))) + rng.integers(6)))
    assert record.dt == pytest.approx(dt, rel=1e-3)
    assert_array_equal(np.flatnonzero(~np.isnan(record.y)), kept)


@pytest.mark.parametrize("rate", [3, 60, 300, 400, 512, 610.35, 750, 1000, 2000, 51200])
@pytest.mark.parametrize("spelling", ["%.3f", "%.4f", "%.5g", "%g"])
def test_rounded_stamps_are_regular(rate, spelling):
    record = read([spelling % (k / rate) for k in range(9000)])
    assert (len(record), record.dt) == (9000, pytest.approx(1 / rate, rel=1e-3))


@pytest.mark.parametrize("t", [np.arange(300_000, dtype="f4") / 750, 1.8e9 + np.arange(999) / 750])
def test_stamps_short_of_bits_are_regular(t):
    record = read(t)
    assert (len(record), record.dt) == (len(t), pytest.approx(1 / 750))


def test_one_dropped_sample_is_not_taken_for_rounding():
    record = read(np.delete(np.arange(1000), 500) / 1000)
    assert (np.flatnonzero(np.isnan(record.y)).tolist(), record.dt) == ([500], 0.001)


@pytest.mark.parametrize("n", [4, 6, 10, 20, 50, 100, 1000])
@pytest.mark.parametrize("rate", [450, 512, 666, 750, 850, 900, 950, 980, 999])
@pytest.mark.parametrize("start", [0, 0.0003, 17.0007])
def test_rounding_never_becomes_a_gap_in_silence(caplog, n, rate, start):
    t = (start + np.arange(n) / rate).round(3)
    assert len(read(t, rate=rate)) == n
    assert not caplog.text
    try:
        assert len(read(t)) == n or "may be rounding or a dropped sample" in caplog.text
    except ValueError as error:
        assert "give dt=" in str(error)


@pytest.mark.parametrize("dropped", [[1], [18], [3, 10, 16], [2, 6, 10, 14, 17]])
def test_a_gap_never_becomes_rounding_in_silence(caplog, dropped):
    t = np.delete(np.arange(20), dropped) / 1000
    assert np.flatnonzero(np.isnan(read(t, rate=1000).y)).tolist() == dropped
    assert len(read(t / 4)) == 20  # the stamps' digits are finer than their steps
    assert not caplog.text
    read(t)
    assert f"step in row {dropped[0]} may be rounding" in caplog.text


def test_date_serial_numbers_are_days_and_say_so(caplog):
    assert read(np.arange(30_000, 90_000, 60)).dt == 60
    assert not caplog.text
    assert read((46095.5 + np.arange(200) / 1440).round(6)).dt == pytest.approx(1 / 1440, rel=1e-5)
    assert "the sample time is in days" in caplog.text


def test_a_gap_among_coarse_stamps_needs_the_rate():
    t = np.delete(np.arange(3000) / 750, [700, 701, 2000]).round(3)
    with pytest.raises(ValueError, match="give dt="):
        read(t)
    assert np.flatnonzero(np.isnan(read(t, rate=750).y)).tolist() == [700, 701, 2000]


def test_dt_tells_even_drops_from_rounding():
    t = np.delete(np.arange(1000), np.s_[5::50]) / 1000
    with pytest.raises(ValueError, match="rounding or dropped samples; give dt="):
        read(t)
    assert np.isnan(read(t, dt=0.001).y).sum() == 20
    assert len(read((np.arange(1000) / 980).round(3), rate=980)) == 1000


@pytest.mark.parametrize(
    ("t", "options", "message"),
    [
        ([0, 1, 2, 1.5, 4], {}, "backwards in row 3"),
        ([0, 1, 2, 2, 3], {}, "stands still in row 3"),
        ([0, 1, 2, 3.4, 4.4, 5.4], {}, "irregular in row 3"),
        (np.r_[0:50, 50:100:1.1], {}, "irregular in row 50"),
        ([0, 1, 2, 1e15, 1e15 + 1], {}, "jumps by 1e\\+15 in row 3"),
        ([0, 1, np.nan, 3], {}, "row 2, column 't'"),
        (["10:00:00", "soon", "10:00:02"], {}, "row 1, column 't': 'soon'"),
        ([0, 1, 2], {"dt": 0.5}, "sample time is 1, not the given 0.5; leave out dt="),
        ([0, 1, 2], {"dt": 2}, "sample time is 1, not the given 2; leave out dt="),
        (["01/02/2026", "02/02/2026", "03/02/2026"], {}, "give day_first"),
    ],
)
def test_bad_time_is_refused(t, options, message):
    with pytest.raises(ValueError, match=message):
        read(t, **options)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S.%f",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M:%S.%f+05:30",
        "%d.%m.%Y %H:%M:%S,%f",
        "%d/%m/%y %H:%M:%S.%f",
        "%m/%d/%Y %I:%M:%S.%f %p",
        "%d-%b-%Y %H:%M:%S.%f",
        "%B %d, %Y %H:%M:%S.%f",
    ],
)
def test_time_stamps_across_midnight(tmp_path, spelling):
    start = datetime(2026, 1, 31, 23, 59, 59)
    rows = [f"{start + timedelta(seconds=k / 2):{spelling}};{k}" for k in (0, 1, 2, 4, 5)]
    (tmp_path / "run.csv").write_text("\n".join(["t;y", *rows]))
    found = dn.read_inputs(tmp_path / "run.csv", "y", time="t")
    assert found.dt == 0.5
    assert_array_equal(found.u, [0, 1, 2, np.nan, 4, 5])


def test_other_clocks():
    assert read(["01/02/2026", "02/02/2026", "03/02/2026"], day_first=True).dt == 86_400
    assert read(["23:59:58", "23:59:59", "00:00:00"]).dt == 1
    assert read(["59:59.0", "59:59.5", "00:00.0"]).dt == 0.5
    assert read(["24:59:59", "25:00:00", "25:00:01"]).dt == 1
    assert read(["11:59 AM", "12:00 PM", "12:01 PM"]).dt == 60
    assert read(["00:59.5", "01:00.0", "01:00.5"]).dt == 0.5
    assert read(["2026-03-29 01:59+01:00", "2026-03-29 03:00+02:00"]).dt == 60


@pytest.mark.parametrize(
    ("spelling", "start", "step"),
    [
        ("%d.%m.%Y", "2026-01-03", "1D"),
        ("%m.%d.%Y", "2026-03-01", "1D"),
        ("%y/%m/%d", "2026-01-10", "1D"),
        ("%d/%m/%y %H:%M", "2026-01-10 20:00", "1h"),
        ("%y-%m-%d %H:%M:%S", "2026-01-10 20:00", "1h"),
        ("%d-%b-%y", "2026-01-10", "1D"),
        ("%M:%S", "2026-01-01 00:00:55", "1s"),
        ("%H:%M", "2026-01-01 23:55", "1min"),
        ("%b %d", "2026-02-25", "1D"),
        ("%b %d", "2028-02-25", "1D"),
        ("%d %B", "2026-12-28", "1D"),
        ("%a %b %d %H:%M:%S %Y", "2026-12-31 23:59:55", "1s"),
        ("%Y%m%d", "2026-01-28", "1D"),
        ("%Y%m%d%H%M", "2026-01-31 23:55", "1min"),
        ("%Y%m%dT%H%M%S", "2026-01-31 23:59:55", "1s"),
        ("%y%m%d", "2026-01-28", "1D"),
        ("%d%m%Y", "2026-01-28", "1D"),
        ("%H%M%S", "2026-01-01 09:59:55", "1s"),
        ("%H%M%S", "2026-01-01 00:00:55", "1s"),
        ("%H%M%S.%f", "2026-01-01 10:00:58", "500ms"),
    ],
)
def test_stamps_are_read_right_or_the_right_format_is_offered(tmp_path, spelling, start, step):
    stamps = pd.date_range(start, periods=10, freq=step).strftime(spelling)
    (path := tmp_path / "run.csv").write_text("t,y\n" + "".join(f"{t},1.5\n" for t in stamps))
    expected = (10, pd.Timedelta(step).total_seconds(), "s")
    try:
        found = dn.read_inputs(path, "y")
        assert (len(found.u), found.dt, found.time_unit) == expected
    except ValueError as error:
        assert f"time_format={spelling!r}" in str(error)
    found = dn.read_inputs(path, "y", time_format=spelling)
    assert (len(found.u), found.dt, found.time_unit) == expected


def test_a_time_of_day_takes_the_date_beside_it():
    run = {"Date": ["2026-01-01", "2026-01-01", "2026-01-03"], "y": [1, 2, 3]}
    record = dn.read_record(run | {"Time": ["00:00:00", "12:00:00", "00:00:00"]}, outputs="y")
    assert_array_equal(record.y, [1, 2, np.nan, np.nan, 3])


TIMES = pd.to_datetime([0, 2, 6, 8], unit="s")
Y = [1, 2, 3, 4]


@pytest.mark.parametrize(
    "source",
    [
        {"Time": [0, 2, 6, 8], "y": Y},
        {"a": {"t": [0, 1, 2, 3], "x": Y}, "b": {"t": [0, 2, 6, 8], "y": Y}},
        pd.DataFrame({"y": Y}, TIMES),
        pd.DataFrame({"y": Y}, TIMES.to_period("s")),
        pd.DataFrame({"y": Y}, pd.Index([0, 2, 6, 8], name="time")),
        pd.DataFrame({"when": TIMES.astype(str), "y": Y}),
        pd.DataFrame({"T": [0, 2, 6, 8], "y": Y}),
        pd.DataFrame({"T [s]": [0, 2, 6, 8], "y": Y}),
        pd.DataFrame({"y": Y, "t": [0, 2, 6, 8]}),
        pd.DataFrame({"point": Y, "Test Time (s)": [0, 2, 6, 8], "y": Y}),
        pd.DataFrame({"Run time": [0, 2, 6, 8], "y": Y}),
        pl.DataFrame({"y": Y, "logged": list(TIMES.to_pydatetime())}),
    ],
)
def test_time_is_used_unless_it_is_declined(source):
    record = dn.read_record(source, outputs="y")
    assert (record.dt, len(record)) == (2, 5)
    record = dn.read_record(source, outputs="y", time=False)
    assert (record.dt, record.y.tolist()) == (None, Y)


@pytest.mark.parametrize(
    "other",
    [
        {"T": [9, 7, 8, 6]},
        {"T": [20, 21, 23, 24]},
        {"t": [20.1, 20.4, 20.2, 20.5]},
        {"x": Y, "t": [20, 20.5, 21.5, 23.5]},
        {"t [°C]": [20, 21, 23, 24]},
        {"Rise time": [0.3, 0.2, 0.5, 0.1]},
        {"time": [np.nan] * 4},
        {"date": "2026-01-01"},
    ],
)
def test_what_only_sounds_like_time_is_left_alone(other):
    assert dn.read_record(pd.DataFrame(other | {"y": Y}), outputs="y").dt is None


@pytest.mark.parametrize("time", [{"time": [0, 20, 60, 80]}, {"t": [0, 1, 3, 4]}])
def test_a_given_step_may_be_in_another_unit_than_a_column_that_was_found(time):
    record = dn.read_record(time | {"y": Y}, outputs="y", rate=50)
    assert (record.dt, len(record)) == (0.02, 5)
    with pytest.raises(ValueError, match=r"sample time is 0\.1, not the given 0\.02.*time=False"):
        dn.read_record({"time": [0, 0.1, 0.2, 0.3], "y": Y}, outputs="y", rate=50)


def test_a_given_step_that_fits_in_no_unit_is_refused_with_the_true_one():
    with pytest.raises(ValueError, match=r"sample time is 0\.00133333, not the given 1;"):
        dn.read_record({"time": np.arange(4) / 750, "y": Y}, outputs="y", dt=1)


def test_a_chosen_signal_is_never_the_time():
    record = dn.read_record({"t": [0, 1, 3, 4], "y": Y}, "t", "y")
    assert (record.dt, record.u.tolist()) == (None, [0, 1, 3, 4])


@pytest.mark.parametrize(
    "time",
    [
        [0, 0.3, 5, 5.1, 9, 30, 30.7],
        [0, 3, 4, 9, 11, 12, 19, 25],
        [0, 1, 2, 0, 1, 2],
        np.r_[0:100, 100:200:5],
    ],
)
def test_the_uneven_time_of_a_cyclic_test_is_refused_and_can_be_ignored(time):
    run = {"time": time, "y": np.arange(len(time))}
    with pytest.raises(ValueError, match="time=False"):
        dn.read_record(run, outputs="y")
    assert_array_equal(dn.read_record(run, outputs="y", time=False).y, run["y"])


def test_stamps_are_counted_in_the_unit_that_is_asked_for():
    record = read(["10:00:00", "10:00:30", "10:01:00"], time_unit="min")
    assert (record.dt, record.time_unit) == (0.5, "min")


@pytest.mark.parametrize("n", [7, 12, 300])
@pytest.mark.parametrize("dt", [1, 2, 0.1, 0.001, 60])
def test_every_third_sample_dropped(n, dt):
    kept = np.flatnonzero(np.arange(n) % 3 < 2)
    record = read((dt * kept).round(3))
    assert record.dt == dt
    assert_array_equal(np.flatnonzero(~np.isnan(record.y)), kept)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("n", [30, 1000, 20_000])
def test_gaussian_jitter_of_stamps_or_of_steps(seed, n):
    jitter = np.random.default_rng(seed).normal(0, 0.05, n)
    for t in np.arange(n) + jitter, np.cumsum(1 + jitter):
        record = read(0.01 * t)
        assert (len(record), record.dt) == (n, 0.01)


@pytest.mark.parametrize("seed", range(20))
def test_uneven_samples_of_a_line_are_resampled_onto_it(seed):
    rng = np.random.default_rng(seed)
    t = 3 + np.cumsum(rng.uniform(0.2, 1, 200))
    run = {"time": t, "y": 2 * t}
    with pytest.raises(ValueError, match=r"resample=True.*time=False"):
        dn.read_record(run, outputs="y")
    assert_array_equal(dn.read_record(run, outputs="y", time=False).y, 2 * t)
    for dt in None, 0.25:
        record = dn.read_record(run, outputs="y", resample=True, dt=dt)
        np.testing.assert_allclose(record.y, 2 * np.arange(t[0], t[-1], dt or record.dt))


def test_resampling_invents_no_samples_in_an_outage_or_for_an_empty_cell():
    run = {"time": [0, 1, 2, 3, 3.5, 4, 12, 13], "y": [0, np.nan, 2, 3, 3.5, 4, 12, 13]}
    record = dn.read_record(run, outputs="y", resample=True)
    assert_array_equal(record.y, [0, np.nan, 2, 3, 4, *[np.nan] * 7, 12, 13])
