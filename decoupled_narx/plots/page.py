"""A report on a model and some data, as one HTML page that needs no other file and no script."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import metadata, resources
from itertools import groupby
from pathlib import Path

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from decoupled_narx.analysis.correlations import residual_tests
from decoupled_narx.analysis.hysteresis import hysteresis_checks
from decoupled_narx.analysis.linearization import linearize
from decoupled_narx.analysis.loops import join_cycles
from decoupled_narx.analysis.ranges import extrapolation
from decoupled_narx.analysis.scores import describe_gaps, fit_percent, rmse, score
from decoupled_narx.analysis.steady import respond_to_steps, trace_static_curve
from decoupled_narx.analysis.trials import Rig, choose_pair, known_mean
from decoupled_narx.base.choices import Loss
from decoupled_narx.base.writing import PathLike, write_atomically
from decoupled_narx.data.record import Records
from decoupled_narx.data.units import with_unit
from decoupled_narx.display.account import describe_structure
from decoupled_narx.display.notation import argument_letter
from decoupled_narx.display.notebook import to_html
from decoupled_narx.display.text import headline
from decoupled_narx.estimation.fit import Fit
from decoupled_narx.narx import Model
from decoupled_narx.plots import checks, diagram, fitting, loops, runs, steady, structure, style
from decoupled_narx.plots.comparison import Comparison
from decoupled_narx.simulation.accounting import account_of
from decoupled_narx.simulation.recursion import DivergenceError

_MOST_OUTPUTS, _MOST_BRANCHES, _MOST_TESTS, _MOST_POLES = 8, 24, 12, 8
_MOST_CYCLES, _MOST_PAIRS = 20, 8
_SLIGHT_EXCESS = 0.1  # new data of the same kind often go a little past the training range
_SLIGHT_CHANGE = 0.05  # of the output, in a slower run
_DRAWING = {"svg.fonttype": "none", "svg.hashsalt": "report", "font.size": 9.5}


@dataclass
class _Section:
    """A part of the page. Its `finding` also goes to the top, as good, bad or neutral news."""

    title: str
    finding: str = ""
    good: bool | None = None
    text: str = ""
    table: list[list[str]] = field(default_factory=list)
    figures: list[tuple[str, str]] = field(default_factory=list)

    @contextmanager
    def panels(self, caption: str, count: int, widest: int, height: float) -> Iterator[list[Axes]]:
        """Axes in rows of this `height`, which become a figure of the section."""
        rows = style.grid_shape(count, widest)[0]
        figure, drawing = Figure((10, height * rows), layout="constrained"), io.BytesIO()
        yield style.grid(figure, count, widest)
        figure.savefig(drawing, format="svg", metadata={"Date": None, "Creator": None})
        self.figures.append((caption, base64.b64encode(drawing.getvalue()).decode()))


def report(
    model: Model,
    records: Records,
    path: PathLike,
    *,
    title: str | None = None,
    fit: Fit | None = None,
) -> Path:
    """Write one self-contained HTML page on a model and how it does on some data.

    What cannot be computed, such as the scores of a run that diverges, is replaced by the reason.

    Parameters
    ----------
    model : Model
    records : Record or list of Record
        Preferably data that the model was not fitted to.
    path : path-like
        The file to write, which is also returned.
    title : str, optional
        The page's heading.
    fit : Fit, optional
        The fit that gave `model`, to show its convergence and the structures that it tried.
    """
    free = Comparison.of(model, records)
    parts: dict[str, Callable[[_Section, Comparison], None]] = {"Accuracy": _add_accuracy}
    if model.branches:
        parts["Structure"] = _add_structure
    if model.lags.elements:
        parts |= {"Loops": _add_loops, "Checks of hysteresis": _add_hysteresis_checks}
    parts |= {"Residual tests": _add_residuals, "Training range": _add_training_range}
    if model.input_names and not model.lags.elements:
        parts["Steps and static curve"] = _add_steps
    if not (model.lags.elements and model.is_rate_independent):
        parts["Linear behaviour"] = _add_linear
    if model.branches:
        parts["Branches"] = _add_branches
    if fit is not None:
        parts["The fit"] = lambda section, _: _add_progress(section, fit)
    sections = [_Section(name) for name in parts]
    with matplotlib.style.context(["default", _DRAWING]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        for section, fill in zip(sections, parts.values(), strict=True):
            try:
                fill(section, free)
            except (ValueError, DivergenceError) as error:
                section.text = f"Not available: {error}."
    heading, *notes = headline(model)
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        title=title or heading,
        notes=[heading, *notes] if title else notes,
        samples=len(free.measured),
        records=len(free.records),
        sections=sections,
        equations=to_html(model),
        version=metadata.version("decoupled-narx"),
    )
    write_atomically(path, page)
    return Path(path)


def _add_accuracy(section: _Section, free: Comparison) -> None:
    model, names = free.model, free.model.output_names
    ahead = Comparison.of(model, free.records, 1)
    section.text = (
        "A free run sees only the inputs and its first outputs. One-step prediction sees every "
        "earlier output, noise included. A fit of 100% is perfect; the mean scores 0%."
    )
    section.table = [["Output", "Free-run RMSE", "Free-run fit", "One-step RMSE", "One-step fit"]]
    section.table += [[y, *_scores(free, o), *_scores(ahead, o)] for o, y in enumerate(names)]
    if free.diverged:
        section.finding = f"The free run diverges at sample {free.diverged[0]:,}."
        section.good = False
    else:
        each = (f"{fit} for {name} (RMSE {error})" for name, error, fit, *_ in section.table[1:])
        section.finding = f"The free-run fit is {', '.join(each)}."
        if any(np.isnan(record.inputs).any() for record in free.records):
            found = score(model, free.records)
            section.finding += " " + describe_gaps(found.samples, found.bridged, found.restarts)
    detailed = ahead if free.diverged else free
    for o, name in enumerate(names[:_MOST_OUTPUTS]):
        if free.diverged:
            with section.panels(f"{name}: the free run until it diverges", 1, 1, 3) as axes:
                runs.draw_run(free, o, axes[0])
        with section.panels(f"{name}: the {detailed.kind} output and error", 2, 1, 2.3) as axes:
            runs.draw_run(detailed, o, axes[0]).set_xlabel("")
            runs.draw_error(detailed, o, axes[1])
        with section.panels(f"{name}: the spectrum of the {detailed.kind} error", 1, 1, 3) as axes:
            runs.draw_spectrum(detailed, o, axes[0])


def _scores(run: Comparison, o: int) -> list[str]:
    y, modelled = run.measured[:, o], run.modelled[:, o]
    if run.diverged or np.isnan(y - modelled).all():
        return ["diverged" if run.diverged else "unknown"] * 2
    unit = run.unit(run.model.output_names[o])
    return [with_unit(float(rmse(y, modelled)), unit, 4), f"{fit_percent(y, modelled):.2f}%"]


def _add_structure(section: _Section, free: Comparison) -> None:
    model = free.model
    section.finding = describe_structure(account_of(model))
    section.table = [["Branch"], *([branch.account] for branch in model.branches[:_MOST_BRANCHES])]
    with section.panels("The model as blocks", 1, 1, diagram.height(model)) as axes:
        diagram.block_diagram(model, ax=axes[0])


def _loop_pairs(model: Model) -> list[tuple[int, int]]:
    """Each output that is drawn, with the input that drives its loop."""
    return [choose_pair(model, None, o) for o in range(min(model.lags.n_outputs, _MOST_OUTPUTS))]


def _add_loops(section: _Section, free: Comparison) -> None:
    section.text = (
        "For a cycle of amplitude A, the energy E is the loop's area, positive if it runs "
        "clockwise. The secant stiffness k is the slope between its tips, and the equivalent "
        "damping is E / (2π k A²). The table gives the measured values, then the model's."
    )
    section.table = [["Output", "Cycle", "Amplitude", "Energy", "Stiffness", "Damping"]]
    for i, o in _loop_pairs(free.model):
        name = free.model.output_names[o]
        try:
            found = loops.Loops.of(free, i, o)
        except ValueError as error:
            with section.panels(f"{name}: {error}", 1, 1, 3.8) as axes:
                runs.draw_loop(free, i, o, axes[0])
            continue
        with section.panels(
            f"{name}: the loops, and the curve through their tips", 2, 2, 4
        ) as axes:
            runs.draw_loop(free, i, o, axes[0])
            loops.draw_backbone(found, axes[1])
        with section.panels(f"{name}: cycle by cycle", 3, 3, 2.8) as axes:
            loops.draw_cycles(found, axes)
        section.table += _tabulate_cycles(found)


def _tabulate_cycles(found: loops.Loops) -> list[list[str]]:
    """Rows for all cycles, or for some that are evenly spread."""
    measured, modelled = join_cycles(found.measured), join_cycles(found.modelled)
    rows = []
    for k in np.unique(np.linspace(0, len(measured) - 1, _MOST_CYCLES).round().astype(int)):
        row = [found.names[1], f"{k:,}", f"{measured.amplitude[k]:.4g}"]
        for name in "energy", "stiffness", "damping":
            row.append(f"{getattr(measured, name)[k]:.4g} / {getattr(modelled, name)[k]:.4g}")
        rows.append(row)
    return rows


def _add_hysteresis_checks(section: _Section, free: Comparison) -> None:
    model, failed = free.model, []
    changes: list[float] = []
    section.table = [["Output", "Check", "Result"]]
    for i, o in _loop_pairs(model):
        name = model.output_names[o]
        found = hysteresis_checks(model, free.records, input=i, output=o)
        section.table += [[name, check, words] for check, words in found.findings.items()]
        failed += [f"{check} of {name}: {found.findings[check]}" for check in found.failures]
        changes += found.slower.values()
    section.good = not failed
    section.finding = "The model remembers at rest, and no cycle that was tried generates energy."
    if failed:
        section.finding = ". ".join(failed) + "."
    elif max(changes) > _SLIGHT_CHANGE:
        section.finding += f" Slower runs change its output by up to {max(changes):.0%}."
        section.good = None
    section.text = "These are runs of the model alone. " + (
        "It is rate-independent: only the path of its inputs matters."
        if model.is_rate_independent
        else "It depends on speed, which only tests at several speeds can confirm."
    )


def _add_steps(section: _Section, free: Comparison) -> None:
    model, (n_inputs, n_outputs) = free.model, (free.inputs.shape[1], free.measured.shape[1])
    section.text = "One input moves, and any others stay at their means in these data."
    pairs = [(i, o) for i in range(n_inputs) for o in range(n_outputs)]
    if len(pairs) > _MOST_PAIRS:
        pairs = [(k % n_inputs, k % n_outputs) for k in range(max(n_inputs, n_outputs))]
    for i, own in groupby(sorted(pairs[:_MOST_PAIRS]), key=lambda pair: pair[0]):
        rig = Rig(model, free.records, i)
        try:
            steps, curve = respond_to_steps(rig), trace_static_curve(rig)
        except ValueError as error:
            section.text += f" Left out: {error}."
            continue
        for _, o in own:
            caption = f"From {model.input_names[i]} to {model.output_names[o]}"
            with section.panels(f"{caption}: steps, and where it rests", 2, 2, 3.2) as axes:
                steady.draw_steps(free, steps, i, o, axes[0])
                steady.draw_static_curve(free, curve, i, o, axes[1])


def _loss(free: Comparison) -> Loss:
    """The model's own loss, unless that would be a run that diverges."""
    return "prediction" if free.diverged else free.model.loss


