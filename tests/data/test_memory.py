from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import decoupled_narx as dn
from decoupled_narx.data.memory import BoucWenElement, PathLength, Peak, Stop
from tests.planted_memory import LAGS, every_element, plain_follow, wandering

ELEMENTS = every_element(origin=0.25)
U = wandering(80)[:, 0]


@pytest.mark.parametrize("element", ELEMENTS, ids=repr)
def test_an_element_is_its_definition(element):
    tolerance = 3e-4 * element.width if isinstance(element, BoucWenElement) else 1e-13
    u = U.copy()
    np.testing.assert_allclose(element.follow(u), plain_follow(element, U), rtol=0, atol=tolerance)
    np.testing.assert_array_equal(u, U)


@pytest.mark.parametrize("width", [1e-5, 1.0])
@pytest.mark.parametrize(("share", "n"), [(0.5, 1), (0.05, 2), (5, 0.5), (0.9, 10)])
def test_the_bouc_wen_table_solves_its_equation(share, n, width):
    element = BoucWenElement(share * width**-n, (1 - share) * width**-n, n)
    u = width * U[:30]
    assert element.width == pytest.approx(width)
    np.testing.assert_allclose(element.follow(u), plain_follow(element, u), atol=1e-3 * width)


@pytest.mark.parametrize("element", ELEMENTS, ids=repr)
def test_steps_give_the_same_values_within_the_reach(element):
    u, value, last, values = np.append(U, [100, 100, -100]), 0.0, element.origin, []
    for now in u:
        value, last = element.step(value, last, now), now
        values.append(value)
    np.testing.assert_allclose(values, element.follow(u), rtol=0, atol=1e-13)
    assert np.abs(values).max() == pytest.approx(element.reach(100), rel=0.01)
    assert np.abs(values).max() <= element.reach(100)


@given(
    st.lists(st.tuples(st.floats(-5, 5), st.lists(st.floats(0, 1), max_size=4)), min_size=1),
    st.sampled_from(ELEMENTS),
)
def test_samples_between_turning_points_change_nothing(strokes, element):
    fine, kept, last = [], [], element.origin
    for end, shares in strokes:
        fine += [*(last + share * (end - last) for share in sorted(shares)), end]
        kept.append(len(fine) - 1)
        last = end
    coarse = element.follow([end for end, _ in strokes])
    np.testing.assert_allclose(element.follow(fine)[kept], coarse, rtol=0, atol=1e-11)


@pytest.mark.parametrize("element", ELEMENTS, ids=repr)
def test_an_element_waits_out_a_gap(element):
    missing = np.isin(np.arange(len(U)), [0, 20, 21, 22, len(U) - 1])
    values = element.follow(np.where(missing, np.nan, U))
    assert np.isnan(values[missing]).all()
    np.testing.assert_array_equal(values[~missing], element.follow(U[~missing]))


@pytest.mark.parametrize("element", ELEMENTS[:3], ids=repr)
@pytest.mark.parametrize("u", [-3.0, 0.9])
def test_the_slope_is_that_after_a_reversal(element, u):
    change = -1e-4 * np.sign(u)
    before, after = plain_follow(element, [u, u + change])
    assert element.slope(before) == pytest.approx((after - before) / change, rel=1e-3)


def channels(record, lags=LAGS["two axes"]):
    return lags.side_by_side(record.inputs, record.outputs, record.history)


def test_slices_keep_what_came_before():
    u = wandering(100, 2)
    u[28:30, 0] = np.nan
    record = dn.Record(u, np.zeros((100, 2)))
    for part in record[30:70], record[10:][20:60], record[-70:-30]:
        np.testing.assert_allclose(channels(part), channels(record)[30:70], atol=1e-13)
    given_history = dn.Record(u[30:], record.y[30:], history=u[:30])
    np.testing.assert_allclose(channels(given_history), channels(record)[30:], atol=1e-13)
    assert not record[:50].history


def test_the_history_follows_its_channels():
    u, y = wandering(60, 2), np.zeros((60, 2))
    swapped = dn.Record(u[:, ::-1], y, input_names=("b", "a"))[25:]
    matched = swapped.matched(("a", "b"), ("y1", "y2"), None)
    np.testing.assert_allclose(channels(matched), channels(dn.Record(u, y))[25:], atol=1e-13)
    with pytest.raises(ValueError, match="history has 1 channel"):
        dn.Record(u, y, history=[1.0])


def test_names_never_collide_and_unread_elements_go():
    lags = dn.Lags.of(0, 0, elements=[Stop(1), Peak(), Stop(2)], memory_lags=[[0], [1], [0, 1]])
    assert lags.labels(("u",), ("y",)) == ["u(t)", "s1(t)", "p1(t-1)", "s2(t)", "s2(t-1)"]
    assert lags.labels(("s2",), ("y",))[:2] == ["s2(t)", "ms1(t)"]
    kept = lags.keeping(np.array([True, False, True, True, False]))
    assert kept == replace(lags, elements=(Peak(), Stop(2)), memory=((1,), (0,)))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Stop(0), "width must be a positive"),
        (lambda: Stop(1, origin=np.nan), "origin must be a number"),
        (lambda: Stop(1, input=-1), "input"),
        (lambda: BoucWenElement(0, 1, 1), "beta must be a positive"),
        (lambda: BoucWenElement(1, -1, 1), r"beta \+ gamma"),
        (lambda: BoucWenElement(1, 0, 51), "n must lie between"),
        (lambda: BoucWenElement(1e-300, 0, 0.1), "width"),
        (lambda: BoucWenElement(1e300, 0, 0.1), "width"),
        (lambda: BoucWenElement(1e-300, 1, 1), "too small"),
        (lambda: Peak("left"), "side must be one of"),
        (lambda: PathLength(np.inf), "limit must be a positive"),
        (lambda: dn.Lags.of(0, 0, elements=[Stop(1, input=1)]), "follows input 1"),
    ],
)
def test_an_impossible_element_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_the_elements_are_found_before_anything_else_is_loaded(python):
    python("-c", "import decoupled_narx as dn; dn.memory.Stop(1.0)")
