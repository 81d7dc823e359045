"""Results on standard output, as text or JSON, and notes on standard error."""

from __future__ import annotations

import io
import json
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from decoupled_narx.base.console import SPELLED_OUT

if TYPE_CHECKING:
    from decoupled_narx.analysis.scores import Scores
    from decoupled_narx.estimation.fit import Fit

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as one JSON object."
)


def note(text: str) -> None:
    """Tell the user something that is not a result."""
    click.echo(text, err=True)


def print_json(values: dict[str, Any]) -> None:
    """Print strict JSON, in which a number that is not finite is null."""
    finite = json.loads(json.dumps(values), parse_constant=lambda _: None)
    click.echo(json.dumps(finite, indent=1))


def score_values(scores: Scores) -> dict[str, Any]:
    """`scores` for JSON, with the horizon in words."""
    return {"kind": scores.kind, **asdict(scores)}


def fit_values(fit: Fit) -> dict[str, Any]:
    """What ``print(fit)`` shows, for JSON."""
    return {
        "structure": fit.structure,
        "status": fit.status,
        "n_parameters": fit.model.n_parameters,
        "effective_parameters": fit.effective_parameters,
        "aic": fit.aic,
        "bic": fit.bic,
        "bounded": bool(fit.model.is_bounded),
        "training_scores": list(map(score_values, fit.scores)),
        "held_out_free_run_error": fit.validation,
        "candidates": list(map(asdict, fit.candidates)),
        "reason": fit.reason,
        "notes": fit.notes,
    }


def tolerate_any_encoding() -> None:
    """Make the standard streams spell out in ASCII what they cannot encode."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=SPELLED_OUT)
