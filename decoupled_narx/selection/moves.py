"""The small changes by which a candidate may be improved."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from decoupled_narx.data.lags import ChannelLags, Lags
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.optimize.solver import Status
from decoupled_narx.selection.candidate import Candidate, Proposal
from decoupled_narx.selection.space import Space

_MOST_REGULARIZATION = 16  # times the shrinkage that the evidence asks for

Change = Callable[[tuple[int, ...]], tuple[int, ...]]


def propose_moves(candidate: Candidate, space: Space) -> list[Proposal]:
    """The neighbours of `candidate` within `space`, the most often useful first."""
    now = candidate.structure
    names: dict[Structure, str] = {}
    for name, structure in _neighbours(now, space):
        if structure != now and _has_input(structure, space):
            names.setdefault(structure, name)
    found = [Proposal(structure, candidate, move=name) for structure, name in names.items()]
    if any(outcome.status is Status.ITERATION_LIMIT for outcome in candidate.outcomes):
        found.append(Proposal(now, candidate, move="train on"))
    if now.branches and candidate.proposal.parent:
        found.append(Proposal(now, init=space.init or "greedy", move="afresh"))
    return found


def _neighbours(now: Structure, space: Space) -> Iterator[tuple[str, Structure]]:
    def with_lags(outputs: Change | None = None, inputs: Change | None = None) -> Structure:
        lags = Lags(_each(outputs, now.lags.outputs), _each(inputs, now.lags.inputs), space.noise)
        return replace(now, lags=space.admit(lags))

    def longer(lags: tuple[int, ...], factor: float = 1.3) -> tuple[int, ...]:
        extra = max(round(len(lags) * (factor - 1)), 1)
        return lags and space.span(lags[0], len(lags) + extra)

    if now.branches:
        family = space.family(now.basis.family)
        place = family.index(now.basis)
        if space.branches is None:
            yield "more branches", replace(now, branches=now.branches + 1 + now.branches // 3)
        yield "finer basis", replace(now, basis=family[min(place + 1, len(family) - 1)])
    yield "more lags", with_lags(longer, longer)
    if now.branches and now.basis.family != "tanh":
        others = space.family("spline" if now.basis.family == "polynomial" else "polynomial")
        alike = [basis for basis in others if len(basis) >= len(now.basis)] or others[-1:]
        if alike:
            yield "other basis", replace(now, basis=alike[0])
    yield "more input lags", with_lags(inputs=lambda lags: longer(lags, 1.7))
    yield "more output lags", with_lags(outputs=longer)
    for objective in space.objectives:
        yield f"{objective} loss", replace(now, objective=objective)
    yield (
        "more shrinkage",
        replace(now, regularization=min(4 * now.regularization, _MOST_REGULARIZATION)),
    )
    yield "less shrinkage", replace(now, regularization=max(now.regularization // 4, 1))
    if now.branches > 1 and space.branches is None:
        yield "fewer branches", replace(now, branches=now.branches - 1)
    yield "fewer input lags", with_lags(inputs=_shorter)
    yield "fewer output lags", with_lags(outputs=_shorter)
    if now.branches:
        yield "coarser basis", replace(now, basis=family[max(place - 1, 0)])
    yield "later inputs", with_lags(inputs=_later)
    yield "earlier inputs", with_lags(inputs=_earlier)
    if space.n_inputs == 1:
        return
    for channel in range(space.n_inputs):
        inputs = tuple(() if i == channel else lags for i, lags in enumerate(now.lags.inputs))
        lags = space.admit(replace(now.lags, inputs=inputs))
        yield f"without input {channel}", replace(now, lags=lags)


def _each(change: Change | None, channels: ChannelLags) -> ChannelLags:
    return tuple(map(change, channels)) if change else channels


def _shorter(lags: tuple[int, ...]) -> tuple[int, ...]:
    return lags[: max(len(lags) - 1 - len(lags) // 5, 1)]


def _later(lags: tuple[int, ...]) -> tuple[int, ...]:
    return lags[1:] if len(lags) > 1 else lags


def _earlier(lags: tuple[int, ...]) -> tuple[int, ...]:
    return (lags[0] - 1, *lags) if lags and lags[0] > 0 else lags


def _has_input(structure: Structure, space: Space) -> bool:
    """Whether an input is left to drive the model, if there is any."""
    return any(structure.lags.inputs) or space.inputs is not None
