"""`identify`: from records to a model, choosing whatever is left open."""

import math
import time
from dataclasses import replace

import numpy as np

from decoupled_narx.base.arrays import magnitude, one_of, whole_number
from decoupled_narx.base.choices import Family, Init, Loss
from decoupled_narx.base.threads import single_threaded_blas
from decoupled_narx.data.lags import LagSpec
from decoupled_narx.data.record import Record, Records, as_records
from decoupled_narx.estimation.finishing import Finisher
from decoupled_narx.estimation.fit import Fit
from decoupled_narx.estimation.search_report import add_search_report
from decoupled_narx.fitting.training import Training
from decoupled_narx.narx import Model
from decoupled_narx.selection.contest import Contest
from decoupled_narx.selection.final_fit import refit_chosen
from decoupled_narx.selection.plan import make_plan
from decoupled_narx.selection.runner import progress_bar
from decoupled_narx.selection.search import search
from decoupled_narx.selection.space import Options, Space
from decoupled_narx.selection.workers import Clock, checked_jobs, pool

_SEARCH_TIME = 0.7  # the part of a time limit that is not kept for the last fit
_START_UP = 10  # seconds of a time limit from which it pays to start processes


def identify(
    records: Records,
    *,
    output_lags: LagSpec | None = None,
    input_lags: LagSpec | None = None,
    noise_lags: LagSpec = 0,
    states: int | None = None,
    hysteresis: bool | None = None,
    rate_independent: bool = False,
    branches: int | None = None,
    basis: Family | None = None,
    degree: int | None = None,
    knots: int | None = None,
    loss: Loss | None = None,
    horizon: int = 1,
    init: Init | Model | None = None,
    shooting: int | bool | None = None,
    shrinkage: float = 1.0,
    prune: bool = False,
    clean: bool = True,
    validation: Records | None = None,
    effort: float = 1.0,
    time_limit: float | None = None,
    n_jobs: int = -1,
    progress: bool | None = None,
    seed: int = 0,
) -> Fit:
    """Fit a decoupled model. Whatever is not given is chosen by held-out free-run error.

    Parameters
    ----------
    records : Record or list of Record
        The measurements. All records have the same channels and sample time.
    output_lags, input_lags, noise_lags : int, list or list of lists, optional
        ``output_lags=6`` means y(t-1)…y(t-6), and ``input_lags=4`` means u(t)…u(t-4). A list
        names the lags one by one, and a list of lists gives them per channel. `noise_lags` are
        lags of the one-step error, and work like `output_lags`; there are none by default.
    states : int, optional
        The number of hidden states. With some, there are no output lags unless they are given.
        Unset, it is chosen; it is 0 if lags, a way to `init` or the prediction loss is given.
    hysteresis : bool, optional
        Whether the model has memory elements. Unset, they are tried where `states` would be
        chosen, unless `branches` is 0.
    rate_independent : bool
        Whether the output is to depend on the inputs' path alone. There are then no lags or
        states, and neither the records nor the model need a sample time.
    branches : int, optional
        The number of branches; 0 gives a linear model.
    basis : {"polynomial", "spline", "tanh"}, optional
        The family of the branches.
    degree : int, optional
        The degree of polynomial branches.
    knots : int, optional
        The number of inner knots of spline branches.
    loss : {"prediction", "simulation"}, optional
        Whether to minimise the prediction error or the free-run error.
    horizon : int
        How many samples ahead the prediction loss looks.
    init : str or Model, optional
        How the first branches are found: by a method of `decouple` on the coupled model
        ("hessian", "hessian-polynomial", "jacobian", "jacobian-polynomial", "joint"), by forward
        selection among many directions ("greedy"), or at "random". By default starts are raced.
        A model is the start itself, and its structure is the default. A coupled one is decoupled
        through its Jacobian tensor.
    shooting : int or bool, optional
        The segment length for multiple shooting; True for a default length, False for none. By
        default it steps in if one long run diverges or stalls.
    shrinkage : float
        Multiplies the shrinkage towards the linear model that the data choose; 0 turns it off.
    prune : bool
        Whether to remove, at the end, the branches and regressors that BIC does not warrant.
    clean : bool
        Whether to leave out wild samples and take off drift. `Fit.notes` tells of any.
    validation : Record or list of Record, optional
        Records to choose on, in place of held-out blocks. The last fit uses them too.
    effort : float
        Multiplies the work that the search and the last fit may take.
    time_limit : float, optional
        Stop after about this many seconds. The result then depends on the machine.
    n_jobs : int
        How many fits run at once; -1 uses every core. It does not change the result.
    progress : bool, optional
        Whether to show a progress bar; by default in terminals and notebooks.
    seed : int
        Decides everything random.

    Returns
    -------
    Fit
        After Ctrl-C, it holds the best model so far.

    Examples
    --------
    >>> import numpy as np
    >>> from decoupled_narx import Record
    >>> u = np.random.default_rng(0).normal(size=400)
    >>> fit = identify(Record(u, np.tanh(u)), output_lags=0, input_lags=0, branches=1, basis="tanh")
    >>> fit.model.simulate([0.5]).round(3)
    array([0.462])
    """
    began = time.time()
    for name, switch in ("rate_independent", rate_independent), ("clean", clean):
        one_of(switch, name, (True, False))
    if rate_independent:
        records, validation = _drop_time(records), validation and _drop_time(validation)
    given = init.matched(records) if isinstance(init, Model) else as_records(records)
    own = [] if validation is None else as_records([*given, *as_records(validation)])[len(given) :]
    options = Options(
        output_lags,
        input_lags,
        noise_lags,
        states,
        hysteresis,
        rate_independent,
        branches,
        basis,
        degree,
        knots,
        loss,
        horizon,
        shooting,
    )
    space = (
        Space.around(init, given, options)
        if isinstance(init, Model)
        else Space.of(given, options, init)
    )
    limit = math.inf if time_limit is None else magnitude(time_limit, "time_limit", zero=False)
    clock = Clock(began + _SEARCH_TIME * limit)
    shrinkage, n_jobs = magnitude(shrinkage, "shrinkage"), checked_jobs(n_jobs)
    how = Training(shrinkage=shrinkage, shrink_linear=space.has_open_lags, monitor=clock)
    rng = np.random.default_rng(whole_number(seed, "seed"))
    effort = magnitude(effort, "effort", zero=False)

    plan = make_plan(given, own, space, effort, clean)
    finisher = Finisher(plan.records, how, prune, init if isinstance(init, Model) else None)
    workers = pool(n_jobs, processes=plan.has_many_small_fits and limit > _START_UP)
    with single_threaded_blas(), workers, progress_bar(progress) as bar:
        contest = Contest(plan.budget, how, shooting, clock, workers, bar, rng, plan=plan)
        chosen, trained = contest.search_and_refit(
            lambda: search(contest, space), lambda: refit_chosen(contest, space), began + limit
        )
        model, trained, structure = finisher.finish(trained, chosen.structure)
        fit = Fit.of(model, trained, str(structure), plan.unaveraged)
        return add_search_report(fit, chosen, contest, space, finisher)


def _drop_time(records: Records) -> list[Record]:
    """`records` without their sample times, which then need not agree."""
    several = [records] if isinstance(records, Record) else records
    return [replace(own, dt=None) if isinstance(own, Record) else own for own in several]
