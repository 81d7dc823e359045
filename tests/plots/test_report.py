"""The report is one page of plain text and pictures, whatever the model does."""

import base64
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import decoupled_narx as dn
from decoupled_narx.simulation.ranges import measure_coverage
from tests.export.models import covered, mixed_model
from tests.planted import planted_model, planted_record, planted_state_space


class Page(HTMLParser):
    """A report's tags, links, text, and the text of its pictures."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text, self.pictures = set(), [], "", []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]
        if tag == "img":
            drawing = ElementTree.fromstring(base64.b64decode(self.links[-1].split(",")[1]))
            self.pictures.append("".join(drawing.itertext()))

    def handle_data(self, data):
        self.text += data


def test_a_report_is_small_self_contained_and_keeps_names_as_text(tmp_path):
    model = planted_model(input_names=("<script>\x07",), output_names=("<b>$x$ 位置",))
    record = planted_record(model, 200_000, noise=0.1)
    model = replace(model, coverage=measure_coverage(model.function, model.trace(record)))
    path = dn.plots.report(model, record, tmp_path / "report.html", title="<i>")
    page = Page(path)
    assert not page.tags & {"script", "b", "i", "link"}
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert "<b>$x$ 位置" in page.pictures[0] and len(page.pictures) == 8
    (error,) = dn.score(model, record).rmse.values()
    assert f"for <b>$x$ 位置 (RMSE {error:.4g})" in page.text
    assert "No sample leaves" in page.text and "Not available" not in page.text
    assert path.stat().st_size < 1e6


@pytest.mark.parametrize("model", [planted_state_space(), mixed_model()])
def test_a_model_with_hidden_states_gets_every_section(model, tmp_path):
    record = planted_record(model, noise=0.01)
    page = Page(dn.plots.report(covered(model, record.u), record, tmp_path / "report.html"))
    assert "Not available" not in page.text and "x2(t+1) = " in page.text
    branches, filters = page.pictures[-2:]
    assert "w1" in branches and "w1" in filters and "From u" in filters
    assert "x1" not in branches + filters


def test_a_diverging_run_is_reported_with_its_one_step_results(tmp_path):
    model = dn.Model(dn.Lags.of(1, 0), dn.Polynomial([[2, 0], [0, 1]], [1, 1]), loss="simulation")
    u = np.where(np.arange(300) < 200, 0.1, 2) + 0.01 * np.sin(np.arange(300))
    page = Page(dn.plots.report(model, dn.Record(u, u), tmp_path / "report.html"))
    assert "The free run diverges at sample 209" in page.text
    assert "The one-step residuals fail" in page.text and "One-step RMSE" in page.pictures[1]


def test_a_short_time_series_with_gaps_gets_what_can_be_said(tmp_path):
    lags = dn.Lags.of(1, 0, n_inputs=0, n_outputs=2)
    model = dn.Model(lags, dn.DecoupledFunction.affine(0.5 * np.eye(2)))
    record = dn.Record(None, [[1, 1], [0.5, 1], [np.nan, 1], [0.1, 1]])
    page = Page(dn.plots.report(model, [record, record], tmp_path / "report.html"))
    assert "Not available: the tests need 30 residuals" in page.text and "0.5000" in page.text


def test_correlations_are_drawn_when_tests_without_lags_fill_the_table(tmp_path):
    model = dn.Model(dn.Lags.of(0, 0, n_outputs=12), dn.DecoupledFunction.affine(np.ones((12, 1))))
    u, *noise = np.random.default_rng(0).normal(size=(13, 100))
    record = dn.Record(u, 10 + u[:, None] + np.transpose(noise))
    page = Page(dn.plots.report(model, record, tmp_path / "report.html"))
    assert "the error exceeds the output" in page.text
    assert any("lag" in picture for picture in page.pictures)
