"""The ``decoupled-narx`` command: argument parsing and printing.

The library is reached through ``dn``, whose names load on first use, so ``--help`` needs no NumPy.
"""

import click

from decoupled_narx.cli.demo import demo
from decoupled_narx.cli.fit import fit
from decoupled_narx.cli.program import Program
from decoupled_narx.cli.saved import export, report, show
from decoupled_narx.cli.simplify import simplify
from decoupled_narx.cli.simulate import simulate


@click.group(
    cls=Program,
    commands=[demo, fit, simplify, simulate, show, report, export],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="decoupled-narx", message="%(package)s %(version)s")
def main() -> None:
    """Turn measured signals into a small, readable nonlinear dynamic model.

    \b
    From a recording to a controller:
      decoupled-narx fit run.csv --input force --output position --out model.json
      decoupled-narx simulate model.json test.csv
      decoupled-narx export model.json --out model.c

    Results go to standard output, and progress and errors to standard error.
    """
