"""``simplify``: `simplify` on a saved model and files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import decoupled_narx as dn
from decoupled_narx.cli.kinds import MODEL
from decoupled_narx.cli.paths import EXISTING, NEW, check_output, force_option, model_argument
from decoupled_narx.cli.printing import fit_values, json_option, note, print_json
from decoupled_narx.cli.records import read_for, reader_options


@click.command(short_help="Find the smallest model that is about as accurate.")
@model_argument
@click.argument("files", metavar="FILE...", type=EXISTING, nargs=-1, required=True)
@click.option("--out", "-o", type=NEW, help="Model file to write.")
@force_option
@click.option(
    "--tolerance",
    type=float,
    default=0.1,
    show_default=True,
    help="By what fraction the error may rise.",
)
@click.option(
    "--clean/--no-clean", default=True, help="Take out wild samples and drift; on by default."
)
@reader_options
@json_option
def simplify(
    model_file: Path,
    files: Sequence[Path],
    out: Path | None,
    force: bool,
    tolerance: float,
    clean: bool,
    as_json: bool,
    **reader: Any,
) -> None:
    """Drop branches, states and weights of MODEL while its error on each FILE stays in tolerance.

    It prints the curve of error against size, and then the smallest model. The columns are those
    with the model's signal names. Ctrl-C keeps the smallest model so far.

    \b
    Example:
      decoupled-narx simplify model.json run.csv --tolerance 0.3 --out small.json
    """
    if out:
        check_output(out, MODEL, [model_file, *files, *reader["inputs_from"]], force=force)
    else:
        note("The model will not be saved without --out.")
    model = dn.load(model_file)
    found = dn.simplify(model, read_for(model, files, **reader), tolerance, clean=clean)
    if out:
        found.model.save(out)
        note(f"Wrote {out}.")
    if as_json:
        results = {"model": found.model.summary(), "files": [str(out)] if out else []}
        print_json(fit_values(found) | results)
    else:
        click.echo(f"{found}\n\n{found.model}")
