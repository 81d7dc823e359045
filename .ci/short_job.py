"""A short job that passes through every dependency. It writes to the current folder."""

import runpy
from pathlib import Path

import casadi
import control
import h5py
import joblib
import numpy as np
import openpyxl
import scipy.io
from distributed import Client
from sklearn.model_selection import TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import decoupled_narx as dn
from decoupled_narx.cli import main

f = dn.DecoupledFunction([[1], [0], [0]], [[1]], [[0, 0, 0, -0.05]], [[1.2, -0.5, 0.2]])
u = np.random.default_rng(0).normal(size=500)
y = dn.Model(dn.Lags.of(2, [1]), f).simulate(u)

signals = {"time": 0.5 * np.arange(len(u)), "u": u, "y": y}
dn.write_csv("run.csv", signals)
np.savez("run.npz", **signals)
scipy.io.savemat("run.mat", signals)
with h5py.File("run.h5", "w") as file:
    file.update(signals)
workbook = openpyxl.Workbook()
for row in [list(signals), *np.column_stack(list(signals.values())).tolist()]:
    workbook.active.append(row)
workbook.save("run.xlsx")
for suffix in "csv", "npz", "mat", "h5", "xlsx":
    record = dn.read_record(f"run.{suffix}", inputs="u", outputs="y", time="time")
    assert record.dt == 0.5
    np.testing.assert_allclose(record.y, y)
Path("days.csv").write_text("time,y\n" + "".join(f"Jan {day} 2020,{day}\n" for day in range(1, 9)))
assert dn.read_record("days.csv", outputs="y", time="time").dt == 86_400

lags = {"output_lags": 2, "input_lags": [1]}
assert dn.score(dn.identify(record, effort=0.1, n_jobs=2).model, record).fit["y"] > 95
coupled = dn.fit_coupled(record, **lags, degree=3)
assert dn.score(coupled, record).fit["y"] > 99
with Client(processes=False, dashboard_address=None), joblib.parallel_config(backend="dask"):
    spline = dn.identify(record, **lags, basis="spline", effort=0.1, n_jobs=2).model
assert dn.score(spline, record).fit["y"] > 95

for line in (
    "fit run.csv --input u --output y --time time --output-lags 2 --input-lags 1-1 --branches 1"
    " --degree 3 --progress --out model.json",
    "simulate model.json run.csv --out simulated.csv",
    "report model.json run.csv",
    *(f"export model.json --out plant{kind.suffix}" for kind in dn.export.FORMATS.values()),
):
    main(line.split(), standalone_mode=False)
model = dn.load("model.json")
assert dn.score(model, record).fit["y"] > 99
assert "data:image" in Path("model.html").read_text("utf-8")

expected, rest = model.simulate(u), np.zeros(len(dn.StateSpace(model)))
_, outputs = casadi.Function.load("plant.casadi").mapaccum(len(u))(rest, u)
np.testing.assert_allclose(outputs.full().ravel(), expected, atol=1e-9)
response = control.input_output_response(runpy.run_path("plant.py")["system"], signals["time"], u)
np.testing.assert_allclose(response.outputs, expected, atol=1e-9)
assert max(abs(dn.export.to_control_linear(model, u=0).poles())) < 1

pipeline = make_pipeline(StandardScaler(), dn.export.NARXRegressor(**lags, branches=0))
scoring, folds = dn.export.neg_free_run_rmse, TimeSeriesSplit(2)
assert cross_val_score(pipeline, u[:, None], y, scoring=scoring, cv=folds).min() > -0.2 * y.std()
print("The short job passed.")