def _add_residuals(section: _Section, free: Comparison) -> None:
    tests = residual_tests(free.model, free.records, loss=_loss(free))
    failed = sum(test.required and not test.passed for test in tests.correlations)
    section.good = tests.passed
    verdict = "pass" if tests.passed else f"fail {failed} of"
    section.finding = f"The {tests.kind} residuals {verdict} the correlation tests."
    section.text = (
        "A right model leaves residuals e that nothing predicts, and stays within all the bands "
        "at least 95 times in 100. On long, clean records the tests find even faults that are "
        "too small to matter: judge their size by the errors above."
    )
    shown = sorted(tests.correlations, key=lambda test: (not test.required, test.passed))
    section.table = [["Test", "Result"], *([t.name, t.verdict] for t in shown[:_MOST_TESTS])]
    curves = checks.with_lags(shown)[:_MOST_TESTS]
    with section.panels("Correlations and their bands", len(curves), 3, 2.1) as axes:
        checks.correlations(curves, axes=axes)


def _add_training_range(section: _Section, free: Comparison) -> None:
    found = extrapolation(free.model, free.records, loss=_loss(free))
    section.finding = "; ".join([str(found).split("\n")[0], *map(str, found.speeds)]) + "."
    if found.fraction == 0:
        section.good = True
    elif found.speeds or found.excess.max() >= _SLIGHT_EXCESS:
        section.good = False
    section.text = "Outside the sizes and speeds of its training data, nothing confirms the model."
    if free.model.is_rate_independent:
        section.text = "Outside the range of its training data, nothing confirms the model."
    columns = zip(found.names, (*found.branches.T, *found.signals.T), found.excess, strict=True)
    section.table = [["Range of", "Samples outside", "First", "Farthest, of the range's width"]]
    section.table += [
        [name, f"{outside.sum():,}", f"{outside.argmax():,}", f"{100 * excess:.1f}%"]
        for name, outside, excess in columns
        if outside.any()
    ]


