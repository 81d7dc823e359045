"""How the text of an option becomes the value that the library takes.

Each function serves as an option's type: click reports its ValueError with the option's name.
"""

import json
import re
from typing import Any

from decoupled_narx.base.limits import MAX_LAG, MAX_REGRESSORS, check_limit


def lags(text: str, first: int) -> Any:
    """Lags in the forms of `identify`. A lone number n means the lags from `first` to n.

    >>> lags("3", 1), lags("1-3,7", 1), lags("2/5,/none", 0), lags("[[1], [2, 3]]", 1)
    ([1, 2, 3], [1, 2, 3, 7], [[0, 1, 2], [5], []], [[1], [2, 3]])
    """
    if text.startswith("["):
        return json.loads(text)
    channels = [_channel_lags(part.strip(), first) for part in text.split("/")]
    check_limit(sum(map(len, channels)), MAX_REGRESSORS, "regressors", "use fewer lags")
    return channels if len(channels) > 1 else channels[0]


def rows(text: str) -> slice:
    """A range of rows, as in a Python slice.

    >>> rows("100:"), rows(":-1")
    (slice(100, None, None), slice(None, -1, None))
    """
    if not (match := re.fullmatch(r"(-?\d+)?:(-?\d+)?", text)):
        raise ValueError(f"{text!r} is not a range of rows, such as 100:5000, 100: or :-1")
    return slice(*(None if end is None else int(end) for end in match.groups()))


def columns(text: str) -> list[str]:
    """Names or positions between commas. A comma before a space is part of a name.

    >>> columns("u1,u2"), columns("Force, N")
    (['u1', 'u2'], ['Force, N'])
    """
    return re.split(r",(?! )", text)


def number_or_column(text: str) -> float | str:
    """A number, or else the name of the column that holds one."""
    try:
        return float(text)
    except ValueError:
        return text


def unit(text: str) -> tuple[str, str]:
    """A signal's name and its unit.

    >>> unit("force=kN")
    ('force', 'kN')
    """
    name, _, symbol = text.rpartition("=")
    if not name:
        raise ValueError(f"{text!r} is not a name with its unit, such as force=N")
    return name, symbol


def separator(text: str) -> str:
    """A character, or the name of one that is awkward to type."""
    return {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)


def shooting(text: str) -> int | bool:
    """A segment length, or whether to use the default one."""
    if text in ("on", "off"):
        return text == "on"
    if not text.isdecimal():
        raise ValueError(f"{text!r} is not a number of samples, 'on' or 'off'")
    return int(text)


def _channel_lags(text: str, first: int) -> list[int]:
    if text == "none":
        return []
    if text.isdecimal():
        return _span(first, int(text))
    found = []
    for part in text.removesuffix(",").split(","):
        match = re.fullmatch(r"(\d+)(?:-(\d+))?", part.strip())
        if not (span := match and _span(int(match[1]), int(match[2] or match[1]))):
            raise ValueError(f"{text!r} is not a form of lags, such as 6, or 1,2,5, or 3-8")
        found += span
    return found


def _span(first: int, last: int) -> list[int]:
    check_limit(last, MAX_LAG, "samples of lag", "use shorter lags, or a lower sample rate")
    return list(range(first, last + 1))
