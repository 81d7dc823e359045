"""The options of `read_record`, and records for a model that exists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import decoupled_narx as dn
from decoupled_narx.cli import values
from decoupled_narx.cli.paths import EXISTING

if TYPE_CHECKING:
    from decoupled_narx.io.records import Inputs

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
    click.option("--time", metavar="COLUMN", help="Times or time stamps; found by default."),
    click.option(
        "--no-time", is_flag=True, help="Ignore the times, and take the rows as they are."
    ),
    click.option("--resample", is_flag=True, help="Interpolate uneven samples onto an even grid."),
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
        "--units",
        type=values.unit,
        multiple=True,
        callback=lambda _context, _option, pairs: dict(pairs),
        metavar="NAME=UNIT",
        help="Unit of a signal, in place of the file's. May be repeated.",
    ),
    click.option("--time-unit", metavar="UNIT", help="Unit of the sample time, such as s or min."),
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
    click.option("--time-format", metavar="FORMAT", help="Form of the stamps, such as %d.%m.%Y."),
    click.option(
        "--missing",
        multiple=True,
        callback=lambda _context, _option, marks: marks or None,
        metavar="TEXT",
        help="Text or number that marks a missing sample. May be repeated.",
    ),
]


def reader_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` the keywords of `read_record` as options."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def read(files: Sequence[Path], *, inputs_from: Sequence[Path], **reader: Any) -> list[dn.Record]:
    """One record from each of `files`."""
    others = inputs_from[0] if len(inputs_from) == 1 else inputs_from or None
    return dn.read_record(files, inputs_from=others, **_keywords(**reader))


def read_for(
    model: dn.Model,
    files: Sequence[Path],
    *,
    inputs: list[str],
    outputs: list[str],
    **reader: Any,
) -> list[dn.Record]:
    """Records that match `model`, by default from the columns that have its signals' names."""
    units, reader = reader.pop("units", {}), _timed_for(model, reader)
    found = read(
        files, inputs=inputs or model.input_names, outputs=outputs or model.output_names, **reader
    )
    records = []
    for record in found:
        input_names = _standing_for(record.input_names, model.input_names)
        output_names = _standing_for(record.output_names, model.output_names)
        chosen = record.input_names + record.output_names
        own_units = _rename({**record.units, **units}, chosen, input_names + output_names)
        records.append(
            replace(record, input_names=input_names, output_names=output_names, units=own_units)
        )
    return model.matched(records)


def read_inputs_for(model: dn.Model, file: Path, *, inputs: list[str], **reader: Any) -> Inputs:
    """Like `read_for`, but only the inputs, with `u` as (n, inputs) in the model's order."""
    from decoupled_narx.data.record import channel_order
    from decoupled_narx.data.units import check_sample_time, check_units, checked_units

    del reader["outputs"], reader["inputs_from"]
    given = reader.pop("units", {})
    given = {name: unit for name, unit in given.items() if name not in model.output_names}
    found = dn.read_inputs(
        file, inputs or model.input_names, **_keywords(**_timed_for(model, reader))
    )
    check_sample_time(found.dt, model.dt, found.time_unit, model.time_unit)
    order = channel_order(_standing_for(found.names, model.input_names), model.input_names, "input")
    chosen = [found.names[place] for place in order]
    units = _rename({**found.units, **given}, chosen, model.input_names)
    units = checked_units(units, model.input_names)
    check_units(units, model.units)
    u = found.u.reshape(len(found.u), -1)[:, order]
    return replace(found, u=u, names=model.input_names, units=units)


def _timed_for(model: dn.Model, reader: dict[str, Any]) -> dict[str, Any]:
    """The `reader`'s options. A hysteresis model that needs no times reads none unless asked to."""
    is_timeless = bool(model.lags.elements) and model.is_rate_independent
    if is_timeless and not (reader.get("time") or reader.get("resample")):
        return reader | {"no_time": True}
    return reader


def _keywords(*, no_time: bool = False, **reader: Any) -> dict[str, Any]:
    """The values of the options as the readers' keywords. --no-time overrides --time."""
    return reader | {"time": False} if no_time else reader


def _standing_for(chosen: tuple[str, ...], expected: tuple[str, ...]) -> tuple[str, ...]:
    """The expected signal that each chosen column stands for: by name, or else in order."""
    from decoupled_narx.data.names import places_by_name

    places = places_by_name(expected, chosen)
    if len(places) == len(chosen):
        return tuple(expected[place] for place in places.values())
    in_order = all(own == place for own, place in places.items())
    return expected if len(chosen) == len(expected) and in_order else chosen


def _rename(units: dict[str, str], old: Sequence[str], new: Sequence[str]) -> dict[str, str]:
    renamed = dict(zip(old, new, strict=True))
    return {renamed.get(name, name): unit for name, unit in units.items()}
