"""Splits hold out what training never sees, and score it by one unbroken run."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import decoupled_narx as dn
from decoupled_narx.selection.splits import make_splits


def numbered(lengths):
    return [
        dn.Record(own, own) for own in np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    ]


def scored(split):
    pairs = zip(split.runs, split.scored_from, strict=True)
    return np.concatenate([record.y[first:] for record, first in pairs])


@settings(max_examples=60)
@given(st.lists(st.integers(1, 900), max_size=5), st.integers(1, 4))
def test_no_scored_sample_is_trained_on_or_scored_twice(lengths, count):
    splits = make_splits(numbered([*lengths, 400]), count, lead=5)
    for split in splits:
        assert not np.isin(scored(split), np.concatenate([r.y for r in split.training])).any()
        assert all((np.diff(record.u) == 1).all() for record in [*split.training, *split.runs])
    everything = np.concatenate([scored(split) for split in splits])
    assert len(np.unique(everything)) == len(everything) > 0


def test_of_several_records_whole_ones_are_held_out():
    for split in make_splits(numbered([100, 120, 90]), 4, lead=5):
        assert sorted(map(len, [*split.training, *split.runs])) == [90, 100, 120]


def test_a_slow_error_builds_up_over_the_whole_record():
    """The model drifts by 1 a sample, so at the end of 400 samples it is 300 to 400 off."""
    (split,) = make_splits([dn.Record(np.zeros(400), np.zeros(400))], 1, lead=1)
    drifting = dn.DecoupledFunction.affine([[1.0, 0.0]], [1.0])
    np.testing.assert_array_equal(
        split.errors(drifting, dn.Lags.of(1, 0))[:, 0], -np.arange(300, 400)
    )
    _, on_the_way = split.run(drifting, dn.Lags.of(1, 0))
    np.testing.assert_array_equal(on_the_way[:, 0], -np.arange(1, 300))
