"""Workbooks, MATLAB, HDF5 and NumPy files, and data frames."""

import h5py
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import scipy.io
from numpy.testing import assert_array_equal

import decoupled_narx as dn

U, Y = np.random.default_rng(0).normal(size=(2, 12)).round(6)


def write_workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on run", 4])
    sheet = book.create_sheet("run")
    for row in [[], ["Rig 4"], ["U", "Y"], ["N", "m"], *zip(U, Y, strict=True)]:
        sheet.append([None, *row])
    book.save(path)
    return book


def write_hdf5(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["run/u"], file["run/y"], file["run/fs"] = U[None], Y[:, None], [[50.0]]


def write_matlab_73(path):
    write_hdf5(path)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


WRITERS = {
    "run.xlsx": write_workbook,
    "run.h5": write_hdf5,
    "v73.MAT": write_matlab_73,
    "rows.mat": lambda path: scipy.io.savemat(path, {"u": U[None], "y": Y, "note": "rig"}),
    "struct.mat": lambda path: scipy.io.savemat(path, {"run": {"u": U, "y": Y}}),
    "run.npz": lambda path: np.savez(path, u=U, y=Y, notes={"pickled": True}),
    "fields.npy": lambda path: np.save(path, np.rec.fromarrays([U, Y], names="u,y")),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats(tmp_path, name):
    WRITERS[name](tmp_path / name)
    record = dn.read_record(tmp_path / name, ["u"], ["y"], rows=slice(2, None))
    assert_array_equal([record.u, record.y], [U[2:], Y[2:]])
    with pytest.raises(ValueError, match=r"no column 'x'.*[yY]'"):
        dn.read_record(tmp_path / name, "x", "y")


@pytest.mark.parametrize("share", [0, 0.1, 0.6])
@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_named(tmp_path, name, share):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=name):
        dn.read_record(path, "u", "y")


def test_hdf5_paths_and_a_stored_rate(tmp_path):
    write_hdf5(tmp_path / "run.h5")
    record = dn.read_record(tmp_path / "run.h5", "run/u", "run.y", rate="run/fs")
    assert (record.input_names, record.output_names, record.dt) == (("run/u",), ("run.y",), 0.02)


def test_sheets_and_spreadsheet_errors(tmp_path):
    path = tmp_path / "run.xlsx"
    book = write_workbook(path)
    book.copy_worksheet(book["run"])["C7"] = "#DIV/0!"
    book.save(path)
    with pytest.raises(ValueError, match="choose one with sheet="):
        dn.read_record(path, "u", "y")
    with pytest.raises(ValueError, match="row 7, column 'y': '#DIV/0!'"):
        dn.read_record(path, "u", "y", sheet="run Copy")
    assert_array_equal(dn.read_record(path, 0, 1, sheet="run").y, Y)


@pytest.mark.parametrize("matrix", [np.c_[U, Y], np.c_[U, Y].T])
def test_matrices_lie_either_way(tmp_path, matrix):
    np.save(tmp_path / "run.npy", matrix)
    record = dn.read_record(tmp_path / "run.npy", 0, 1)
    assert_array_equal([record.u, record.y], [U, Y])
    whole = dn.read_record({"pose": matrix}, outputs="pose")
    assert whole.output_names == ("pose[0]", "pose[1]")
    assert_array_equal(dn.read_inputs({"pose": matrix}, "pose[1]").u, whole.y[:, 1])


def test_a_matrix_in_a_struct_goes_by_each_of_its_names(tmp_path):
    scipy.io.savemat(tmp_path / "run.mat", {"d": {"u": np.c_[U, Y]}})
    for name in "d.u", "d/u", "u":
        assert_array_equal(dn.read_inputs(tmp_path / "run.mat", name).u, np.c_[U, Y])
        assert_array_equal(dn.read_inputs(tmp_path / "run.mat", f"{name}[1]").u, Y)


def test_masked_and_marked_samples_are_missing():
    values = np.array([1, -9999, 3])
    for y in np.ma.masked_equal(values, -9999), np.ma.masked_equal(np.c_[values, values], -9999):
        assert_array_equal(dn.read_record({"y": y}, outputs=0).y, [1, np.nan, 3])
    assert_array_equal(dn.read_record({"y": values}, outputs="y", missing=-9999).y, [1, np.nan, 3])


def test_hdf5_attributes_and_links(tmp_path):
    with h5py.File(path := tmp_path / "run.h5", "w") as file:
        file["raw/y"], file["raw/time"] = np.array([10, -9999, 30], "i2"), [0, 5, 10]
        file["raw/y"].attrs.update(_FillValue=[-9999], scale_factor=0.5, add_offset=1, units=b"mm")
        file["raw/time"].attrs["units"] = "minutes since 2026-01-01"
        for name, target in {
            "level": "/raw/y",
            "latest": "/raw",
            "raw/up": "/",
            "x": "/no",
        }.items():
            file[name] = h5py.SoftLink(target)
    for name in "y", "raw/y", "latest/y", "level":
        record = dn.read_record(path, outputs=name, time="time")
        assert_array_equal(record.y, [6, np.nan, 16])
        assert (record.units, record.dt, record.time_unit) == ({name: "mm"}, 5, "minutes")


@pytest.mark.parametrize("kind", ["table", "datetime", "string", "categorical", "empty"])
def test_matlab_objects_are_refused_by_name(tmp_path, kind):
    write_matlab_73(path := tmp_path / "run.mat")
    with h5py.File(path, "r+") as file:
        file["x"] = np.array([[0xDD000000, 2, 1, 1, 1, 1]], "u4")
        marks = {"MATLAB_class": np.bytes_(kind), "MATLAB_object_decode": 3}
        file["x"].attrs.update({"MATLAB_empty": 1} if kind == "empty" else marks)
    for name in "x", "x.force":
        with pytest.raises(ValueError, match=rf"'x'.*{kind}.*cannot be read"):
            dn.read_inputs(path, name)
    assert_array_equal(dn.read_inputs(path, "u").u, U)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "run.npy", np.array([{}, 1], dtype=object))
    with pytest.raises(ValueError, match="Object arrays cannot be loaded"):
        dn.read_record(tmp_path / "run.npy", outputs=0)


