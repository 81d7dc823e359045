"""The options of `read_record`, and records for a model that exists."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import decoupled_narx as dn
from decoupled_narx.cli import values
from decoupled_narx.cli.paths import EXISTING

if TYPE_CHECKING:
    from decoupled_narx.base.arrays import Array

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _columns_option(role: str, text: str) -> Decorator:
    return click.option(
        f"--{role}",
        f"{role}s",
        type=values.columns,
        multiple=True,
        callback=lambda _context, _option, lists: [name for names in lists for name in names],
        metavar="COLUMN",
        help=text,
    )


_OPTIONS = [
    _columns_option("input", "Input, by name or position from 0. Repeat it, or write a,b."),
    _columns_option("output", "Measured output, likewise."),
    click.option("--time", metavar="COLUMN", help="Times or time stamps, for the sample time."),
    click.option(
        "--dt",
        type=values.number_or_column,
        metavar="NUMBER|COLUMN",
        help="Sample time, or the column that holds it.",
    ),
    click.option(
        "--rate",
        type=values.number_or_column,
        metavar="NUMBER|COLUMN",
        help="Sample rate, or the column that holds it.",
    ),
    click.option(
        "--rows", type=values.rows, metavar="START:STOP", help="Samples to read, as a Python slice."
    ),
    click.option(
        "--inputs-from",
        type=EXISTING,
        multiple=True,
        help="File of the inputs, if they are apart: one for all, or one for each file.",
    ),
    click.option("--sheet", metavar="NAME", help="Sheet of a workbook."),
    click.option("--header", type=int, metavar="ROW", help="Row of names, from 1; 0 for none."),
    click.option(
        "--separator",
        type=values.separator,
        metavar="CHARACTER",
        help="Between cells; also 'tab' or 'space'.",
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="Decimal mark."),
    click.option("--encoding", metavar="NAME", help="Encoding of the text, such as cp1251."),
    click.option("--day-first/--month-first", default=None, help="Order in dates like 01/02/2026."),
]


def reader_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` the keywords of `read_record` as options."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def read(files: Sequence[Path], *, inputs_from: Sequence[Path], **reader: Any) -> list["dn.Record"]:
    """One record from each of `files`."""
    others = inputs_from[0] if len(inputs_from) == 1 else inputs_from or None
    return dn.read_record(files, inputs_from=others, **reader)


def read_for(
    model: "dn.Model",
    files: Sequence[Path],
    *,
    inputs: list[str],
    outputs: list[str],
    **reader: Any,
) -> list["dn.Record"]:
    """Records that match `model`, by default from the columns that have its signals' names."""
    found = read(
        files, inputs=inputs or model.input_names, outputs=outputs or model.output_names, **reader
    )
    return model.matched(
        dn.Record(
            record.u,
            record.y,
            record.dt,
            input_names=_standing_for(record.input_names, model.input_names),
            output_names=_standing_for(record.output_names, model.output_names),
        )
        for record in found
    )


def read_inputs_for(
    model: "dn.Model", file: Path, *, inputs: list[str], **reader: Any
) -> tuple["Array", float | None]:
    """Like `read_for`, but only the inputs (n, inputs) and their sample time."""
    from decoupled_narx.data.record import channel_order, check_sample_time

    del reader["outputs"], reader["inputs_from"]
    found = dn.read_inputs(file, inputs or model.input_names, **reader)
    check_sample_time(found.dt, model.dt)
    order = channel_order(_standing_for(found.names, model.input_names), model.input_names, "input")
    return found.u.reshape(len(found.u), -1)[:, order], found.dt


def _standing_for(chosen: tuple[str, ...], expected: tuple[str, ...]) -> tuple[str, ...]:
    """Chosen columns stand for the expected signals in order, unless their names say otherwise."""
    in_order = len(chosen) == len(expected) and all(
        name == own or name not in expected for name, own in zip(chosen, expected, strict=True)
    )
    return expected if in_order else chosen
