"""The result of `simplify`: a fit, with the curve of error against size."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from decoupled_narx.base.console import for_console
from decoupled_narx.estimation.candidates import Alternative, Trial, percent
from decoupled_narx.estimation.fit import Fit
from decoupled_narx.narx import Model


class SimplifiedFit(Fit):
    """A `Fit` whose table is the curve of held-out error against size."""

    def table(self, rows: int | None = None) -> str:
        """The `alternatives` from small to accurate: all, or so many `rows` near the chosen."""
        curve = self.alternatives
        if rows and len(curve) > rows:
            chosen = next(place for place, own in enumerate(curve) if own.chosen)
            first = min(max(chosen - rows // 2, 0), len(curve) - rows)
            curve = (*curve[first : first + rows - 1], curve[-1])
        count = f"{len(curve)} of {len(self.alternatives)}"
        lines = [f"  {self.held_out}  parameters  model ({count}, * chosen)"]
        for own in curve:
            figures = f"{percent(own.error):>8}  {own.n_parameters:>10}"
            lines.append(f"{'*' if own.chosen else ' '} {figures}  {own.description}")
        return for_console("\n".join(lines))

    def with_curve[Key](
        self, trials: Mapping[Key, Trial], make: Callable[[Key], Model]
    ) -> SimplifiedFit:
        """This fit with `trials` as its candidates, whose models it will `make` on demand.

        The alternatives are the chosen one, and each that no smaller one matches.
        """
        curve, least = [], math.inf
        for key in sorted(trials, key=lambda key: (trials[key].n_parameters, trials[key].error)):
            own = trials[key]
            if own.chosen or own.error < least:
                model = partial(getattr, self, "model") if own.chosen else partial(make, key)
                curve.append(Alternative(str(own), own.n_parameters, own.error, own.chosen, model))
            least = min(least, own.error)
        return replace(self, candidates=tuple(trials.values()), alternatives=tuple(curve))
