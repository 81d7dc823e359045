"""One figure that shows a model at a glance."""

from matplotlib.figure import Figure

from decoupled_narx.data.record import Records
from decoupled_narx.narx import Model
from decoupled_narx.plots import runs, structure, style
from decoupled_narx.plots.comparison import Comparison

_MOST_BRANCHES = 12
_WIDEST = 6


def overview(
    model: Model, records: Records, *, loop: Records | None = None, figure: Figure | None = None
) -> Figure:
    """Draw the first output's free run and error, its hysteresis loop, and up to 12 branches.

    Parameters
    ----------
    model : Model
    records : Record or list of Record
        The data to compare with.
    loop : Record, optional
        Other data for the loop, best with a slow periodic input.
    figure : Figure, optional
        Where to draw; by default in a new figure.
    """
    run, count = Comparison.of(model, records), min(len(model.branches), _MOST_BRANCHES)
    heights = [3.6, 2.1 * style.grid_shape(count, _WIDEST)[0]] if count else [3.6]
    figure = style.new_figure(12, sum(heights)) if figure is None else figure
    top, *below = figure.subfigures(len(heights), height_ratios=heights, squeeze=False).flat
    left, right = top.subplots(1, 2, width_ratios=[2, 1])
    runs.draw_run(run, 0, left)
    if model.input_names:
        runs.draw_loop(run if loop is None else Comparison.of(model, loop), 0, 0, right)
    else:
        runs.draw_spectrum(run, 0, right)
    if count:
        points = structure.regressors(model, run.records)
        structure.draw_branches(model, points, style.grid(below[0], count, _WIDEST))
    return figure
