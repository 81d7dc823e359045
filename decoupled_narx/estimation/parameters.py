"""Physical parameters by name, and their table."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from decoupled_narx.data.units import Units


class Parameters(Mapping[str, float]):
    """Numbers by name, as attributes or as keys. ``dict(parameters)`` gives a plain copy.

    >>> parameters = Parameters(["mass", "stiffness"], [2.0, 5e4])
    >>> parameters.mass, dict(parameters)
    (2.0, {'mass': 2.0, 'stiffness': 50000.0})
    """

    def __init__(self, names: Iterable[str], values: Iterable[float]) -> None:
        self._values = dict(zip(names, map(float, values), strict=True))

    def __getitem__(self, name: str) -> float:
        return self._values[name]

    def __getattr__(self, name: str) -> float:
        if name.startswith("_") or name not in self._values:
            raise AttributeError(f"there is no parameter {name!r}")
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        return f"Parameters({', '.join(f'{name}={value:.6g}' for name, value in self.items())})"


def tabulate(values: Mapping[str, float], errors: Mapping[str, float], units: Units) -> list[str]:
    """A line for each of `values`, with its standard error and its unit where it has them."""
    width, lines = max(map(len, values)), []
    for name, value in values.items():
        error = ""
        if name in errors:
            error = f"± {errors[name]:.2g}" if np.isfinite(errors[name]) else "undetermined"
        lines.append(f"  {name:<{width}}  {value:>11.5g}  {error:<12}  {units.get(name, '')}")
    return [line.rstrip() for line in lines]
