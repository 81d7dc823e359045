"""``simulate``: run a saved model on a file."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import decoupled_narx as dn
from decoupled_narx.base.writing import write_atomically
from decoupled_narx.cli.kinds import SIMULATION
from decoupled_narx.cli.paths import EXISTING, NEW, check_output, force_option, model_argument
from decoupled_narx.cli.printing import json_option, note, print_json, score_values
from decoupled_narx.cli.records import read_for, read_inputs_for, reader_options
from decoupled_narx.cli.tables import format_table

if TYPE_CHECKING:
    from decoupled_narx.analysis.scores import Scores
    from decoupled_narx.base.arrays import Array

Signals = dict[str, "Array"]


@click.command(short_help="Run a model on a file, and score it.")
@model_argument
@click.argument("file", type=EXISTING, required=False)
@click.option("--out", "-o", type=NEW, help="CSV file to write the model's outputs to.")
@force_option
@click.option(
    "--y-init",
    type=click.IntRange(0),
    default=0,
    metavar="SAMPLES",
    help="Start from this many measured outputs, which are not scored.",
)
@click.option(
    "--horizon",
    type=click.IntRange(1),
    metavar="SAMPLES",
    help="Predict this far ahead of the measured outputs, instead of running freely.",
)
@click.option(
    "--skip",
    type=click.IntRange(0),
    default=0,
    metavar="SAMPLES",
    help="Leave this many samples at the start out of the scores.",
)
@click.option(
    "--n-samples",
    type=click.IntRange(1),
    metavar="SAMPLES",
    help="Length of the run of a model without inputs.",
)
@reader_options
@json_option
def simulate(
    model_file: Path,
    file: Path | None,
    out: Path | None,
    force: bool,
    y_init: int,
    horizon: int | None,
    skip: int,
    n_samples: int | None,
    as_json: bool,
    **reader: Any,
) -> None:
    """Run MODEL on the inputs in FILE: freely and from rest, unless you say otherwise.

    Where training never came near zero, rest is the equilibrium for the first input.

    If FILE has the measured outputs, the scores are printed. If not, the model's outputs are, as
    CSV. The columns are those with the model's signal names; --input and --output choose others,
    in the model's order.

    \b
    Examples:
      decoupled-narx simulate model.json test.csv --y-init 50
      decoupled-narx simulate model.json plan.csv --out expected.csv
    """
    if horizon and (y_init or n_samples):
        raise click.UsageError("--y-init and --n-samples belong to a free run, not to --horizon")
    if (y_init or horizon) and not file:
        raise click.UsageError("--y-init and --horizon need a FILE with measured outputs")
    if out:
        check_output(out, SIMULATION, [model_file, file, *reader["inputs_from"]], force=force)
    model = dn.load(model_file)
    record, u, dt = None, None, model.dt
    if file:
        record, u, dt = _read(model, file, bool(y_init or horizon), reader)

    if record and horizon:
        run = model.predict(record, horizon)
    elif record:
        if y_init > len(record):
            raise ValueError(f"y_init={y_init} is more than the {len(record)} samples of {file}")
        start = record.y[:y_init] if y_init else None
        run = model.simulate(u, start, n_samples=n_samples or len(record))
    else:
        run = model.simulate(u, n_samples=n_samples)
    outputs = dict(zip(model.output_names, run.reshape(len(run), -1).T, strict=True))
    scores = None
    if record and not len(run) > len(record) == y_init:  # a forecast has nothing to score
        scores = _score(record, run, max(skip, y_init), horizon)

    if out:
        write_atomically(out, _format_outputs(outputs, dt))
        note(f"Wrote {out}.")
    if as_json:
        listed = {"outputs": {name: y.tolist() for name, y in outputs.items()}} if not out else {}
        about = {"n_samples": len(run), "dt": dt, "y_init": y_init, "skip": skip}
        files = [str(out)] if out else []
        print_json(about | {"scores": scores and score_values(scores), "files": files} | listed)
    elif scores:
        if not horizon:
            origin = f"{y_init} measured samples" if y_init else _describe_start(model, u)
            click.echo(f"Free run of {len(run)} samples, from {origin}")
        click.echo(scores)
    elif not out:
        click.echo(_format_outputs(outputs, dt).decode("utf-8-sig"), nl=False)


def _read(
    model: dn.Model, file: Path, needs_outputs: bool, reader: dict[str, Any]
) -> tuple[dn.Record | None, Array | None, float | None]:
    """The record if `file` has the outputs, the inputs, and the sample time."""
    from decoupled_narx.io.table import AbsentColumnError

    try:
        (record,) = read_for(model, [file], **reader)
    except AbsentColumnError as error:
        if needs_outputs or reader["outputs"] or reader["inputs_from"] or not model.input_names:
            raise
        found = read_inputs_for(model, file, **reader)
        note(f"No scores: {error}")
        return None, found.u, found.dt or model.dt
    return record, record.u, record.dt or model.dt


def _score(record: dn.Record, run: Array, skip: int, horizon: int | None) -> Scores:
    """The scores of `run` on the samples of `record` after the first `skip`."""
    import numpy as np

    from decoupled_narx.analysis.scores import Scores

    modelled = run.reshape(len(run), -1)[skip : len(record)]
    measured = record.outputs[skip : len(run)]
    scores = Scores.of(record.output_names, measured, modelled, horizon)
    if horizon:
        return scores
    return replace(scores, bridged=int(np.isnan(record.inputs).any(axis=1).sum()))


def _describe_start(model: dn.Model, u: Array | None) -> str:
    from decoupled_narx.data.gaps import bridge_gaps
    from decoupled_narx.model.equilibrium import default_start

    first = None if u is None else bridge_gaps(u.reshape(len(u), -1))[0]
    return f"{default_start(model, first)} (see --y-init)"


def _format_outputs(outputs: Signals, dt: float | None) -> bytes:
    """`outputs` as CSV, after the time since the first sample if that is known."""
    import numpy as np

    samples = np.arange(len(next(iter(outputs.values()))), dtype=np.float64)
    time: Signals = {"time": dt * samples} if dt else {}
    return format_table(time | outputs, "simulate")
