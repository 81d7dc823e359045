"""A model as HTML for notebooks: its equations, and a sketch of each branch."""

from html import escape

import numpy as np

from decoupled_narx.display.account import describe_account
from decoupled_narx.display.branches import BranchReading, read_branches
from decoupled_narx.display.notation import Notation
from decoupled_narx.display.text import (
    describe_branch,
    describe_equations,
    describe_memory,
    headline,
)
from decoupled_narx.model.definition import Definition
from decoupled_narx.simulation.stimulus import natural_range

_WIDTH, _HEIGHT = 120, 60
_SCROLLING = "margin:0.4em 0;max-height:24em;overflow:auto;text-align:left"


def to_html(model: Definition) -> str:
    """A fragment of HTML that needs no script or style sheet."""
    notation = Notation.of(model)
    title, *notes = map(escape, headline(model))
    notes = [*(escape(line.strip()) for line in describe_account(model)), *notes]
    parts = [
        f"<p><strong>{title}</strong><br>{'<br>'.join(notes)}</p>",
        f'<pre style="{_SCROLLING}">{escape(describe_equations(notation))}</pre>',
    ]
    for paragraph in describe_memory(notation):
        parts.append(f'<pre style="{_SCROLLING}">{escape(paragraph)}</pre>')
    for branch in read_branches(model):
        caption, formulas = escape(describe_branch(branch.number - 1, notation)).split("\n", 1)
        parts.append(
            f'<details><summary style="cursor:pointer">{_sketch(branch)} {caption}</summary>'
            f'<pre style="{_SCROLLING}">{formulas}</pre></details>'
        )
    # The classes keep MathJax from reading a dollar sign in a name as mathematics.
    return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(parts) + "</div>"


def _sketch(branch: BranchReading) -> str:
    """The shape of g over the training data, or else over its range."""
    g = branch.function
    values = g(np.linspace(*(branch.seen or natural_range(g)), _WIDTH // 2))
    heights = (values.max() - values) / (np.ptp(values) or 1) * (_HEIGHT - 8) + 4
    points = " ".join(f"{2 * i + 1},{height:.1f}" for i, height in enumerate(heights))
    return (
        f'<svg width="{_WIDTH}" height="{_HEIGHT}" style="vertical-align:middle" role="img" '
        f'aria-label="Shape of branch {branch.number}"><polyline points="{points}" fill="none" '
        'stroke="#1f77b4" stroke-width="2"/></svg>'
    )