@pytest.mark.parametrize(
    ("y", "message"),
    [(Y * 1j, "row 0, column 'y'"), (np.ones((12, 2, 2)), "vector or a matrix"), (Y[1:], "has 11")],
)
def test_arrays_that_are_no_signal(y, message):
    with pytest.raises(ValueError, match=message):
        dn.read_record({"u": U, "y": y}, "u", "y")


def test_separate_files_and_several_records(tmp_path):
    for run in (1, 2):
        scipy.io.savemat(tmp_path / f"u{run}.mat", {f"u_run{run}": run * U})
        np.savetxt(tmp_path / f"y{run}.txt", run * Y)
    records = dn.read_record(
        sorted(tmp_path.glob("y*")), 0, 0, inputs_from=sorted(tmp_path.glob("u*")), dt=0.5
    )
    assert [repr(record) for record in records] == ["Record(12 samples, u → y, dt=0.5)"] * 2
    assert_array_equal([records[1].u, records[1].y], [2 * U, 2 * Y])


def test_separate_files_must_share_their_time():
    t = np.arange(12)
    with pytest.raises(ValueError, match="another time in row 0"):
        dn.read_record({"t": t, "y": Y}, "u", "y", time="t", inputs_from={"t": t + 1, "u": U})


TIMES = pd.date_range("2026-03-29 01:59:59", periods=12, freq="250ms", tz="Europe/Brussels")


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"t": TIMES, "u": pd.array([None, *U[1:]], "Float64"), "y": Y}),
        pd.DataFrame({"u": [None, *map(str, U[1:])], "y": Y}, (TIMES - TIMES[0]).rename("t")),
        pl.DataFrame({"t": list(TIMES.to_pydatetime()), "u": [None, *U[1:]], "y": Y}),
        pl.LazyFrame({"t": np.arange(12) / 4, "u": [None, *U[1:]], "y": Y}),
    ],
)
def test_frames(frame):
    record = dn.read_record(frame, "u", "y", time="t")
    assert_array_equal([record.u, record.y], [[np.nan, *U[1:]], Y])
    assert record.dt == 0.25
