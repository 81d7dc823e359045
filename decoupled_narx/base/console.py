"""Text that any console can print: what its encoding lacks is spelled out, as ``->`` for ``→``."""

import codecs
import sys
import unicodedata

SPELLED_OUT = "decoupled-narx-spelled-out"  # the name of the codecs' error handler

_IN_ASCII = str.maketrans(
    {"→": "->", "·": "*", "×": "x", "–": "-", "−": "-", "≤": "<=", "≥": ">=", "Δ": "d", "±": "+-"}
)
_SUPERSCRIPTS = set("⁰¹²³⁴⁵⁶⁷⁸⁹")


def for_console(text: str) -> str:
    """`text` in the characters that standard output can encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, SPELLED_OUT).decode(encoding)


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    before, character = error.object[error.start - 1 : error.start], error.object[error.start]
    plain = unicodedata.normalize("NFKC", character.translate(_IN_ASCII))
    if character in _SUPERSCRIPTS and before not in _SUPERSCRIPTS:
        plain = "^" + plain
    return plain.encode("ascii", "backslashreplace").decode(), error.start + 1


codecs.register_error(SPELLED_OUT, _spell_out)
