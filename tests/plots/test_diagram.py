"""The block diagram has the planted blocks in their order, and keeps names as text."""

from dataclasses import replace

import pytest
from matplotlib.figure import Figure

import decoupled_narx as dn
from tests.planted import planted_model
from tests.planted_blocks import SHAPES, in_states


def drawn(model):
    return dn.plots.block_diagram(model, ax=Figure().add_subplot())


@pytest.mark.parametrize(
    ("structure", "blocks"),
    [
        ("Hammerstein", ["g1: dead zone", "filter"]),
        ("Wiener", ["filter", "g1: dead zone"]),
        ("Wiener-Hammerstein", ["filter", "g1: dead zone", "filter"]),
        ("feedback", ["linear system", "g1: saturation or dead zone", "the output y"]),
    ],
)
def test_the_blocks_are_in_their_order(structure, blocks):
    ax = drawn(in_states(structure, SHAPES["dead zone"]))
    texts = sorted(ax.texts, key=lambda text: text.get_position()[0])
    assert [text.get_text() for text in texts if text.get_text()] == ["u", *blocks, "y"]


def test_names_stay_text():
    name = r"$\frac{$"
    ax = drawn(replace(in_states("feedback", SHAPES["cubic"]), output_names=(name,)))
    ax.figure.draw_without_rendering()
    assert f"the output {name}" in [text.get_text() for text in ax.texts]


def test_many_branches_are_cut_short_and_none_are_refused():
    assert "Drawn: 6 of its 9 branches" in drawn(planted_model(branches=9)).get_title("left")
    with pytest.raises(ValueError, match="no branches"):
        drawn(planted_model("coupled"))
