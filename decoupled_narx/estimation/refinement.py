"""Training a given model further, with its structure kept or pruned."""

from dataclasses import replace

from decoupled_narx.base.arrays import magnitude, one_of, whole_number
from decoupled_narx.base.choices import Loss
from decoupled_narx.base.threads import single_threaded_blas
from decoupled_narx.data.excerpts import take_excerpts
from decoupled_narx.data.record import Record, Records
from decoupled_narx.estimation.assembly import assemble_model, inherit_units
from decoupled_narx.estimation.fit import Fit
from decoupled_narx.estimation.fixing import Fixed, fix_coefficients
from decoupled_narx.fitting.objective import allowed_objectives, check_samples
from decoupled_narx.fitting.pruning import prune_map
from decoupled_narx.fitting.stabilization import stabilize
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.fitting.training import Trained, Training
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.model.pattern import FULL, Pattern
from decoupled_narx.model.stability import find_integrators, is_stable
from decoupled_narx.narx import Model
from decoupled_narx.optimize.solver import Status
from decoupled_narx.simplification.draft import describe_map
from decoupled_narx.simulation.recursion import DivergenceError
from decoupled_narx.simulation.running import Simulator
from decoupled_narx.starts.continuation import Continuation

_SAMPLES, _CLEARLY = 10_000, 1.5
_FEW_STEPS = 30  # with a lower limit, the caller wants only a touch on the model given


def refine(
    model: Model,
    records: Records,
    *,
    loss: Loss | None = None,
    horizon: int = 1,
    shooting: int | bool | None = None,
    shrinkage: float = 1.0,
    prune: bool = False,
    keep_zeros: bool = False,
    fixed: Fixed = (),
    max_iterations: int = 100,
    tolerance: float = 1e-5,
) -> Fit:
    """Train a coupled or decoupled model by Levenberg–Marquardt, starting from its parameters.

    Parameters
    ----------
    model : Model
        The start. A coupled model keeps its terms. If a decoupled one runs much worse than it
        predicts, a free-run fit also tries new branches in its directions, and keeps the better.
    records : Record or list of Record
    loss : {"prediction", "simulation"}, optional
        The free-run error by default; the prediction error with noise lags or a `horizon`.
    horizon : int
        How many samples ahead the prediction loss looks.
    shooting : int or bool, optional
        The segment length for multiple shooting; True for a default length, False for none. By
        default it steps in if one long run diverges or stalls.
    shrinkage : float
        Multiplies the shrinkage of the branches that the data choose; 0 turns it off.
    prune : bool
        Whether to remove the branches and regressors that BIC does not warrant.
    keep_zeros : bool
        Whether the model keeps its form: its zeros, in lags or in differences, its canonical
        states, and the coefficients that were fixed before. Use it on a model from `simplify`.
    fixed : dict or list, optional
        Coefficients that training leaves alone: a list of names, or a dict from names to values.
        ``("y", "u(t-1)")``, ``("y", "g1")`` and ``("y", "1")`` are terms of the equation of y.
        ``("g1", "u(t-1)")`` is a weight in the input x of branch 1, ``("g1", 3)`` is its
        coefficient of (x − center)³, and ``("g1", "shape")`` is all of its function.
    max_iterations : int
        The most steps.
    tolerance : float
        Training has converged when steps lower the cost by less than this fraction each.

    Returns
    -------
    Fit
        Its model is a new one; `model` is not changed.
    """
    if not isinstance(model, Model):
        raise TypeError(f"refine takes a Model, such as fit.model, not a {type(model).__name__}")
    f, places = fix_coefficients(model, fixed)
    lags, pattern = model.lags, None
    one_of(keep_zeros, "keep_zeros", (True, False))
    if keep_zeros or places:
        pattern = Pattern(keep_zeros, places | model.fixed if keep_zeros else places)
        if prune:
            raise ValueError("prune changes the model's form, which keep_zeros and fixed hold")
    matched = list(map(Simulator(model).with_start, model.matched(records)))
    objective = allowed_objectives(loss, horizon, bool(lags.is_noise.any()), shooting)[0]
    structure = Structure(lags, objective, pattern=pattern)
    if f.kind == "decoupled":
        basis, integrators = Basis.containing(f.branches), find_integrators(f, lags)
        structure = Structure(lags, objective, len(f.branches), basis, integrators, pattern=pattern)
    elif prune:
        raise ValueError("prune is for decoupled models; thin a coupled one with fit_coupled")
    check_samples(objective.segments(matched, lags), model.n_parameters)
    how = Training(
        whole_number(max_iterations, "max_iterations"),
        magnitude(tolerance, "tolerance"),
        magnitude(shrinkage, "shrinkage"),
    )
    with single_threaded_blas():
        if not (pattern or prune) and _needs_its_tails(model, structure, matched):
            structure = replace(structure, pattern=FULL)
        trained = _train(f, structure, matched, how, shooting)
        if trained.status is Status.DIVERGED:
            model.trace(matched, objective.loss)  # raises, naming the sample, if it can
            raise ValueError(f"the {objective} error overflows; start from a better model")
        if prune:
            trained, structure = prune_map(trained, structure, matched, how)
        moves_poles = not pattern or is_stable(model.function.A, lags)
        stable, trained = stabilize(trained, structure, matched, how, moves_poles=moves_poles)
        refined = assemble_model(stable, matched, trained.seen, objective.loss, pattern)
        kind = str(structure)
        if f.kind == "coupled" or pattern:
            kind = f"{describe_map(stable, lags)}, {objective} loss"
        return Fit.of(inherit_units(refined, model), trained, kind, matched)


def _needs_its_tails(model: Model, structure: Structure, records: list[Record]) -> bool:
    """Whether `records` reach where the tails of `model` level off, and clearly bear that out.

    The usual training straightens the tails, and may not win back what that costs.
    """
    f, excerpts = model.function, take_excerpts(records, _SAMPLES)
    if all(g.family == "tanh" for g in f.branches):
        return False
    try:
        seen = model.trace(excerpts)
    except DivergenceError:
        return False
    x = seen.regressors(seen.rows) @ f.V
    if not any(g.levels_off_at(own) for g, own in zip(f.branches, x.T, strict=True)):
        return False
    straight, level = (
        own.train(f, excerpts, Training(0), shooting=False).error
        for own in (structure, replace(structure, pattern=FULL))
    )
    return straight > _CLEARLY * level


def _train(
    f: StaticMap,
    structure: Structure,
    records: list[Record],
    how: Training,
    shooting: int | bool | None,
) -> Trained:
    """Train from `f`. If noise has biased it, try its directions with new branches too."""
    direct = structure.train(f, records, how, shooting)
    if (
        f.kind == "coupled"
        or not f.branches
        or structure.lags.states
        or structure.pattern
        or how.max_iterations < _FEW_STEPS
    ):
        return direct
    continuation = Continuation(records, how)
    if not continuation.is_biased(f, structure):
        return direct
    anew = structure.train(continuation.regrow(f, structure), records, how, shooting=False)
    return continuation.add_history(anew) if anew.error < direct.error else direct
