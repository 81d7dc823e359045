"""Choosing the order and the terms of a differential equation, by stepwise regression.

The equation is fitted to a model, whose own error is e₀. Detail far below that is not the system's.
So an equation with the error e and p free numbers is judged by ``ln √(e² + e₀²) + 0.1 p``: each
number has to lower the error, as measured data would show it, by a tenth.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.analysis.equation_fit import Stretch, Trial
from decoupled_narx.optimize.equations import solve_gram
from decoupled_narx.simulation.continuous import DRAG, FRICTION, Between, Term

_PENALTY = 0.1
_MOST_ROUNDS = 10
_TRIED = 2  # of the changes that promise most, in each round


@dataclass(frozen=True, eq=False)
class EquationSearch:
    """Searches on `stretch`, which is the run of a model whose error is `floor`."""

    stretch: Stretch
    floor: float

    def find(self, orders: Sequence[int], kinds: Sequence[Between]) -> Trial:
        """The best equation of the rising `orders`, for any of the `kinds` of input."""
        best = None
        for order in orders:
            found = self._select(self._start(order, kinds[0]))
            if best is None or self._criterion(found) < self._criterion(best):
                best = found
            elif order > 2 and math.isfinite(best.error):
                break
            if best.error < self.floor:
                break
        assert best is not None
        rivals = [best]
        for between in kinds[1:]:  # a hold delays a smooth input by half a sample
            delay = (best.delay or 0.0) + (-0.5 if between == "held" else 0.5)
            start = replace(best, between=between, delay=delay)
            rivals.append(self._select(self.stretch.fit(start)))
        return min(rivals, key=self._criterion)

    def _criterion(self, trial: Trial) -> float:
        count = len(trial.weights) + (trial.delay is not None)
        return math.log(math.hypot(trial.error, self.floor)) + _PENALTY * count

    def _start(self, order: int, between: Between) -> Trial:
        """The better fit from a linear start and from one with a cubic in y."""
        stretch = self.stretch
        linear = [Term(output=1, derivative=j) for j in range(order)]
        linear += [Term(), *(Term(power=1, input=i) for i in range(stretch.u.shape[1]))]
        starts = [
            _stabilize(stretch.regress(linear, order, between)),
            stretch.regress([*linear, Term(output=2), Term(output=3)], order, between),
        ]
        return min(map(stretch.fit, starts), key=self._criterion)

    def _select(self, trial: Trial) -> Trial:
        """Add terms while that pays, and after each step drop those that no longer do."""
        if math.isinf(trial.error):
            return trial
        for _ in range(_MOST_ROUNDS):
            grown = min(map(self.stretch.fit, self._additions(trial)), key=self._criterion)
            if self._criterion(grown) >= self._criterion(trial):
                break
            trial = self._prune(grown)
        return self._prune(trial)

    def _additions(self, trial: Trial) -> list[Trial]:
        """`trial` with each of the further terms that promise most in one Gauss–Newton step."""
        order, used = len(trial.state), len(trial.state) + len(trial.weights)
        unused = [
            own for own in _list_terms(order, self.stretch.u.shape[1]) if own not in trial.weights
        ]
        options = [replace(trial, weights=trial.weights | {term: 0.0}) for term in unused]
        full = replace(trial, weights=trial.weights | dict.fromkeys(unused, 0.0))
        slopes = self.stretch.slopes(replace(full, delay=trial.delay or 0.0))
        gram, gradient = slopes @ slopes.T, slopes @ self.stretch.errors(trial)
        present = list(range(used))
        if trial.delay is None:
            options.append(replace(trial, delay=0.0))
        else:
            present.append(len(gram) - 1)
        falls = []
        for k in range(len(options)):
            own = [*present, used + k]
            falls.append(gradient[own] @ solve_gram(gram[np.ix_(own, own)], gradient[own]))
        return [options[k] for k in np.argsort(falls)[::-1][:_TRIED]] or [trial]

    def _prune(self, trial: Trial) -> Trial:
        """Drop the number with the least Wald statistic, while the criterion falls."""
        order = len(trial.state)
        while len(trial.weights) > 1:
            slopes, unknowns = self.stretch.slopes(trial), trial.unknowns
            inverse = solve_gram(slopes @ slopes.T, np.eye(len(slopes)))
            variances = np.maximum(inverse.diagonal(), 1e-300)
            k = order + int(np.argmin((unknowns**2 / variances)[order:]))
            moved = trial.at(unknowns - unknowns[k] / variances[k] * inverse[k])
            kept = [pair for j, pair in enumerate(moved.weights.items(), order) if j != k]
            delay = moved.delay if len(kept) < len(moved.weights) else None
            smaller = self.stretch.fit(replace(moved, weights=dict(kept), delay=delay))
            if self._criterion(smaller) >= self._criterion(trial):
                break
            trial = smaller
        return trial


def _list_terms(order: int, inputs: int) -> list[Term]:
    """All the terms that an equation of this `order` may have."""
    terms = [Term(output=power) for power in range(6)]
    terms += [Term(output=1, derivative=j) for j in range(1, order)]
    for i in range(inputs):
        terms += [Term(power=1, input=i, derivative=j) for j in range(order)]
        terms += [Term(power=2, input=i), Term(power=3, input=i), Term(output=1, power=1, input=i)]
    if order > 1:
        terms += [Term(velocity=2), Term(velocity=3), Term(1, velocity=1), Term(2, velocity=1)]
        terms += [Term(velocity=1, law=DRAG), Term(law=FRICTION)]
    return terms


def _stabilize(trial: Trial) -> Trial:
    """A linear `trial` with its poles mirrored into the left half-plane."""
    terms = [Term(output=1, derivative=j) for j in reversed(range(len(trial.state)))]
    poles = np.roots([1, *(-trial.weights[term] for term in terms)])
    mirrored = np.poly(np.where(poles.real > 0, -poles.conj(), poles)).real
    return replace(trial, weights=trial.weights | dict(zip(terms, -mirrored[1:], strict=True)))
