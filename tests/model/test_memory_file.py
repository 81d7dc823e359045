"""The `memory` key of the model file."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import decoupled_narx as dn
from tests.export.models import covered
from tests.model.test_file import json_values, numbers
from tests.planted_memory import LAGS, planted_hysteresis, wandering

MODEL = planted_hysteresis("rate-independent", branches=0)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "model.json"


def edited(path, index, key, value):
    MODEL.save(path)
    content = json.loads(path.read_text())
    content["memory"][index][key] = value
    del content["checksum"]
    path.write_text(json.dumps(content))
    return path


@pytest.mark.parametrize("layout", LAGS)
def test_the_round_trip_is_exact(path, layout):
    u = wandering(50, LAGS[layout].n_inputs)
    model = covered(planted_hysteresis(layout), u)
    model.save(path)
    loaded = dn.load(path)
    assert loaded.lags == model.lags
    np.testing.assert_array_equal(loaded.simulate(u), model.simulate(u))


@pytest.mark.parametrize(
    ("index", "key", "value", "message"),
    [
        (0, "kind", "play", "memory.0"),
        (0, "width", -1.0, "width must be a positive"),
        (0, "limit", 1.0, "limit"),
        (0, "input", 1, "follows input 1"),
        (0, "lags", [0, 0], "rising order"),
        (0, "lags", [0, 1], "regressors"),
        (0, "lags", [10**9], "past the limit"),
        (2, "gamma", -5.0, "gamma"),
        (2, "n", 1e9, "n must lie"),
        (3, "side", "left", "side"),
    ],
)
def test_a_damaged_element_is_refused(path, index, key, value, message):
    with pytest.raises(ValueError, match=f"edited or damaged.*{message}"):
        dn.load(edited(path, index, key, value))


@settings(max_examples=150)
@given(st.sampled_from([0, 2, 3, 6]), st.data())
def test_an_edit_is_refused_or_gives_an_element_that_runs(path, index, data):
    keys = ["kind", "input", "origin", "lags", *MODEL.lags.elements[index].parameters]
    key, value = data.draw(st.sampled_from(keys)), data.draw(numbers | json_values)
    try:
        loaded = dn.load(edited(path, index, key, value))
    except ValueError as error:
        assert path.name in str(error)
    else:
        assert np.isfinite(loaded.lags.elements[index].follow(wandering(20)[:, 0])).all()
