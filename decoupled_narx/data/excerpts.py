"""A few stretches that stand for long records, where a rough fit needs no more."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from decoupled_narx.data.record import Record

_PIECES = 4


def take_excerpts(records: Sequence[Record], samples: int) -> list[Record]:
    """About so many `samples` of `records`, in a few stretches that are spread over all of them."""
    total = sum(map(len, records))
    if total <= 1.5 * samples:
        return list(records)
    length = math.ceil(samples / _PIECES)
    pieces = []
    for record in records:
        cuts = np.linspace(0, len(record), max(len(record) // length, 1) + 1).astype(int)
        pieces += [(record, start, stop) for start, stop in pairwise(cuts)]
    count = max(round(len(pieces) * samples / total), 1)
    chosen = np.unique(np.linspace(0, len(pieces) - 1, count).round().astype(int))
    return [record[start:stop] for record, start, stop in (pieces[i] for i in chosen)]
