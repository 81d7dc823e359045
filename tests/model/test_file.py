import json
import tracemalloc
from dataclasses import fields, is_dataclass, replace
from functools import cache, reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import decoupled_narx as dn
from decoupled_narx.base.limits import MAX_MODEL_FILE_BYTES
from decoupled_narx.simulation.ranges import measure_coverage
from tests.planted import KINDS, planted_model, planted_record

FIXTURES = Path(__file__).parent / "version_1"
NAMES = ["decoupled", "coupled"]

numbers = st.one_of(st.integers(-2, 30), st.sampled_from([10**9, 10**400, -(10**400)]), st.floats())
json_values = st.recursive(
    st.one_of(st.none(), st.booleans(), numbers, st.text(max_size=3)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("kind"), inner),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "model.json"


@cache
def text_of(name):
    return (FIXTURES / f"{name}.json").read_text("utf-8")


def edited(path, name, place, value, *, checksum):
    """Write the fixture `name` to `path` with `value` at `place`."""
    content = json.loads(text_of(name))
    reduce(getitem, place[:-1], content)[place[-1]] = value
    if not checksum:
        del content["checksum"]
    path.write_text(json.dumps(content))
    return path


@st.composite
def places(draw, name):
    """The keys that lead to some entry of the fixture `name`."""
    entry, place = json.loads(text_of(name)), []
    del entry["checksum"]
    while entry and isinstance(entry, dict | list) and (not place or draw(st.integers(0, 5))):
        place.append(
            draw(st.sampled_from(list(entry) if isinstance(entry, dict) else range(len(entry))))
        )
        entry = entry[place[-1]]
    return place


def assert_same(a, b):
    assert type(a) is type(b)
    if is_dataclass(a):
        for field in fields(a):
            assert_same(getattr(a, field.name), getattr(b, field.name))
    elif isinstance(a, dict):
        assert a == b
    elif isinstance(a, tuple):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"inputs": 0, "branches": 0},
        {"inputs": 2, "outputs": 2, "noise": 1, "dt": 1 / 3, "loss": "simulation", "settling": 9},
        {"flat": False, "input_names": ['x_1 [m/s²] "\\'], "output_names": ["=1+1\n"]},
    ],
)
def test_the_round_trip_is_exact(path, kind, shape):
    bare = planted_model(kind, **shape)
    record = planted_record(bare, 50)
    covered = replace(bare, coverage=measure_coverage(bare.function, bare.trace(record)))
    for model in bare, covered:
        model.save(path)
        loaded = dn.load(path)
        assert_same(loaded, model)
        np.testing.assert_array_equal(loaded.simulate(record), model.simulate(record))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=21))
def test_every_number_and_a_branch_without_tails_survive(path, coefficients):
    model = dn.Model(dn.Lags.of(0, 0), dn.DecoupledFunction([[1]], [[1]], [coefficients]))
    model.save(path)
    assert_same(dn.load(path), model)


@pytest.mark.parametrize("name", NAMES)
def test_a_file_of_version_1_still_gives_its_outputs(name):
    u, expected = np.loadtxt(FIXTURES / f"{name}.csv", delimiter=",", skiprows=1, unpack=True)
    model = dn.load(FIXTURES / f"{name}.json")
    assert (model.summary()["kind"], model.input_names, model.dt) == (name, ("force",), 0.1)
    np.testing.assert_allclose(model.simulate(u), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_layout_key_order_and_the_spelling_of_numbers_are_no_edit(path, encoding):
    model = dn.Model(dn.Lags.of(1, 0), dn.DecoupledFunction.affine([[-0.0, 2.0]]))
    model.save(path)
    whole = json.loads(path.read_text(), parse_float=lambda text: int(float(text)))
    path.write_text(json.dumps(whole, indent=4, sort_keys=True), encoding, newline="\r\n")
    assert_same(dn.load(path), model)


@given(st.sampled_from(NAMES), st.floats(0, 1, exclude_max=True))
def test_a_truncated_file_says_so(path, name, share):
    text = text_of(name).rstrip()
    path.write_text(text[: int(share * len(text))])
    with pytest.raises(ValueError, match="truncated"):
        dn.load(path)


@settings(max_examples=200)
@given(st.sampled_from(NAMES), st.data())
def test_a_changed_byte_never_changes_the_model(path, name, data):
    content = bytearray(text_of(name).encode())
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(
        st.sampled_from(b"0123456789-e") | st.integers(0, 255)
    )
    path.write_bytes(content)
    try:
        loaded = dn.load(path)
    except ValueError as error:
        assert path.name in str(error)
    else:
        assert_same(loaded, dn.load(FIXTURES / f"{name}.json"))


@settings(max_examples=400)
@given(st.sampled_from(NAMES), st.data())
def test_without_a_checksum_an_edit_is_refused_or_gives_a_sound_model(path, name, data):
    place, value = data.draw(places(name)), data.draw(numbers | json_values)
    try:
        loaded = dn.load(edited(path, name, place, value, checksum=False))
    except ValueError as error:
        assert path.name in str(error)
    else:
        loaded.save(path)
        assert_same(dn.load(path), loaded)


def test_an_edit_needs_the_checksum_deleted(path):
    with pytest.raises(ValueError, match=r'edited.*delete "checksum"'):
        dn.load(edited(path, "coupled", ["dt"], 2.0, checksum=True))
    assert dn.load(edited(path, "coupled", ["dt"], 2.0, checksum=False)).dt == 2


@given(st.integers(3), json_values)
def test_a_newer_version_says_so_whatever_it_holds(path, version, function):
    path.write_text(json.dumps({"format": "decoupled-narx", "version": version, "f": function}))
    with pytest.raises(ValueError, match=f"version {version}, which is newer.*upgrade"):
        dn.load(path)


@pytest.mark.parametrize(
    "content", [b"[1]", b"{}", b"u,y\n1,2", b"\x80\x04N.", b"[" * 9999], ids=len
)
def test_another_kind_of_file_says_so(path, content):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"not a.* model file"):
        dn.load(path)


