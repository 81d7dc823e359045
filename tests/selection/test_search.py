"""How a search runs: its workers, and the ways in which it is cut short."""

import itertools

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import decoupled_narx as dn
from decoupled_narx.selection import workers
from decoupled_narx.selection.trials import Job
from decoupled_narx.simulation.squared_error import SquaredError
from tests.planted import planted_model, planted_record

RECORD = planted_record(planted_model("tanh", branches=1), 400, noise=0.02)


def searched(**options):
    return dn.identify(RECORD, **{"effort": 0.08, "n_jobs": 1} | options)


def assert_same(one, other):
    assert list(map(str, one.candidates)) == list(map(str, other.candidates))
    assert_allclose(one.model.simulate(RECORD), other.model.simulate(RECORD), atol=1e-9)


def follows(fit):
    return dn.fit_percent(RECORD.y, fit.model.simulate(RECORD)) > 80


def failing(monkeypatch, error, when):
    """Make the training of a candidate raise `error` whenever ``when(job, calls so far)``."""
    trained, calls = Job.train, itertools.count()

    def flawed(job, records):
        if when(job, next(calls)):
            raise error
        return trained(job, records)

    monkeypatch.setattr(Job, "train", flawed)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_one_seed_gives_one_model_with_any_workers(backend):
    with joblib.parallel_config(backend):
        assert_same(searched(n_jobs=2), searched())


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_dask_cluster_gives_the_same_model():
    distributed = pytest.importorskip("distributed")
    local = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with (
        distributed.LocalCluster(**local) as cluster,
        distributed.Client(cluster),
        distributed.get_task_stream() as stream,
        joblib.parallel_config("dask"),
    ):
        fit = searched(n_jobs=-1)
    assert len(stream.data) >= len(fit.candidates)
    assert_same(fit, searched())


def test_more_effort_tries_more():
    assert len(searched(effort=0.2).candidates) > len(searched().candidates)


def test_a_failing_candidate_is_listed_and_the_search_goes_on(monkeypatch):
    failing(
        monkeypatch, np.linalg.LinAlgError("no luck"), lambda job, _: len(job.structure.lags) == 3
    )
    fit = searched()
    assert "diverged" in fit.table() and "no luck" in fit.table()
    assert follows(fit)


def test_a_bug_in_a_candidate_surfaces(monkeypatch):
    failing(monkeypatch, IndexError("a bug"), lambda job, _: len(job.structure.lags) == 3)
    with pytest.raises(IndexError, match="a bug"):
        searched()


def test_given_branches_are_never_dropped_in_silence(monkeypatch):
    assert "No nonlinear model was tried" in str(searched(branches=1, time_limit=1e-9))
    failing(monkeypatch, np.linalg.LinAlgError("no luck"), lambda job, _: job.structure.branches)
    with pytest.raises(ValueError, match="no luck"):
        searched(branches=1)


def test_if_every_candidate_fails_the_cause_is_given(monkeypatch):
    failing(monkeypatch, np.linalg.LinAlgError("no luck"), lambda job, calls: True)
    with pytest.raises(ValueError, match="no model could be fitted: no luck"):
        searched()


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_keeps_the_best_model_so_far(monkeypatch, n_jobs):
    failing(monkeypatch, KeyboardInterrupt, lambda job, calls: calls == 40)
    fit = searched(effort=0.3, n_jobs=n_jobs)
    assert fit.status == "interrupted"
    assert len(fit.candidates) <= 10 and follows(fit)


def test_ctrl_c_before_any_model_is_passed_on(monkeypatch):
    failing(monkeypatch, KeyboardInterrupt, lambda job, calls: True)
    with pytest.raises(KeyboardInterrupt):
        searched()


@pytest.mark.parametrize("limit", [1e-9, 3.0])
def test_a_time_limit_ends_the_search_with_a_model(monkeypatch, limit):
    ticks = itertools.count()
    monkeypatch.setattr(workers.time, "time", lambda: next(ticks) / 100)
    fit = searched(effort=100, time_limit=limit)
    assert next(ticks) / 100 < limit + 1.5
    assert fit.status == "time limit" and np.isfinite(fit.model.simulate(RECORD)).all()


def test_past_the_time_limit_no_training_forms_its_equations(monkeypatch):
    """One linearisation of a model with many outputs can take seconds. The summary needs one."""
    equations, calls = SquaredError.equations, []

    def counted(error, *arguments):
        calls.append(len(error.parameters))
        return equations(error, *arguments)

    monkeypatch.setattr(SquaredError, "equations", counted)
    dn.identify(planted_record(planted_model(outputs=20), 400), time_limit=1e-9, n_jobs=1)
    assert np.count_nonzero(calls) == 1


@pytest.mark.parametrize("progress", [True, None])
def test_the_bar_shows_when_asked_and_not_in_a_pipe(progress, capsys):
    searched(progress=progress)
    assert ("identify" in capsys.readouterr().err) == bool(progress)
