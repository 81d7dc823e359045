"""How much of very long records a search works on.

A run holds all its channels for every sample, and a training holds up to three runs.
"""

from collections.abc import Sequence

from decoupled_narx.data.excerpts import take_excerpts
from decoupled_narx.data.record import Record
from decoupled_narx.fitting.structure import Structure

_COMPARED_SAMPLES = 300_000
_MOST_ENTRIES = 25_000_000  # in the channels of one run, which is 200 MB


def take_for_comparison(records: Sequence[Record]) -> list[Record]:
    """The samples of `records` on which candidates and their starts are compared."""
    return take_excerpts(records, _COMPARED_SAMPLES)


def take_for_refit(records: Sequence[Record], structure: Structure) -> list[Record]:
    """All of `records`, unless `structure` has too many channels for so many samples."""
    rows = sum(map(len, records)) * (2 if structure.is_symmetric else 1)
    if rows * structure.lags.n_channels > _MOST_ENTRIES:
        return take_for_comparison(records)
    return list(records)


def describe_refit(records: Sequence[Record], structure: Structure) -> list[str]:
    """A note for the user, if the refit of `structure` leaves some of `records` out."""
    used, total = (sum(map(len, own)) for own in (take_for_refit(records, structure), records))
    if used == total:
        return []
    return [
        f"To save memory, the model and its ranges come from {used:,} of the {total:,} samples; "
        "refine trains it on all."
    ]
