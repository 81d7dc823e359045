"""The cycles of a measurement beside those of a model, and the backbone through their tips."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from decoupled_narx.analysis.loops import Cycles, find_cycles, join_cycles
from decoupled_narx.analysis.trials import choose_pair
from decoupled_narx.data.record import Records
from decoupled_narx.display.notation import labelled
from decoupled_narx.narx import Model
from decoupled_narx.plots import style
from decoupled_narx.plots.comparison import Comparison

_MOST_MARKERS = 100


@dataclass(frozen=True, eq=False)
class Loops:
    """The same cycles of input `i` in the `measured` and the `modelled` output `o`, by record."""

    run: Comparison
    i: int
    o: int
    measured: list[Cycles]
    modelled: list[Cycles]

    @classmethod
    def of(cls, run: Comparison, i: int, o: int) -> Loops:
        """The cycles of `run` in which both outputs are known; an error if there are none."""
        both = np.column_stack([run.measured[:, o], run.modelled[:, o]])
        both[np.isnan(both).any(axis=1)] = np.nan
        ends = np.cumsum([len(record) for record in run.records[:-1]], dtype=int)
        measured, modelled = [], []
        for u, y in zip(np.split(run.inputs[:, i], ends), np.split(both, ends), strict=True):
            if len(found := find_cycles(u, y[:, 0])):
                measured.append(found)
                modelled.append(find_cycles(u, y[:, 1]))
        if not measured:
            raise ValueError(f"{run.model.input_names[i]} makes no whole cycle in this run")
        return cls(run, i, o, measured, modelled)

    @property
    def names(self) -> tuple[str, str]:
        """The names of the input and the output."""
        return self.run.model.input_names[self.i], self.run.model.output_names[self.o]


def cycles(
    model: Model,
    records: Records,
    *,
    input: str | int | None = None,
    output: str | int = 0,
    axes: style.AxesList | None = None,
) -> list[Axes]:
    """Plot each cycle's energy, secant stiffness and equivalent damping, measured and simulated.

    Parameters
    ----------
    model : Model
    records : Record or list of Record
        The cycles of several are numbered on.
    input, output : str or int
        The signals' names or positions. By default the input is one that drives memory elements.
    axes : list of three Axes, optional
        Where to draw; by default in a new figure.
    """
    loops = Loops.of(Comparison.of(model, records), *choose_pair(model, input, output))
    return draw_cycles(loops, style.own_grid(axes, 3))


def backbone(
    model: Model,
    records: Records,
    *,
    input: str | int | None = None,
    output: str | int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the measured and the simulated curve through the tips of ever larger cycles, on `ax`.

    `model`, `records`, `input` and `output` are as in `cycles`.
    """
    loops = Loops.of(Comparison.of(model, records), *choose_pair(model, input, output))
    return draw_backbone(loops, style.own_axes(ax, 5.5))


def draw_cycles(loops: Loops, axes: Sequence[Axes]) -> list[Axes]:
    """Draw the energy, stiffness and damping of `loops` on three `axes`."""
    measured, modelled = join_cycles(loops.measured), join_cycles(loops.modelled)
    u, y = map(loops.run.unit, loops.names)
    panels = {
        "energy": ("Energy", f"{y}·{u}" if u and y else None),
        "stiffness": ("Secant stiffness", f"{y}/{u}" if u and y else None),
        "damping": ("Equivalent damping", None),
    }
    number = np.arange(len(measured), dtype=np.float64)
    for ax, (name, (title, unit)) in zip(axes, panels.items(), strict=True):
        lines = (style.thinned(number, getattr(own, name)) for own in (measured, modelled))
        _draw_pair(ax, *lines)
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.update_datalim([(0, 0)])
        style.label(ax, "cycle", labelled(name, unit), title)
    style.legend(axes[0], "best")
    return list(axes)


def draw_backbone(loops: Loops, ax: Axes) -> Axes:
    """Draw the backbones of `loops`, taking the records from the smallest to the largest."""
    order = np.argsort([table.amplitude.max() for table in loops.measured], kind="stable")
    both = loops.measured, loops.modelled
    _draw_pair(ax, *(join_cycles([tables[k] for k in order]).backbone for tables in both))
    style.legend(ax, "upper left")
    u, y = map(loops.run.label, loops.names)
    return style.label(ax, u, y, "Backbone")


def _draw_pair(ax: Axes, measured: Sequence[np.ndarray], modelled: Sequence[np.ndarray]) -> None:
    line = "o-" if len(measured[0]) <= _MOST_MARKERS else "-"
    ax.plot(*measured, line, color=style.MEASURED, linewidth=2, markersize=6, label="measured")
    ax.plot(*modelled, line, color=style.MODELLED, linewidth=1, markersize=3, label="model")
