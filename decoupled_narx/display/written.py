"""Arithmetic that writes itself down, so that a formula for numbers also gives its own text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Written:
    """An expression as `text`. It needs brackets after an operator unless it `is_atom`."""

    text: str
    is_atom: bool = True

    @classmethod
    def number(cls, text: str) -> Written:
        """A number that is written as `text`."""
        return cls(text, not text.startswith("-"))

    @classmethod
    def call(cls, function: str, *arguments: object) -> Written:
        """A `function` of some `arguments`."""
        return cls(f"{function}({', '.join(map(str, arguments))})")

    def __str__(self) -> str:
        return self.text

    def __neg__(self) -> Written:
        return Written(f"-{self._operand}", is_atom=False)

    def __add__(self, other: Written) -> Written:
        return Written(f"{self} + {other._operand}", is_atom=False)

    def __sub__(self, other: Written) -> Written:
        return Written(f"{self} - {other._operand}", is_atom=False)

    def __mul__(self, other: Written) -> Written:
        return Written(f"{self._operand}*{other._operand}")

    @property
    def _operand(self) -> str:
        return self.text if self.is_atom else f"({self.text})"
