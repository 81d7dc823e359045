"""The steps of a symbolic form as source code. C and Python write arithmetic alike."""

import re
import textwrap

import sympy
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from decoupled_narx.functions.symbolic import Form

_WIDTH = 88
_BETWEEN_TERMS = re.compile(r"( (?=[+-] ))")


class _Printer(StrPrinter):
    def _print_Float(self, number: sympy.Number) -> str:
        return repr(float(number))

    _print_Integer = _print_Rational = _print_Zero = _print_Float

    def _print_Pow(self, power: sympy.Pow) -> str:
        return "*".join([self.parenthesize(power.base, PRECEDENCE["Mul"])] * int(power.exp))


class _Wrapper(textwrap.TextWrapper):
    wordsep_simple_re = _BETWEEN_TERMS


def arithmetic(expression: sympy.Expr) -> str:
    """`expression` as code, with its terms in their order and its numbers exact."""
    return _Printer({"order": "none"}).doprint(expression)


def alternatives(value: sympy.Expr) -> list[tuple[str, str]]:
    """Each case of `value` as a condition and its arithmetic; the last condition is empty."""
    pairs = value.args if isinstance(value, sympy.Piecewise) else [(value, sympy.true)]
    return [
        ("" if when is sympy.true else arithmetic(when), arithmetic(then)) for then, when in pairs
    ]


def statement(code: str, depth: int = 1) -> str:
    """One statement, indented `depth` times and broken between terms."""
    indent = "    " * depth
    wrapper = _Wrapper(
        _WIDTH, indent, indent + "    ", break_long_words=False, break_on_hyphens=False
    )
    return wrapper.fill(code)


def break_at_commas(code: str, indent: str) -> str:
    """`code` after an `indent`, broken after commas."""
    lines = textwrap.wrap(
        code.replace(" ", "\0").replace(",\0", ", "),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + "    ",
        break_on_hyphens=False,
    )
    return "\n".join(lines).replace("\0", " ")


def used_variables(form: Form) -> list[int]:
    """Which variables of `form` its outputs depend on."""
    values = [*form.outputs, *(value for _, value in form.steps)]
    used = set().union(*(value.free_symbols for value in values))
    return [j for j, variable in enumerate(form.variables) if variable in used]


def check_name(name: str) -> None:
    """Refuse a `name` that cannot start an identifier in code."""
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", name)):
        raise ValueError(
            f"name must be a letter, then letters, digits and single underscores, not {name!r}"
        )
