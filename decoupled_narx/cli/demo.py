"""``demo``: the whole job on a simulated system."""

from functools import partial
from pathlib import Path

import click

import decoupled_narx as dn
from decoupled_narx.base.writing import write_atomically
from decoupled_narx.cli.kinds import is_model
from decoupled_narx.cli.paths import Kind, check_output, force_option
from decoupled_narx.cli.printing import fit_values, json_option, note, print_json, score_values
from decoupled_narx.cli.tables import format_table, is_table_of

_OUTPUT_LAGS, _INPUT_LAGS, _BRANCHES = 6, 4, 10
_TOLERANCE = 1.5
_FIGURE_AUTHOR = "decoupled-narx demo"


def _is_demo_model(path: Path) -> bool:
    """Whether `path` is a model with the demo's signals, sample time and structure."""
    if not is_model(path):
        return False
    try:
        model = dn.load(path)
    except ValueError:
        return False
    return (
        (*model.input_names, *model.output_names) == ("force", "displacement")
        and model.dt == dn.systems.BoucWen().dt
        and model.lags == dn.Lags.of(_OUTPUT_LAGS, _INPUT_LAGS)
        and len(model.branches) == _BRANCHES
    )


def _is_demo_figure(path: Path) -> bool:
    """Whether `path` is a PNG whose text, which precedes the pixels, names the demo as author."""
    with path.open("rb") as file:
        head = file.read(1024)
    return head.startswith(b"\x89PNG") and f"Author\0{_FIGURE_AUTHOR}".encode() in head


_TABLE = Kind("a record that the demo wrote", partial(is_table_of, "demo"))
_FILES = {
    "model.json": Kind("the demo's model", _is_demo_model),
    "overview.png": Kind("the demo's figure", _is_demo_figure),
    "train.csv": _TABLE,
    "test.csv": _TABLE,
}


@click.command(short_help="Identify a simulated hysteretic oscillator.")
@click.option(
    "--out",
    "-o",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="demo",
    show_default=True,
    help="Folder for the model, the figure and the data.",
)
@force_option
@click.option("--seed", type=click.IntRange(0), default=0, help="Decides the signals and the fit.")
@click.option("--progress/--no-progress", default=True, help="Show a progress bar.")
@json_option
def demo(folder: Path, force: bool, seed: int, progress: bool, as_json: bool) -> None:
    """Simulate the Bouc-Wen oscillator, identify and simplify it, and test on a new signal.

    Nothing is downloaded. The files that it writes are there to try the other commands on.
    """
    import numpy as np

    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / name for name in _FILES]
    for path in files:
        check_output(path, _FILES[path.name], force=force)
    model_file, figure_file, train_file, test_file = files

    note("Simulating a Bouc-Wen oscillator: a multisine force, and a noisy displacement.")
    system = dn.systems.BoucWen()
    train, test = system.record(seed=seed), system.record(periods=1, noise=0, seed=seed + 1)
    note(f"Identifying {train}")
    fit = dn.identify(
        train,
        output_lags=_OUTPUT_LAGS,
        input_lags=_INPUT_LAGS,
        branches=_BRANCHES,
        degree=8,
        progress=progress,
        seed=seed,
    )
    fit.model.save(model_file)
    scores = dn.score(fit.model, test)
    dn.plots.overview(fit.model, test).savefig(
        figure_file, dpi=120, metadata={"Author": _FIGURE_AUTHOR}
    )
    for path, record in (train_file, train), (test_file, test):
        columns = {
            "time [s]": np.arange(len(record)) * system.dt,
            "force [N]": record.inputs[:, 0],
            "displacement [m]": record.y,
        }
        write_atomically(path, format_table(columns, "demo"))

    note(f"Simplifying the model, with a tolerance of {_TOLERANCE}.")
    small = dn.simplify(fit.model, train, _TOLERANCE).model
    small_scores = dn.score(small, test)
    if as_json:
        results = {"test_scores": [score_values(scores)], "model": fit.model.summary()}
        simplified = {"test_scores": [score_values(small_scores)], "model": small.summary()}
        results["simplified"] = simplified
        print_json(fit_values(fit) | results | {"files": list(map(str, files))})
    else:
        tested = "On a new multisine, without noise:"
        click.echo(f"{fit}\n\n{tested}\n  {scores}\n\n{small}\n\n{tested}\n  {small_scores}")
    note(f"Wrote {', '.join(map(str, files))}.")
    note(f"Next, try: decoupled-narx report {model_file} {test_file}")
