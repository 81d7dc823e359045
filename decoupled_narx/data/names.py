"""When two spellings are the name of one signal, and the unit that a name carries."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from decoupled_narx.base.arrays import whole_number

_BRACKETS = re.compile(r"(\[[^\[]*\]|\([^(]*\))\s*$")
_SYMBOL = (
    r"(?:[pnuµμmcdhkMG]?(?:[smgVANKWJCFHTlLΩ]|Pa|Hz|Nm|Wh|Ah|bar|rad|mol|[Oo]hms?)|[°º] ?\w?|%"
    r"|(?i:deg\w*|(?:milli|micro)?(?:sec|volt|amp|met[er]{2}|newton|watt|strain)\w*|kelvin|celsius"
    r"|min\w*|hours?|hr?|days?|rpm|ppm|dB\w?|psi\w?|ksi|kips?|lb\w?|kgf|in|inch|ft|mmHg|counts?))"
)
_UNIT = re.compile(rf"\[.*\]|\(.*\)|-+|1/.+|{_SYMBOL}\^?[23²³]?(?:[/*·. -]{_SYMBOL}.*|/.+)?")


def is_unit(text: str) -> bool:
    """Whether `text` is a common unit, a dash for none, or anything in brackets."""
    return bool(_UNIT.fullmatch(text))


def unit_in(name: str) -> str:
    """The unit that ends `name`: in square brackets any but an index, in round ones a common one.

    >>> [unit_in(name) for name in ("Force [N]", "v (m/s)", "pose[0]", "u(t)", "x (raw)")]
    ['N', 'm/s', '', '', '']
    """
    if not (match := _BRACKETS.search(name)):
        return ""
    inside = match[1][1:-1].strip()
    certain = match[1].startswith("[") and not inside.isdecimal() and inside not in ("k", "n")
    return inside.strip("-") if certain or is_unit(inside) else ""


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """`name` without its letter case and spacing."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip(" /#%:").casefold()


@lru_cache(maxsize=4096)
def spellings(name: str) -> tuple[str, str, str]:
    """What `name` folds to: whole, without its unit, and without its group too."""
    path = name.replace("/", ".")
    bare = _BRACKETS.sub("", path)
    leaf = bare if unit_in(name) else path
    if "/" in _BRACKETS.sub("", name) or re.search(r"\w\.[^\W\d]", name):
        leaf = leaf.rpartition(".")[2]
    return fold(path), fold(bare), fold(leaf)


def distance(asked: str, name: str) -> int | None:
    """How loosely `asked` spells `name`, from 0 for exactly; None if it does not."""
    if not asked.strip():
        return None
    if asked == name:
        return 0
    folded, forms = fold(asked.replace("/", ".")), spellings(name)
    return 1 + forms.index(folded) if folded and folded in forms else None


def places_by_name(found: Sequence[str], expected: Sequence[str]) -> dict[int, int]:
    """For each place in `expected`, that of the one name in `found` which spells it most closely.

    Either name may be the one that leaves out a unit or a group. Names without a match are left
    out, and so are those that share one.
    """
    if sorted(found) == sorted(expected):
        return {wanted: found.index(name) for wanted, name in enumerate(expected)}
    places = {}
    for wanted, name in enumerate(expected):
        ranks = [
            (rank, place)
            for place, own in enumerate(found)
            for rank in (distance(own, name), distance(name, own))
            if rank is not None
        ]
        closest = {place for rank, place in ranks if rank == min(ranks)[0]}
        if len(closest) == 1:
            places[wanted] = closest.pop()
    taken = Counter(places.values())
    return {wanted: place for wanted, place in places.items() if taken[place] == 1}


def find_place(names: Sequence[str], chosen: str | int, role: str) -> int:
    """Where a signal of this `role` lies among `names`, when it is `chosen` by name or number."""
    if isinstance(chosen, str):
        place = places_by_name(names, [chosen]).get(0, len(names))
    else:
        place = whole_number(chosen, f"the number of an {role}")
    if place >= len(names):
        raise ValueError(f"there is no {role} {chosen!r}; the {role}s are {list(names)}")
    return place
