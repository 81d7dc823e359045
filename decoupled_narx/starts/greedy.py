"""Adding branches to a map, in the directions that promise to explain most of its error."""

import numpy as np

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.fitting.parameterization import parameterize_decoupled
from decoupled_narx.fitting.parameters import DecoupledParameters, Parts
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.optimize.equations import solve_gram
from decoupled_narx.simulation.segments import Segments
from decoupled_narx.simulation.squared_error import SquaredError

TRIAL_WEIGHTS = 240  # all the trial branches together have about this many weights
_BORROWED = 0.75  # of the trial branches of a model with hidden states


def add_best_branches(
    f: DecoupledFunction, segments: Segments, structure: Structure, rng: np.random.Generator
) -> DecoupledFunction:
    """`f` with as many branches as `structure` has. The new ones are flat, so the map is the same.

    Many directions are tried at once, and those are kept whose weights would lower the error on
    `segments` most.
    """
    parameters, old = _split(f, segments, structure)
    (n, known), wanted = old.W.shape, structure.branches - len(old.U)
    count = max(min(TRIAL_WEIGHTS // len(structure.basis), 64), 2 * wanted)
    directions = _propose_directions(parameters, f, segments, count, rng)
    W = np.eye(n)[:, rng.integers(n, size=count)]
    if segments.lags.states and known:
        # A nonlinearity acts on few mixtures of the states, which the present branches have found.
        present = old.W / (np.linalg.norm(old.W, axis=0) + 1e-300)
        borrowed = rng.random(count) < _BORROWED
        W[:, borrowed] = present[:, rng.integers(known, size=np.count_nonzero(borrowed))]
    trial = _extend(old, _scale_to_data(parameters, directions, rng), W)
    keep = np.arange(structure.branches)
    keep[known:] = known + _select_forward(
        *parameters.with_branches(trial), segments, count, wanted
    )
    return _function(parameters, Parts(trial.a, trial.C[keep], trial.U[keep], trial.W[:, keep]))


def add_flat_branches(
    f: DecoupledFunction,
    segments: Segments,
    structure: Structure,
    rng: np.random.Generator,
    guide: DecoupledFunction | None = None,
) -> DecoupledFunction:
    """`f` with the branches it lacks, flat and in the directions of `guide` or in random ones."""
    parameters, old = _split(f, segments, structure)
    frame, count = parameters.frame, structure.branches - len(old.U)
    directions, W = rng.normal(size=(count, len(frame) - 1)), rng.normal(size=(len(old.W), count))
    if guide and (given := len(guide.branches)):
        directions[:given] = frame.weights(frame.points @ guide.V)[:, :-1]
        W[:, :given] = guide.W / frame.scale[:, None]
    W /= np.linalg.norm(W, axis=0) + 1e-300
    return _function(parameters, _extend(old, _scale_to_data(parameters, directions, rng), W))


def _split(
    f: DecoupledFunction, segments: Segments, structure: Structure
) -> tuple[DecoupledParameters, Parts]:
    basis, integrators = structure.basis, structure.integrators
    parameters, theta = parameterize_decoupled(f, segments, basis, integrators)
    return parameters, parameters.split(theta)


def _extend(old: Parts, U: Array, W: Array) -> Parts:
    flat = np.pad(old.C, [(0, len(U)), (0, 0)])
    return Parts(old.a, flat, np.vstack([old.U, U]), np.hstack([old.W, W]))


def _function(parameters: DecoupledParameters, parts: Parts) -> DecoupledFunction:
    resized, theta = parameters.with_branches(parts)
    return resized.function(theta)


def _propose_directions(
    parameters: DecoupledParameters,
    f: DecoupledFunction,
    segments: Segments,
    count: int,
    rng: np.random.Generator,
) -> Array:
    """Whitened directions: physical ones, relatives of the present branches, and random ones."""
    frame, lags = parameters.frame, segments.lags
    unit, follows = np.eye(len(lags)), (np.diff(lags.channel, prepend=-1) == 0)
    earlier = np.where(
        follows, np.roll(unit, 1, axis=1), 0
    )  # moves each weight to its channel's next lag
    newest = unit[~follows]
    of_inputs = np.where(lags.is_computed, 0, f.A)
    physical = [newest, newest @ earlier, newest - newest @ earlier, f.A, of_inputs]
    shifted = [f.V.T @ earlier, f.V.T @ earlier.T]
    V = np.vstack([rng.permutation(np.vstack(V))[: count // 4 + 2] for V in (physical, shifted)])
    listed = frame.weights(frame.points @ np.vstack([V, f.V.T]).T)[:, :-1]
    widths, present = frame.whitening.widths, listed[len(V) :]
    mixtures = count // 4 if len(present) > 1 else 0
    mixed = rng.normal(size=(mixtures, len(present))) @ present
    smoothness = rng.choice([0, 0.5, 1], size=(count, 1))
    random = rng.normal(size=(count, len(widths))) * widths**smoothness
    return np.vstack([listed[: len(V)], mixed, random])[:count]


def _scale_to_data(
    parameters: DecoupledParameters, directions: Array, rng: np.random.Generator
) -> Array:
    """Rows of U along `directions` whose ranges suit the data."""
    lengths = np.linalg.norm(directions, axis=1, keepdims=True)
    U = np.pad(directions / np.where(lengths > 0, lengths, 1), [(0, 0), (0, 1)])
    if parameters.basis.family == "tanh":
        U[:, -1] = rng.normal(0, 0.7, len(U))
        return U * rng.choice([0.5, 1.0, 4.0], size=(len(U), 1))
    s = parameters.frame(parameters.frame.points) @ U.T
    reach = 1 / parameters.typical_spread
    lower, upper = np.maximum(s.min(axis=0), -reach), np.minimum(s.max(axis=0), reach)
    U[:, -1] = -(lower + upper) / 2
    return U / np.where(upper > lower, (upper - lower) / 2, 1)[:, None]


def _select_forward(
    parameters: DecoupledParameters, theta: Array, segments: Segments, count: int, wanted: int
) -> Indices:
    """Which of the last `count` branches to keep, by forward selection on the linearised error."""
    error = SquaredError(
        segments, parameters, free_states=segments.free or segments.lags.states > 0
    )
    x, size = np.pad(theta, (0, error.n_states)), len(parameters.basis)
    done = error.run(x)
    with np.errstate(all="ignore"):
        equations = error.equations(x, done, parameters.n_linear)
    if done.diverged is not None or not equations.is_finite:
        return np.arange(wanted)
    reduced = equations.reduced()
    system = np.column_stack([reduced.gram, reduced.gradient])
    system.flat[:: len(system) + 2] *= 1 + 1e-6
    known = len(system) - count * size
    own = known + np.arange(count * size).reshape(count, size)
    floor = (1e-9 * system[own, own].mean() + 1e-300) * np.eye(size)
    chosen: list[int] = []
    taken = np.arange(known)
    for _ in range(wanted):
        system -= system[:, taken] @ solve_gram(system[np.ix_(taken, taken)], system[taken])
        pulls = system[own, -1:]
        steps = np.linalg.solve(system[own[:, :, None], own[:, None]] + floor, pulls)
        gains = (pulls * steps).sum(axis=(1, 2))
        gains[chosen] = -np.inf
        chosen.append(int(np.argmax(gains)))
        taken = own[chosen[-1]]
    return np.array(chosen)
