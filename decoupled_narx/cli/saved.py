"""``show``, ``report`` and ``export``: a saved model in other forms."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import decoupled_narx as dn
from decoupled_narx.cli.kinds import REPORT, export_kind
from decoupled_narx.cli.paths import EXISTING, NEW, check_output, force_option, model_argument
from decoupled_narx.cli.printing import json_option, note, print_json
from decoupled_narx.cli.records import read_for, reader_options


@click.command(short_help="Print a model's equations and branches.")
@model_argument
@click.option("--latex", is_flag=True, help="Print the equations as LaTeX.")
@click.option("--expand", is_flag=True, help="Multiply the branches out into one polynomial.")
@json_option
def show(model_file: Path, latex: bool, expand: bool, as_json: bool) -> None:
    """Print the structure, the equations and the branches of MODEL, in the signals' units."""
    if latex and as_json:
        raise click.UsageError("give --latex or --json, not both")
    model = dn.load(model_file)
    model = model.expand() if expand else model
    if as_json:
        print_json(model.summary())
    else:
        click.echo(model.to_latex() if latex else model)


@click.command(short_help="Write an HTML page on a model and test data.")
@model_argument
@click.argument("files", metavar="FILE...", type=EXISTING, nargs=-1, required=True)
@click.option("--out", "-o", type=NEW, help="Page to write; by default MODEL's name with .html.")
@force_option
@click.option("--title", help="Heading of the page.")
@reader_options
@json_option
def report(
    model_file: Path,
    files: Sequence[Path],
    out: Path | None,
    force: bool,
    title: str | None,
    as_json: bool,
    **reader: Any,
) -> None:
    """Write one self-contained HTML page on MODEL and how it does on each FILE.

    It has the scores, residual tests, extrapolation in size and speed, hysteresis loops or step
    responses, linear behaviour, branches and equations. Its free runs start from the first
    measured outputs. The columns are those with the model's signal names; --input and --output
    choose others, in the model's order.
    """
    out = out or model_file.with_suffix(".html")
    check_output(out, REPORT, [model_file, *files, *reader["inputs_from"]], force=force)
    model = dn.load(model_file)
    dn.plots.report(model, read_for(model, files, **reader), out, title=title)
    _announce(out, as_json)


@click.command(short_help="Write a model as C, an FMU, MATLAB code and more.")
@model_argument
@click.option("--out", "-o", type=NEW, required=True, help="File to write.")
@force_option
@click.option("--format", metavar="FORMAT", help="By default it follows from the suffix of --out.")
@click.option("--name", help="Name of the functions or the system; by default the file's.")
@json_option
def export(
    model_file: Path, out: Path, force: bool, format: str | None, name: str | None, as_json: bool
) -> None:
    """Write MODEL for another tool.

    \b
    FORMAT    Suffix   What is written
    c         .c       C99 with no dependencies and no allocation
    c-header  .h       Its header
    fmu       .fmu     An FMI 2.0 co-simulation unit, for Simulink and Modelica tools
    matlab    .m       A step function for MATLAB and GNU Octave
    casadi    .casadi  A step function for casadi.Function.load
    control   .py      A module that defines a python-control system
    latex     .tex     The equations

    \b
    Example:
      decoupled-narx export model.json --out plant.c
    """
    check_output(out, export_kind(out, format), [model_file], force=force)
    dn.export.write(dn.load(model_file), out, format, name=name)
    _announce(out, as_json)


def _announce(path: Path, as_json: bool) -> None:
    note(f"Wrote {path}.")
    if as_json:
        print_json({"files": [str(path)]})
