"""A model as plain values, ready for JSON."""

import math
from typing import Any

from decoupled_narx.display.account import describe_account
from decoupled_narx.display.branches import BranchReading, read_branches
from decoupled_narx.display.notation import Notation
from decoupled_narx.functions.cases import branch_cases
from decoupled_narx.model.definition import Definition
from decoupled_narx.simulation.accounting import account_of


def summarize(model: Definition) -> dict[str, Any]:
    """`model` as strict JSON values, with all their digits. An infinite limit is None."""
    notation, lags = Notation.of(model), model.lags
    terms = {}
    for name, pairs in zip(model.computed_names, notation.terms(), strict=True):
        totals: dict[str, float] = {}
        for coefficient, term in pairs:
            totals[term or "1"] = totals.get(term or "1", 0.0) + coefficient
        terms[name] = totals
    roles = {"outputs": lags.outputs, "inputs": lags.inputs, "noise": lags.noise}
    return {
        "kind": model.function.kind,
        "inputs": list(model.input_names),
        "outputs": list(model.output_names),
        "states": list(model.state_names),
        "memory": [_summarize_element(model, index) for index in range(len(lags.elements))],
        "rate_independent": model.is_rate_independent,
        "units": dict(model.units),
        "dt": model.dt,
        "time_unit": model.time_unit,
        "lags": {role: list(map(list, channels)) for role, channels in roles.items()},
        "regressors": model.regressor_names,
        "n_parameters": model.n_parameters,
        "loss": model.loss,
        "bounded": bool(model.is_bounded),
        "structure": account_of(model).structure,
        "account": [line.strip() for line in describe_account(model)],
        "terms": terms,
        "centers": dict(notation.centers()),
        "branches": [_summarize_branch(branch) for branch in read_branches(model)],
    }


def _summarize_element(model: Definition, index: int) -> dict[str, Any]:
    element = model.lags.elements[index]
    driver = model.input_names[element.input]
    return {
        "name": model.memory_names[index],
        "kind": element.kind,
        "input": driver,
        "unit": model.units.get(driver),
        "origin": float(element.origin),
        "lags": list(model.lags.memory[index]),
        **element.parameters,
    }


def _summarize_branch(branch: BranchReading) -> dict[str, Any]:
    cases = branch_cases(branch.function, tails=True)
    return {
        "family": branch.function.family,
        "filter": dict(branch.filter),
        "weights": dict(branch.weights),
        "range": list(map(_finite, branch.range)),
        "seen": list(branch.seen) if branch.seen else None,
        "share": dict(branch.share) if branch.share else None,
        "source": branch.source,
        "signals": list(branch.signals),
        "place": branch.place,
        "shape": branch.shape,
        "rise": "diverges" if branch.rise == math.inf else branch.rise,
        "cases": [
            {
                "below": _finite(case.end),
                "origin": float(case.origin),
                "tanh_rate": case.rate or None,
                "coefficients": case.coefficients.tolist(),
            }
            for case in cases
        ],
    }


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
