"""The account of a model as a block diagram."""

import textwrap
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from decoupled_narx.base.arrays import Array
from decoupled_narx.display.account import describe_rise, describe_source, describe_structure
from decoupled_narx.display.notation import printable
from decoupled_narx.model.account import Account
from decoupled_narx.narx import Model
from decoupled_narx.plots import style
from decoupled_narx.simulation.accounting import account_of
from decoupled_narx.simulation.stimulus import natural_range

type Point = tuple[float, float]

_MOST_BRANCHES = 6
_WIDTH, _ROW = 10.0, 1.3  # the drawing's units are about inches
_HALF_WIDTH, _HALF_HEIGHT = 0.6, 0.35  # of a block
_START, _FORK, _SUM, _END = 1.0, 1.6, 8.4, 9.0
_INK = "#333333"


def block_diagram(model: Model, *, ax: Axes | None = None) -> Axes:
    """Draw `model` as filters and branches, on `ax` or in a new figure.

    A Hammerstein, Wiener or Wiener-Hammerstein structure is drawn from left to right, with the
    branches that matter. Any other is one linear system with the branches around it. Each of up to
    six branches is sketched less its best line, or with its flat parts level.
    """
    if not model.branches:
        raise ValueError("this model has no branches to draw: it is linear or coupled")
    if ax is None:
        ax = style.new_figure(_WIDTH, height(model)).add_subplot()
    account = account_of(model)
    sheet, shown = _Sheet(ax, model, account), _choose_branches(account)
    if account.structure in (None, "feedback"):
        _draw_loops(sheet, shown)
    else:
        _draw_chains(sheet, shown)
    sheet.write((_START - 0.1, 0), ", ".join(model.input_names), 12, ha="right")
    sheet.write((_END + 0.1, 0), ", ".join(model.output_names), 12, ha="left")
    title = describe_structure(account)
    if len(shown) < len(account.roles):
        title += f" Drawn: {len(shown)} of its {len(account.roles)} branches."
    ax.set_title(title, loc="left", fontsize="medium")
    ax.set(xlim=(0, _WIDTH), ylim=(0.6 - _ROW * _count_rows(account) - 0.2, 0.6))
    ax.set_axis_off()
    return ax


def height(model: Model) -> float:
    """The height in inches that suits the diagram of `model`."""
    return 0.6 + _ROW * _count_rows(account_of(model))


@dataclass(frozen=True, eq=False)
class _Sheet:
    """Draws the parts of the diagram of `model`, which has this `account`."""

    ax: Axes
    model: Model
    account: Account

    def write(
        self, at: Point, text: str, width: int, ha: str = "center", va: str = "center"
    ) -> None:
        """`text` as it is, in lines of at most `width` characters."""
        lines = textwrap.fill(printable(text), width, max_lines=4, placeholder=" …")
        self.ax.text(*at, lines, ha=ha, va=va, fontsize="small", parse_math=False, usetex=False)

    def arrow(self, *points: Point) -> None:
        """A line through `points`, with a head at the last."""
        self.ax.plot(*zip(*points[:-1], strict=True), color=_INK, linewidth=1)
        head = {"arrowstyle": "-|>", "color": _INK, "shrinkA": 0, "shrinkB": 0, "linewidth": 1}
        self.ax.annotate("", points[-1], points[-2], arrowprops=head)

    def block(self, at: Point, text: str = "", half_width: float = _HALF_WIDTH) -> None:
        """A box: grey with `text` for a linear part, and else white."""
        corner, fill = (at[0] - half_width, at[1] - _HALF_HEIGHT), style.FAINT if text else "white"
        size = 2 * half_width, 2 * _HALF_HEIGHT
        self.ax.add_patch(Rectangle(corner, *size, facecolor=fill, edgecolor=_INK))
        self.write(at, text, 40)

    def branch(self, at: Point, index: int) -> None:
        """The box of the branch at `index`, with its sketch, and its shape and rise below."""
        role = self.account.roles[index]
        self.block(at)
        curve = 0.8 * _HALF_HEIGHT * _sketch(self.model, index)
        across = 0.85 * _HALF_WIDTH * np.linspace(-1, 1, len(curve))
        self.ax.plot(at[0] + across, at[1] + curve, color=style.MODELLED)
        below = at[1] - _HALF_HEIGHT - 0.05
        name = f"g{index + 1}: {role.shape}" if role.shape else f"g{index + 1}"
        self.write((at[0], below), name, 60, va="top")
        if role.rise is not None:
            self.write(
                (at[0], below - 0.17), f"without it, {describe_rise(role.rise)}", 60, va="top"
            )


