"""``demo``: the whole job on a simulated system."""

from pathlib import Path

import click

import decoupled_narx as dn
from decoupled_narx.cli.paths import check_output
from decoupled_narx.cli.printing import fit_values, json_option, note, print_json, score_values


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
@click.option("--seed", type=click.IntRange(0), default=0, help="Decides the signals and the fit.")
@click.option("--progress/--no-progress", default=True, help="Show a progress bar.")
@json_option
def demo(folder: Path, seed: int, progress: bool, as_json: bool) -> None:
    """Simulate the Bouc-Wen oscillator, identify it, and test the model on a new signal.

    Nothing is downloaded. The files that it writes are there to try the other commands on.
    """
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / name for name in ("model.json", "overview.png", "train.csv", "test.csv")]
    for path in files:
        check_output(path)
    model_file, figure_file, train_file, test_file = files

    note("Simulating a Bouc-Wen oscillator: a multisine force, and a noisy displacement.")
    system = dn.systems.BoucWen()
    train, test = system.record(seed=seed), system.record(periods=1, noise=0, seed=seed + 1)
    note(f"Identifying {train}")
    fit = dn.identify(
        train, output_lags=6, input_lags=4, branches=10, degree=8, progress=progress, seed=seed
    )
    fit.model.save(model_file)
    scores = dn.score(fit.model, test)
    dn.plots.overview(fit.model, test).savefig(figure_file, dpi=120)
    for path, record in (train_file, train), (test_file, test):
        dn.write_csv(path, {"force": record.inputs[:, 0], "displacement": record.y})

    if as_json:
        results = {"test_scores": [score_values(scores)], "model": fit.model.summary()}
        print_json(fit_values(fit) | results | {"files": list(map(str, files))})
    else:
        click.echo(f"{fit.model}\n\n{fit}\n\nOn a new multisine, without noise:\n  {scores}")
    note(f"Wrote {', '.join(map(str, files))}.")
    note(f"Next, try: decoupled-narx report {model_file} {test_file}")