def _add_linear(section: _Section, free: Comparison) -> None:
    model, step = free.model, free.dt or 1
    point = linearize(model, known_mean(free.inputs), known_mean(free.measured))
    section.text = (
        "Small changes about the mean inputs and outputs of these data "
        + ("die out." if point.is_stable else "do not all die out.")
        + " Where a system has friction or hysteresis, larger motions behave differently."
    )
    frequency = style.frequency_label(free.dt, free.time_unit)
    section.table = [["Pole", "Size", f"Natural {frequency}", "Damping ratio"]]
    for pole in point.poles[(point.poles.imag >= 0) & (point.poles != 0)][:_MOST_POLES]:
        rate = np.log(pole)
        place = f"{pole.real:.4f} ± {pole.imag:.4f}j" if pole.imag else f"{pole.real:.4f}"
        damping = f"{-rate.real / abs(rate):.3f}" if rate else "0"
        hertz = f"{abs(rate) / (2 * np.pi * step):.4g}"
        section.table.append([place, f"{abs(pole):.4f}", hertz, damping])
    if model.input_names:
        with section.panels("The gain for small changes", 1, 1, 3) as axes:
            checks.frequency_response(point, ax=axes[0])


def _add_branches(section: _Section, free: Comparison) -> None:
    model, count = free.model, min(len(free.model.branches), _MOST_BRANCHES)
    letter = argument_letter(model)
    if model.lags.states:
        reads = "hidden states and signals"
        about_filters = "The filters, through the linearised dynamics of the hidden states"
    else:
        reads = "past signals"
        about_filters = "The filters; 20 dB more a decade is a derivative"
    section.text = (
        f"Each branch filters {reads} into one number {letter}, and adds g({letter}) to the linear "
        "part. The error without a branch is that of the free run on the training data, with the "
        "branch replaced by its best line."
    )
    caption = "Each branch over the density of these data, dashed outside the training range"
    with section.panels(caption, count, 4, 2.1) as axes:
        structure.draw_branches(model, structure.regressors(model, free.records), axes)
    if signals := len(structure.filtered_channels(model)):
        with section.panels(about_filters, signals, 3, 3) as axes:
            structure.filters(model, axes=axes)


def _add_progress(section: _Section, fit: Fit) -> None:
    plots = [fitting.convergence, fitting.singular_values]
    if fit.candidates:
        plots.append(fitting.error_against_size)
    with section.panels("How the fit went", len(plots), 3, 2.8) as axes:
        for plot, ax in zip(plots, axes, strict=True):
            plot(fit, ax=ax)
