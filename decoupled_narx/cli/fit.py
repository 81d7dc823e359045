"""``fit``: `identify` on files."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

import decoupled_narx as dn
from decoupled_narx.base.choices import FAMILIES, INITS, LOSSES
from decoupled_narx.base.limits import MAX_BRANCHES, MAX_DEGREE, MAX_KNOTS, MAX_STATES
from decoupled_narx.cli import values
from decoupled_narx.cli.kinds import MODEL
from decoupled_narx.cli.paths import EXISTING, NEW, check_output, force_option
from decoupled_narx.cli.printing import fit_values, json_option, note, print_json
from decoupled_narx.cli.records import Decorator, read, read_for, reader_options


def _lags_option(role: str, first: int, text: str) -> Decorator:
    def parse(given: str) -> Any:
        return values.lags(given, first)

    return click.option(f"--{role}-lags", type=parse, metavar="LAGS", help=text)


@click.command(short_help="Identify a model from recordings.")
@click.argument("files", metavar="FILE...", type=EXISTING, nargs=-1, required=True)
@click.option("--out", "-o", type=NEW, help="Model file to write.")
@force_option
@reader_options
@_lags_option("output", 1, "Past outputs; 6 is y(t-1)...y(t-6).")
@_lags_option("input", 0, "Inputs; 4 is u(t)...u(t-4).")
@_lags_option("noise", 1, "Past one-step errors; none by default.")
@click.option("--states", type=click.IntRange(0, MAX_STATES), help="Number of hidden states.")
@click.option(
    "--hysteresis/--no-hysteresis", default=None, help="Memory elements; tried by default."
)
@click.option(
    "--rate-independent",
    is_flag=True,
    help="Depend on the input's path alone, and ignore the times.",
)
@click.option(
    "--branches",
    type=click.IntRange(0, MAX_BRANCHES),
    help="Number of branches; 0 gives a linear model.",
)
@click.option("--basis", type=click.Choice(FAMILIES), help="Their family.")
@click.option("--degree", type=click.IntRange(2, MAX_DEGREE), help="Degree of polynomial branches.")
@click.option("--knots", type=click.IntRange(1, MAX_KNOTS), help="Inner knots of spline branches.")
@click.option(
    "--loss",
    type=click.Choice(LOSSES),
    help="Minimise the prediction error or the free-run error.",
)
@click.option("--horizon", type=int, help="Samples ahead for the prediction loss; 1 by default.")
@click.option(
    "--init",
    metavar="METHOD|MODEL",
    help=f"How the first branches are found: {', '.join(INITS)}; or a model file to start from.",
)
@click.option(
    "--shooting",
    type=values.shooting,
    metavar="SAMPLES|on|off",
    help="Multiple shooting; by default only if one long run fails.",
)
@click.option("--shrinkage", type=float, help="Scales the pull towards a linear model; 0 for none.")
@click.option("--prune", is_flag=True, help="Remove branches and lags that BIC does not warrant.")
@click.option(
    "--clean/--no-clean", default=None, help="Take out wild samples and drift; on by default."
)
@click.option(
    "--validation",
    type=EXISTING,
    multiple=True,
    help="Whole file to choose on, in place of held-out blocks. May be repeated.",
)
@click.option("--effort", type=float, help="Scales the work of the search; 1 by default.")
@click.option("--time-limit", type=float, metavar="SECONDS", help="Stop after about this long.")
@click.option("--n-jobs", type=int, help="Fits that run at once; one per core by default.")
@click.option("--progress/--no-progress", default=None, help="Show a bar; by default in terminals.")
@click.option("--seed", type=int, help="Decides everything random; 0 by default.")
@json_option
def fit(
    files: Sequence[Path],
    out: Path | None,
    force: bool,
    validation: Sequence[Path],
    as_json: bool,
    **options: Any,
) -> None:
    """Identify a model from recordings, each FILE being one record.

    A FILE is a text table, a workbook, or a MATLAB, HDF5 or NumPy file. Whatever is not given is
    chosen by free-run error on held-out data. Ctrl-C ends the search and keeps the best model so
    far. Leave out --input for a time series.

    \b
    LAGS:  6        every lag up to 6
           1,2,5    these lags; 3-8 is a range, and 5-5 one lag
           2/3-8    for each channel in turn; "none" leaves one out

    \b
    Examples:
      decoupled-narx fit run.csv --input force --output position --out model.json
      decoupled-narx fit a.dat b.dat --input 1,2 --output 3 --time 0 --branches 4 --out model.json
    """
    if out:
        check_output(out, MODEL, [*files, *validation, *options["inputs_from"]], force=force)
    keywords = inspect.signature(dn.identify).parameters
    settings = {key: options.pop(key) for key in keywords if key in options}
    reader: Callable[..., list[dn.Record]] = read
    if settings["init"] not in INITS and Path(settings["init"] or "").is_file():
        settings["init"] = dn.load(settings["init"])
        reader = partial(read_for, settings["init"])
    if settings["rate_independent"]:
        options["no_time"] = True
    records = reader(files, **options)
    if validation:
        options.update(rows=None, inputs_from=())
        settings["validation"] = reader(validation, **options)
    for file, record in zip(files, records, strict=True):
        note(f"Read {file}: {record}")
    if not out:
        note("The model will not be saved without --out.")

    found = dn.identify(records, **{key: x for key, x in settings.items() if x is not None})
    if out:
        found.model.save(out)
        note(f"Wrote {out}.")
    if as_json:
        print_json(fit_values(found) | {"files": [str(out)] if out else []})
    else:
        click.echo(found)
