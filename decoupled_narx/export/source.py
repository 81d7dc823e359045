"""The steps of a symbolic form as source code. C, MATLAB and Python write arithmetic alike."""

import re
import textwrap

import sympy
from sympy.printing.str import StrPrinter

from decoupled_narx.export.syntax import Syntax
from decoupled_narx.functions.symbolic import Form

_WIDTH = 88
_BETWEEN_TERMS = re.compile(r"( (?=[+-] ))")


class _Printer(StrPrinter):
    def _print_Float(self, number: sympy.Number) -> str:
        return repr(float(number))

    _print_Integer = _print_Rational = _print_Zero = _print_Float

    def _print_Mul(self, product: sympy.Mul) -> str:
        """The factors as they are. SymPy would rebuild each negative product, which is slow."""
        first, *others = product.args
        factors = [self._print_factor(factor) for factor in others]
        if first is sympy.S.NegativeOne:
            return "-" + "*".join(factors)
        leading = self._print(first) if first.is_Number else self._print_factor(first)
        return "*".join([leading, *factors])

    def _print_factor(self, factor: sympy.Expr) -> str:
        code = self._print(factor)
        needs_brackets = factor.is_Add or factor.is_Mul or code.startswith("-")
        return f"({code})" if needs_brackets else code

    def _print_Pow(self, power: sympy.Pow) -> str:
        return "*".join([self._print_factor(power.base)] * int(power.exp))


class _Wrapper(textwrap.TextWrapper):
    wordsep_simple_re = _BETWEEN_TERMS


def arithmetic(expression: sympy.Expr) -> str:
    """`expression` as code, with its terms in their order and its numbers exact."""
    return _Printer({"order": "none"}).doprint(expression)


def write_steps(form: Form, syntax: Syntax) -> list[str]:
    """The statements that give each step of `form` its value."""
    lines = []
    for symbol, value in form.steps:
        if isinstance(value, sympy.Piecewise):
            lines += _write_cases(symbol, value, syntax)
        else:
            lines.append(statement(syntax.define.format(symbol, arithmetic(value)), syntax))
    return lines


def _write_cases(symbol: sympy.Symbol, value: sympy.Piecewise, syntax: Syntax) -> list[str]:
    lines = [statement(syntax.declare.format(symbol), syntax)]
    for index, (formula, condition) in enumerate(value.args):
        if condition is sympy.true:
            test = syntax.last_case
        else:
            template = syntax.first_case if index == 0 else syntax.next_case
            test = template.format(arithmetic(condition))
        lines.append(statement(test, syntax))
        lines.append(statement(syntax.assign.format(symbol, arithmetic(formula)), syntax, 2))
    lines.append(statement(syntax.end_cases, syntax))
    return [line for line in lines if line]


def statement(code: str, syntax: Syntax, depth: int = 1) -> str:
    """One statement, indented `depth` times and broken between terms."""
    indent = "    " * depth
    wrapper = _Wrapper(
        _WIDTH, indent, indent + "    ", break_long_words=False, break_on_hyphens=False
    )
    return f"{syntax.continuation}\n".join(wrapper.wrap(code))


def break_at_commas(code: str, indent: str, syntax: Syntax) -> str:
    """`code` after an `indent`, broken after commas."""
    lines = textwrap.wrap(
        code.replace(" ", "\0").replace(",\0", ", "),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + "    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return f"{syntax.continuation}\n".join(lines).replace("\0", " ")


def used_variables(form: Form, outputs: list[sympy.Expr]) -> list[int]:
    """Which variables of `form` these of its `outputs` depend on."""
    used = set().union(*(output.free_symbols for output in outputs))
    for symbol, value in reversed(form.steps):
        if symbol in used:
            used |= value.free_symbols
    return [j for j, variable in enumerate(form.variables) if variable in used]


def check_name(name: str) -> None:
    """Refuse a `name` that cannot start an identifier in code."""
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", name)):
        raise ValueError(
            f"name must be a letter, then letters, digits and single underscores, not {name!r}"
        )
