"""What each rule of the search buys: the yardstick's errors without it, over those with it.

A rule is taken out by replacing a name in the library. The amplifiers and two in three of the
simulated plants are left out, for time. Candidates that a rule does not touch are fitted only once.
"""

import json
import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from statistics import geometric_mean
from typing import Any
from unittest.mock import patch

import joblib

from benchmarks import development
from benchmarks.datasets import MEASURED
from benchmarks.measurement import CACHE
from benchmarks.section import Options, print_table
from benchmarks.yardstick import measure_search, run_each
from decoupled_narx.selection.criterion import Score
from decoupled_narx.selection.trials import Job

_RECORDED = [name for name in MEASURED + development.DAISY if not name.startswith("rf_")]
_SIMULATED = list(development.SIMULATED[::3])


@dataclass(frozen=True)
class Removal:
    """The `names` to replace and the `keywords` to give. It may change how a candidate `trains`."""

    names: dict[str, object] = field(default_factory=dict)
    keywords: dict[str, Any] = field(default_factory=dict)
    trains: bool = False


def _score_with(**fields: float) -> dict[str, object]:
    return {"selection.contest.Score": lambda *given: replace(Score(*given), **fields)}


REMOVALS = {
    "Nothing": Removal(),
    "Hidden states": Removal(keywords={"states": 0}),
    "Memory elements": Removal(keywords={"hysteresis": False}),
    "Half of the effort": Removal(keywords={"effort": 0.5}),
    "Climbing to neighbours": Removal({"selection.search.propose_neighbours": lambda *_: []}),
    "Dropping what is behind": Removal(
        {"selection.search._is_behind": lambda *_: False, "selection.search._BEHIND": math.inf}
    ),
    "Holding out whole records": Removal({"selection.splits._LARGEST_SHARE": 0}),
    "The disagreement D": Removal(_score_with(disagreement=0)),
    "The error T on the way": Removal(_score_with(training_error=math.nan)),
    "The price of size": Removal(_score_with(size=1)),
    "Merits": Removal(_score_with(merits=0)),
    "No more risk than linear": Removal({"selection.final_fit._keep_up_with_linear": list}),
    "A refit no longer than what was validated": Removal({"selection.plan.Plan.is_short": False}),
    "Cleaning": Removal(keywords={"clean": False}),
    "The margin on shrinkage": Removal({"fitting.shrinkage._MARGIN": 1}, trains=True),
}


def main(options: Options) -> None:
    """Print a row for each rule. The errors are kept in the cache, set by set."""
    names = _RECORDED + _SIMULATED
    errors = dict(zip(names, run_each(_measure_removals, names), strict=True))
    (CACHE / "rules.json").write_text(json.dumps(errors, indent=1))

    def rows() -> Iterator[list[object]]:
        for rule in list(REMOVALS)[1:]:
            ratios = {name: own[rule] / own["Nothing"] for name, own in errors.items()}
            means = [geometric_mean(map(ratios.get, own)) for own in (_RECORDED, _SIMULATED, names)]
            changed = sum(abs(ratio - 1) > 1e-3 for ratio in ratios.values())
            yield [rule, *means, max(ratios.values()), changed]

    print_table(["Without", "Recorded", "Simulated", "All", "Worst", "Sets changed"], rows())


def _measure_removals(name: str) -> dict[str, float]:
    """The test error on the set `name` under each of the `REMOVALS`."""
    evaluate, outcomes, errors = Job.evaluate, {}, {}

    def evaluate_once(job: Job, *data: object) -> object:
        key = joblib.hash((replace(job, how=replace(job.how, monitor=None)), data))
        if key not in outcomes:
            outcomes[key] = evaluate(job, *data)
        return outcomes[key]

    for rule, removal in REMOVALS.items():
        with ExitStack() as stack:
            for target, value in removal.names.items():
                stack.enter_context(patch(f"decoupled_narx.{target}", value))
            if not removal.trains:
                stack.enter_context(patch.object(Job, "evaluate", evaluate_once))
            errors[rule] = measure_search(name, **removal.keywords).error
    return errors