def peak_memory_of_refusal(path, message):
    dn.load(FIXTURES / "coupled.json")  # so that no import is counted
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            dn.load(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_an_oversize_file_is_refused_unread(path):
    with path.open("wb") as file:
        file.truncate(MAX_MODEL_FILE_BYTES + 1)
    assert peak_memory_of_refusal(path, "past the limit") < 1e6


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("decoupled", ["version"], True, "version"),
        ("decoupled", ["lags", "outputs"], [[10**9]], "past the limit"),
        ("decoupled", ["lags", "outputs"], [list(range(1, 5000))], "regressors"),
        ("decoupled", ["lags", "outputs"], [[2, 1]], "rising order"),
        ("decoupled", ["lags", "inputs"], [[]] * 20_000, "at most"),
        ("decoupled", ["settling"], 10**20, "settling"),
        ("decoupled", ["function", "V"], [["x"] * 20_000], r"V\.0\.0"),
        ("decoupled", ["function", "W"], [[]] * 20_000, "shape"),
        ("decoupled", ["function", "branches", 0, "pieces"], [[1.0] * 9999], "at most"),
        ("decoupled", ["function", "branches", 0, "pieces"], [[1.0]] * 9999, "at most"),
        ("decoupled", ["function", "branches", 0, "scale"], 0, "positive scale"),
        ("decoupled", ["coverage", "regressors"], [[0.0] * 4] * 2, "regressors must have shape"),
        ("coupled", ["function", "exponents", 1, 0], 10**9, "exponents"),
        ("coupled", ["function", "exponents", 1, 0], -(10**400), "exponents"),
        ("coupled", ["function", "exponents", 1], [20] * 4, "past the limit"),
    ],
)
def test_an_impossible_shape_is_refused_cheaply(path, name, place, value, message):
    edited(path, name, place, value, checksum=False)
    assert peak_memory_of_refusal(path, f"edited or damaged.*{message}") < 5e6


def test_a_model_that_would_not_load_does_not_replace_a_file(path):
    path.write_text(text_of("coupled"))
    model = dn.Model(dn.Lags.of(0, 0), dn.DecoupledFunction([[1]], [[1]], [np.ones(30)]))
    with pytest.raises(ValueError, match=r"cannot be saved.*at most 21"):
        model.save(path)
    assert path.read_text() == text_of("coupled")


def test_a_process_killed_while_saving_leaves_the_earlier_model(python, tmp_path):
    """The system kills a process at the write that passes its limit on file size."""
    pytest.importorskip("resource")
    (tmp_path / "model.json").write_text(text_of("coupled"))
    script = f"""
import resource, signal, decoupled_narx as dn
model = dn.load({str(FIXTURES / "decoupled.json")!r})
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
model.save("model.json")
"""
    assert python("-B", "-c", script, check=False).returncode < 0
    assert [draft.stat().st_size for draft in tmp_path.glob(".*.tmp")] == [500]
    assert (tmp_path / "model.json").read_text() == text_of("coupled")
