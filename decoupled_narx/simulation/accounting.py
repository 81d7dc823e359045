"""The account of a model's branches: measured on its training data, or else on a probe."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.excerpts import take_excerpts
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import rms
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.model.account import Account, Role
from decoupled_narx.model.definition import Definition
from decoupled_narx.simulation.evaluator import pack
from decoupled_narx.simulation.linear_paths import LinearPaths
from decoupled_narx.simulation.recursion import DivergenceError, run
from decoupled_narx.simulation.roles import read_roles
from decoupled_narx.simulation.running import Simulator
from decoupled_narx.simulation.segments import Segments
from decoupled_narx.simulation.stimulus import probe_branches, take_stretch

_MOST_SAMPLES, _POINTS = 100_000, 4000
_ROUNDING, _DIVERGED = 1e-15, 1e6  # errors, relative to the outputs' spread

_probed: WeakKeyDictionary[Definition, Account] = WeakKeyDictionary()


def account_of(model: Definition) -> Account:
    """The account that `model` was fitted with, or else one from a probe, which has no rises."""
    f, coverage = model.function, model.coverage
    if f.kind == "coupled" or not f.branches:
        return Account()
    if coverage and coverage.account and len(coverage.account.roles) == len(f.branches):
        return coverage.account
    if model not in _probed:
        _probed[model] = _probe(f, model)
    return _probed[model]


def add_account[AnyModel: Definition](model: AnyModel, records: Sequence[Record]) -> AnyModel:
    """`model` with the account of its branches on `records`, to which it was fitted.

    There are no rises for a time series, or where the free run is no better than the mean.
    """
    f, coverage = model.function, model.coverage
    if f.kind == "coupled" or not f.branches or coverage is None:
        return model
    spread = coverage.output_spread[model.lags.output_columns]
    try:
        seen, error = _trace(model, take_excerpts(records, _MOST_SAMPLES), spread)
    except DivergenceError:  # not even one step ahead can be predicted, so a probe has to do
        return model
    paths = LinearPaths(f, model.lags, seen.regressors(seen.sample(_POINTS)) @ f.V)
    account = None
    if stimulus := take_stretch(f, seen):
        with suppress(DivergenceError):
            account = read_roles(paths, stimulus)
    account = account or _probe(f, model)
    if error is not None:
        roles = [
            replace(role, rise=_error(paths.without(i), seen, spread) / error - 1)
            for i, role in enumerate(account.roles)
        ]
        account = replace(account, roles=tuple(roles))
    return replace(model, coverage=replace(coverage, account=account))


def _probe(f: DecoupledFunction, model: Definition) -> Account:
    """The account of `f`, the map of `model`, on a probe. It says nothing if that overflows."""
    try:
        with np.errstate(all="ignore"):
            return read_roles(*probe_branches(f, model.lags, model.coverage))
    except DivergenceError, np.linalg.LinAlgError:
        return Account((Role(),) * len(f.branches))


def _trace(
    model: Definition, records: list[Record], spread: Array
) -> tuple[Segments, float | None]:
    """The free run with its error, if it follows `records`; else the one-step run and None."""
    simulator = Simulator(model)
    if model.lags.n_inputs:
        with suppress(DivergenceError):
            seen = simulator.trace(records, "simulation")
            if (error := _error(model.function, seen, spread)) < 1:
                return seen, error
    return simulator.trace(records, "prediction"), None


def _error(f: StaticMap, seen: Segments, spread: Array) -> float:
    """The RMS error of the free run of `f` from the starts of `seen`, in the outputs' `spread`."""
    done = run(pack(f), seen)
    if done.diverged is not None:
        return math.inf
    error = float(rms(((done.outputs - seen.targets) / spread).reshape(-1, 1))[0])
    return max(error, _ROUNDING) if error < _DIVERGED else math.inf
