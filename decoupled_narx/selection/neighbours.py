"""The small changes by which a candidate may be improved."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from decoupled_narx.fitting.structure import Structure
from decoupled_narx.selection.contest import Contender, Entry
from decoupled_narx.selection.space import Space

_MOST_REGULARIZATION = 16  # times the shrinkage that the evidence asks for

Change = Callable[[tuple[int, ...]], tuple[int, ...]]


def propose_larger(head: Contender, space: Space) -> list[Entry]:
    """The structures within `space` that can do more than that of `head`, in one respect each."""
    entries = _as_entries(_larger(head.structure, space), head)
    if not head.has_converged:
        entries.append(Entry(head.structure, head, move="more steps"))
    return entries


def propose_smaller(head: Contender, space: Space) -> list[Entry]:
    """The structures within `space` that are simpler than that of `head`, in one respect each."""
    return _as_entries(_smaller(head.structure, space), head)


def _as_entries(moves: Iterator[tuple[str, Structure]], head: Contender) -> list[Entry]:
    names = {structure: name for name, structure in moves if structure != head.structure}
    return [Entry(structure, head, move=name) for structure, name in names.items()]


def _larger(now: Structure, space: Space) -> Iterator[tuple[str, Structure]]:
    def longer(lags: tuple[int, ...]) -> tuple[int, ...]:
        return lags and space.span(lags[0], len(lags) + 1 + len(lags) // 3)

    yield "more input lags", _with_input_lags(now, space, longer)
    if now.branches == 0:
        return
    if space.branches is None:
        yield "more branches", replace(now, branches=now.branches + 1 + now.branches // 2)
    finer = [basis for basis in space.family(now.basis.family) if len(basis) > len(now.basis)]
    splines = [basis for basis in space.family("spline") if len(basis) > len(now.basis)]
    if finer:
        yield "finer basis", replace(now, basis=finer[0])
    if splines and now.basis.family != "spline":
        yield "splines", replace(now, basis=splines[0])


def _smaller(now: Structure, space: Space) -> Iterator[tuple[str, Structure]]:
    yield "fewer input lags", _with_input_lags(now, space, _shorter)
    if now.branches == 0:
        return
    if now.regularization < _MOST_REGULARIZATION:
        yield "more shrinkage", replace(now, regularization=4 * now.regularization)
    if space.branches is None and now.branches > 1:
        yield "fewer branches", replace(now, branches=now.branches - 1)
    coarser = [basis for basis in space.family(now.basis.family) if len(basis) < len(now.basis)]
    if coarser:
        yield "coarser basis", replace(now, basis=coarser[-1])


def _with_input_lags(now: Structure, space: Space, change: Change) -> Structure:
    """`now` with this `change` to the lags of each input, if the user left them open."""
    lags = replace(now.lags, inputs=tuple(map(change, now.lags.inputs)))
    return replace(now, lags=space.admit(lags))


def _shorter(lags: tuple[int, ...]) -> tuple[int, ...]:
    return lags[: max(len(lags) - 1 - len(lags) // 5, 1)]
