"""How C, MATLAB and Python spell the few statements that a model needs."""

from typing import NamedTuple


class Syntax(NamedTuple):
    """A language's statements, as templates for `str.format`. An empty one is left out."""

    define: str  # a new variable and its value
    declare: str  # a new variable that each of several cases sets
    assign: str
    first_case: str
    next_case: str
    last_case: str
    end_cases: str
    entry: str  # of an array, by its index
    first_index: int = 0
    continuation: str = ""  # ends a line whose statement goes on

    def entries(self, array: str, count: int) -> list[str]:
        """The first `count` entries of an `array`."""
        return [self.entry.format(array, self.first_index + i) for i in range(count)]


C = Syntax(
    define="const double {} = {};",
    declare="double {};",
    assign="{} = {};",
    first_case="if ({})",
    next_case="else if ({})",
    last_case="else",
    end_cases="",
    entry="{}[{}]",
)

MATLAB = Syntax(
    define="{} = {};",
    declare="",
    assign="{} = {};",
    first_case="if {}",
    next_case="elseif {}",
    last_case="else",
    end_cases="end",
    entry="{}({})",
    first_index=1,
    continuation=" ...",
)

PYTHON = Syntax(
    define="{} = ({})",
    declare="",
    assign="{} = ({})",
    first_case="if {}:",
    next_case="elif {}:",
    last_case="else:",
    end_cases="",
    entry="{}[{}]",
)