def _draw_loops(sheet: _Sheet, shown: list[int]) -> None:
    """One linear system, out of which each branch reads, and into which it feeds."""
    middle, reach = _WIDTH / 2, _SUM - _WIDTH / 2
    sheet.block((middle, 0), "linear system", reach)
    if sheet.model.input_names:
        sheet.arrow((_START, 0), (middle - reach, 0))
    sheet.arrow((middle + reach, 0), (_END, 0))
    for row, index in enumerate(shown, 1):
        y, side = -_ROW * row, reach - 0.15 * (len(shown) - row + 1)
        sheet.branch((middle, y), index)
        sheet.arrow((middle + side, -_HALF_HEIGHT), (middle + side, y), (middle + _HALF_WIDTH, y))
        sheet.arrow((middle - _HALF_WIDTH, y), (middle - side, y), (middle - side, -_HALF_HEIGHT))
        if (role := sheet.account.roles[index]).source:
            at = middle + _HALF_WIDTH + 0.2, y + 0.05
            sheet.write(at, describe_source(role, sheet.model), 24, ha="left", va="bottom")


def _draw_chains(sheet: _Sheet, shown: list[int]) -> None:
    """Parallel chains of blocks from the input to the output."""
    chains = _list_chains(sheet.account, shown)
    for row, chain in enumerate(chains):
        y = -_ROW * row
        columns = np.linspace(_FORK, _SUM, 2 * len(chain) + 1)[1::2]
        for x, part in zip(columns, chain, strict=True):
            if isinstance(part, str):
                sheet.block((x, y), part)
            else:
                sheet.branch((x, y), part)
        sheet.arrow((_START, 0), (_FORK, 0), (_FORK, y), (columns[0] - _HALF_WIDTH, y))
        for left, right in pairwise(columns):
            sheet.arrow((left + _HALF_WIDTH, y), (right - _HALF_WIDTH, y))
        last = columns[-1] + _HALF_WIDTH, y
        sheet.arrow(*([last, (_SUM, y), (_SUM, -0.1)] if row else [last, (_END, 0)]))
    if len(chains) > 1:
        sheet.ax.plot(_SUM, 0, "o", markersize=14, color="white", markeredgecolor=_INK, zorder=4)
        sheet.ax.plot(_SUM, 0, "+", markersize=8, color=_INK, zorder=5)


def _list_chains(account: Account, shown: list[int]) -> list[list[str | int]]:
    """The blocks of each chain: a branch by its index, and a linear part by its label."""
    chains: list[list[str | int]] = []
    if account.structure == "Hammerstein-Wiener":
        first, last = sorted(shown, key=lambda i: account.roles[i].place == "Wiener")
        chains.append([first, "filter", last])
    else:
        before = ["filter"] if account.structure in ("Wiener", "Wiener-Hammerstein") else []
        after = ["filter"] if account.structure in ("Hammerstein", "Wiener-Hammerstein") else []
        chains += [[*before, index, *after] for index in shown]
    return [*chains, ["linear path"]] if account.has_bypass else chains


def _choose_branches(account: Account) -> list[int]:
    """The branches to draw, those with the largest effects."""
    is_chain = account.structure not in (None, "feedback")
    candidates = account.major if is_chain else range(len(account.roles))
    ranked = sorted(candidates, key=lambda i: -account.roles[i].effect)
    if account.structure == "Hammerstein-Wiener":
        return list({account.roles[i].place: i for i in reversed(ranked)}.values())
    return sorted(ranked[:_MOST_BRANCHES])


def _count_rows(account: Account) -> int:
    shown = _choose_branches(account)
    if account.structure in (None, "feedback"):
        return 1 + len(shown)
    return len(_list_chains(account, shown))


def _sketch(model: Model, index: int) -> Array:
    """The branch at `index` between -1 and 1, with the line that shows its shape best."""
    branch = model.branches[index]
    x = np.linspace(*(branch.seen or natural_range(branch.function)), 61)
    values, steps = branch.function(x), np.arange(len(x))
    slopes = np.diff(values)
    if branch.shape in ("saturation", "friction", "dead zone"):
        ends = np.median(slopes[:6]), np.median(slopes[-6:])
        inner = slopes[np.abs(slopes - np.mean(ends)).argmax()]
        level = inner if branch.shape == "dead zone" else min(ends, key=abs)
    else:
        level = np.polyfit(steps, values, 1)[0]
    values = values - level * steps
    return 2 * (values - values.min()) / (np.ptp(values) or 1) - 1
