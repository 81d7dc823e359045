"""Which candidates to try next.

Linear models come first. Small nonlinear ones then start on several sets of lags, and each founds
a lineage that improves by warm-started moves. As the budget runs out, fewer lineages go on.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from decoupled_narx.data.lags import Lags
from decoupled_narx.estimation.search.candidate import Candidate, Proposal
from decoupled_narx.estimation.search.moves import moves
from decoupled_narx.estimation.search.space import Space
from decoupled_narx.estimation.starts import Init
from decoupled_narx.estimation.structure import Structure
from decoupled_narx.functions.branch import FAMILIES

_ORDERS = 1, 2, 3, 4, 6, 8, 12, 16, 24
_LONG_INPUTS = (2, 8), (3, 20), (3, 40)
_STEPS = 16
_GAIN = 0.003  # the least fall in merit that counts as progress
DEFAULT_INIT: Init = "hessian"


class Bench(Protocol):
    """Where proposals are tried."""

    @property
    def spent(self) -> float:
        """The fraction of the budget that is used."""

    def affords(self, proposal: Proposal) -> bool:
        """Whether the data and the budget are enough for `proposal`."""

    def run(self, proposals: Sequence[Proposal]) -> list[Candidate]:
        """Fit and score `proposals`."""


def explore(bench: Bench, space: Space, delays: tuple[int, ...], slow: tuple[int, ...]) -> None:
    """Search `space`, for inputs with these `delays` and outputs of which `slow` may integrate."""
    linear = _linear_models(bench, space, delays, slow)
    if space.branches == 0:
        return
    seeds = list(_seeds(space, linear))
    seeds = [seed for seed in seeds if bench.affords(seed)] or seeds[: bool(space.branches)]
    started: list[Candidate] = []
    while seeds and (not started or bench.spent < 0.45):
        started += bench.run(seeds[:4])
        del seeds[:4]
    if space.is_open:
        _improve(bench, space, started)


def _linear_models(
    bench: Bench, space: Space, delays: tuple[int, ...], slow: tuple[int, ...]
) -> list[Candidate]:
    """Linear models of rising order, best first."""

    def tried(lags: Sequence[Lags], integrators: tuple[int, ...] = ()) -> list[Candidate]:
        structures = [
            Structure(k, loss, integrators=integrators) for k in lags for loss in space.objectives
        ]
        proposals = [Proposal(structure, _STEPS) for structure in dict.fromkeys(structures)]
        fresh = [p for p in proposals if all(p.structure != c.structure for c in found)]
        return bench.run([p for p in fresh if not found or bench.affords(p)])

    found: list[Candidate] = []
    found += tried([space.lags(1, 1)])
    shifts = list(dict.fromkeys([(0,) * len(delays), delays]))
    for orders in zip(_ORDERS[:-1:2], _ORDERS[1::2], strict=True):
        if bench.spent < 0.12:
            found += tried(
                [space.lags(order, order, shift) for order in orders for shift in shifts]
            )
    if bench.spent < 0.12:
        found += tried([space.lags(*orders, shifts[-1]) for orders in [*_LONG_INPUTS, (24, 24)]])
    if slow and space.outputs is None:
        found += tried([space.lags(order, order, shifts[-1]) for order in (1, 2, 3)], slow)
    if space.has_open_lags:
        found += _improve(
            bench, space, found, until=bench.spent + 0.08 if space.branches != 0 else 1
        )
    return sorted(found, key=lambda candidate: candidate.merit)


def _seeds(space: Space, linear: list[Candidate]) -> Iterator[Proposal]:
    """Small nonlinear models: on the best linear model's lags, on few lags, on long input lags."""
    best = linear[0].structure
    delays = [lags[0] if lags and lags[0] > 1 else 0 for lags in best.lags.inputs]
    orders = [(2, 2), (3, 3), (6, 6), _LONG_INPUTS[2], (1, 1), (4, 4), _LONG_INPUTS[1]]
    all_lags = [space.lags(*pair, delays) for pair in orders]
    shapes = [(best.lags, best.integrators), *((lags, ()) for lags in all_lags)]
    rival = next((c for c in linear if c.structure.integrators), None)
    if rival and rival.error < 3 * linear[0].error:
        shapes[1:1] = [
            (lags, rival.structure.integrators) for lags in (rival.structure.lags, all_lags[0])
        ]

    branches = space.branches or 2 + space.n_outputs
    families = [space.family(name) for name in FAMILIES if space.family(name)]
    bases = [family[min(family[0].family != "tanh", len(family) - 1)] for family in families]
    inits = [space.init] * 2 if space.init else ["greedy", DEFAULT_INIT]
    first, last = space.objectives[0], space.objectives[-1]
    recipes = [
        (bases[0], inits[0], first),
        (bases[-1], inits[0], first),
        (bases[0], inits[1], first),
    ]
    recipes += [(bases[0], inits[1], last), (bases[len(bases) // 2], inits[0], first)]
    if len(set(shapes)) == 1:
        recipes.append((bases[-1], inits[0], last))
    for basis, init, objective in recipes:
        for lags, integrators in dict.fromkeys(shapes):
            structure = Structure(lags, objective, branches, basis, integrators)
            plain = Structure(lags, objective, integrators=integrators)
            parent = next((c for c in linear if c.structure == plain and c.error < 1), None)
            yield Proposal(structure, _STEPS, parent if init == "greedy" else None, init)


@dataclass
class _Lineage:
    """The best of a line of candidates, the moves left to try on it, and how each has paid."""

    head: Candidate
    untried: dict[str, Structure]
    promise: dict[str, float] = field(default_factory=dict)

    def proposals(self, count: int, bench: Bench) -> list[Proposal]:
        names = sorted(self.untried, key=lambda name: -self.promise.get(name, 0.03))
        chosen: list[Proposal] = []
        while names and len(chosen) < count:
            proposal = Proposal(self.untried.pop(names[0]), _STEPS, self.head, move=names.pop(0))
            chosen += [proposal] * bench.affords(proposal)
        return chosen

    def learn(self, children: list[Candidate], space: Space) -> None:
        for child in children:
            move = child.proposal.move
            gain = max(self.head.merit - child.merit, -0.03)
            self.promise[move] = (gain + min(self.promise.get(move, 0), 0.03)) / 2
        best = min(children, key=lambda child: child.merit, default=self.head)
        if best.merit < self.head.merit - _GAIN:
            self.head, self.untried = best, moves(best, space)


def _improve(
    bench: Bench, space: Space, founders: list[Candidate], until: float = 1.0
) -> list[Candidate]:
    """Race the lineages of `founders` until that fraction of the budget is used."""
    lineages = [_Lineage(c, moves(c, space)) for c in founders if math.isfinite(c.error)]
    begun, found = bench.spent, []
    while bench.spent < until:
        progress = (bench.spent - begun) / (until - begun)
        width = (
            1
            if until < 1
            else 6
            if progress < 0.25
            else 3
            if progress < 0.5
            else 2
            if progress < 0.7
            else 1
        )
        lineages.sort(key=lambda lineage: lineage.head.merit)
        racing = [lineage for lineage in lineages[: max(width, 3)] if lineage.untried][:width]
        if not racing:
            break
        batches = [lineage.proposals(2 if len(racing) < 4 else 1, bench) for lineage in racing]
        children = bench.run([proposal for batch in batches for proposal in batch])
        for lineage, batch in zip(racing, batches, strict=True):
            lineage.learn([child for child in children if child.proposal in batch], space)
        found += children
    return found
