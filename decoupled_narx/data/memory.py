"""Memory elements: signals that move only when an input moves, and so remember its path.

Each is zero in the virgin state, in which its input rests at the `origin`. Between two samples the
input is taken to move one way. An element's value then depends on the input's turning points alone,
and not on the timing or the number of the samples between them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from decoupled_narx.base.arrays import Array, magnitude, one_of, whole_number
from decoupled_narx.data import memory_rules as rules

__all__ = ["BoucWenElement", "Element", "PathLength", "Peak", "Stop"]

MAX_EXPONENT = 50
_HALF_KNOTS = 128  # of a Bouc-Wen element's curve, on each side of zero
_CLOSEST = 1e-7  # how near that curve comes to its asymptotes
_MOST_DECADES = 100  # between its width and 1
_LEAST_SHARE = 1e-12  # of β in β + γ


class Operations(NamedTuple):
    """What an element's step needs besides +, − and ×, for one kind of number or symbol."""

    number: Callable[[float], Any]
    minimum: Callable[[Any, Any], Any]
    maximum: Callable[[Any, Any], Any]
    absolute: Callable[[Any], Any]
    direction: Callable[[Any], Any]  # −1 below zero, and otherwise 1
    curve: Callable[[BoucWenElement, Any], Any]  # Φ
    inverse_curve: Callable[[BoucWenElement, Any], Any]


NUMBERS = Operations(
    number=float,
    minimum=min,
    maximum=max,
    absolute=abs,
    direction=lambda x: -1.0 if x < 0 else 1.0,
    curve=lambda element, x: float(np.interp(x, *element.curve)),
    inverse_curve=lambda element, w: float(np.interp(w, *element.curve[::-1])),
)


@dataclass(frozen=True)
class Element(ABC):
    """What all elements share: the number of the `input` that drives them, and its `origin`."""

    _: KW_ONLY
    input: int = 0
    origin: float = 0.0

    kind: ClassVar[str]
    letter: ClassVar[str]
    noun: ClassVar[str]

    def __post_init__(self) -> None:
        whole_number(self.input, "an element's input")
        if not (isinstance(self.origin, Real) and math.isfinite(self.origin)):
            raise ValueError(f"an element's origin must be a number, not {self.origin!r}")

    @property
    def parameters(self) -> dict[str, float | str]:
        """The fields that give the element its shape, by name."""
        values = {own.name: getattr(self, own.name) for own in fields(self) if not own.kw_only}
        return {name: own if isinstance(own, str) else float(own) for name, own in values.items()}

    def follow(self, u: Array, value: float = 0.0, last: float | None = None) -> Array:
        """The element's values along the input `u` (n,), from its `value` at the `last` input.

        By default it starts virgin. Where `u` is missing it is too, and then goes on as it was.
        """
        previous = self.origin if last is None else last
        values = np.array(u, dtype=np.float64)
        return rules.follow_rule(values, float(value), float(previous), *self.rule)

    @abstractmethod
    def step(self, value: Any, last: Any, u: Any, using: Operations = NUMBERS) -> Any:
        """The value at the input `u`, from the `value` at the `last` input.

        They are numbers, or symbols of the kind that the operations in `using` take.
        """

    def slope(self, value: float) -> float:
        """The small-signal gain from the input, where that turns back at the element's `value`.

        It is zero for an element that can only grow.
        """
        return 0.0

    @abstractmethod
    def reach(self, input_bound: float) -> float:
        """The largest size of the element, while its input's size is at most `input_bound`."""

    @property
    @abstractmethod
    def rule(self) -> rules.Rule:
        """The element as plain values, for compiled loops."""


@dataclass(frozen=True)
class Stop(Element):
    """A spring in series with a slider: ``s ← clip(s + Δu, −width, width)``.

    A sum of stops with weights of one sign (Prandtl–Ishlinskii) dissipates energy in every cycle.
    It follows the `input` of that number, and is zero while that rests at the `origin`.

    >>> Stop(1.0).follow([0.5, 3.0, 2.5, -3.0])
    array([ 0.5,  1. ,  0.5, -1. ])
    """

    width: float

    kind = "stop"
    letter = "s"
    noun = "stop"

    def __post_init__(self) -> None:
        super().__post_init__()
        magnitude(self.width, "a stop's width", zero=False)

    def step(self, value: Any, last: Any, u: Any, using: Operations = NUMBERS) -> Any:
        """The value at the input `u`, from the `value` at the `last` one, `using` operations."""
        width = using.number(self.width)
        return using.minimum(using.maximum(value + (u - last), -width), width)

    def slope(self, value: float) -> float:
        """The gain after a reversal: 1 at any `value`, since the slider sticks."""
        return 1.0

    def reach(self, input_bound: float) -> float:
        """The largest size of the element: its width, whatever the `input_bound`."""
        return self.width

    @cached_property
    def rule(self) -> rules.Rule:
        """The element as plain values, for compiled loops."""
        return rules.Rule(rules.STOP, float(self.width))


@dataclass(frozen=True)
class BoucWenElement(Element):
    """The smooth hysteresis ``dz = du (1 − |z|ⁿ (β sign(z du) + γ))``, with β > 0 and β + γ > 0.

    While u moves one way, ``w = z sign(du)`` climbs along one `curve` w = Φ(distance). So a step
    of any size is ``w ← Φ(Φ⁻¹(w) + |Δu|)``. Φ is tabulated, to about 2e-4 of the element's width.

    `beta`, `gamma` and `n` are β, γ and n. It follows the `input` of that number, and is zero while
    that rests at the `origin`.
    """

    beta: float
    gamma: float
    n: float

    kind = "bouc-wen"
    letter = "z"
    noun = "Bouc-Wen element"

    def __post_init__(self) -> None:
        super().__post_init__()
        magnitude(self.beta, "beta", zero=False)
        magnitude(self.beta + self.gamma, "beta + gamma", zero=False)
        if not 0.1 <= magnitude(self.n, "n") <= MAX_EXPONENT:
            raise ValueError(f"n must lie between 0.1 and {MAX_EXPONENT}, not {self.n}")
        if abs(math.log10(self.beta + self.gamma)) > _MOST_DECADES * self.n:
            raise ValueError(
                f"the width (beta + gamma)^(-1/n) must lie between 1e-{_MOST_DECADES} and "
                f"1e{_MOST_DECADES}"
            )
        if self.beta < _LEAST_SHARE * (self.beta + self.gamma):
            raise ValueError(f"beta = {self.beta} is too small beside gamma = {self.gamma}")

    @property
    def width(self) -> float:
        """The value that z tends to, ``(β + γ)^(−1/n)``, which is the yield displacement."""
        return float((self.beta + self.gamma) ** (-1 / self.n))

    @cached_property
    def curve(self) -> tuple[Array, Array]:
        """The knots of Φ, between which it is straight: the distances, and the values w.

        The distance is ``∫ dw / (1 − |w|ⁿ (β sign w + γ))``. Knots crowd towards the asymptotes.
        """
        angles = np.linspace(-1, 1, 2 * _HALF_KNOTS + 1)
        w = np.sign(angles) * (1 - _CLOSEST ** (np.abs(angles) / (4 - 3 * np.abs(angles))))
        nodes, weights = np.polynomial.legendre.leggauss(3)
        inner = (w[1:] + w[:-1])[:, None] / 2 + np.diff(w)[:, None] / 2 * nodes
        softening = (self.beta * np.sign(inner) + self.gamma) / (self.beta + self.gamma)
        steps = np.diff(w) / 2 * (1 / (1 - np.abs(inner) ** self.n * softening) @ weights)
        distance = np.concatenate([[0.0], np.cumsum(steps)])
        return self.width * (distance - distance[_HALF_KNOTS]), self.width * w

    def step(self, value: Any, last: Any, u: Any, using: Operations = NUMBERS) -> Any:
        """The value at the input `u`, from the `value` at the `last` one, `using` operations."""
        direction = using.direction(u - last)
        distance = using.inverse_curve(self, direction * value) + direction * (u - last)
        return direction * using.curve(self, distance)

    def slope(self, value: float) -> float:
        """The gain as the element turns back from its `value` z: ``1 + |z|ⁿ (β − γ)``."""
        return float(1 + abs(value) ** self.n * (self.beta - self.gamma))

    def reach(self, input_bound: float) -> float:
        """The largest size of the element: its width, whatever the `input_bound`."""
        return self.width

    @cached_property
    def rule(self) -> rules.Rule:
        """The element as plain values, for compiled loops."""
        return rules.Rule(rules.CURVE, curve=np.array(self.curve))


@dataclass(frozen=True)
class Peak(Element):
    """The farthest that u has been from its origin: "above" it, "below" it, or on "either" `side`.

    u is the `input` of that number, and the element is zero while it rests at the `origin`.

    >>> Peak("below").follow([1.0, -2.0, 3.0])
    array([0., 2., 2.])
    """

    side: Literal["above", "below", "either"] = "either"

    kind = "peak"
    letter = "p"
    noun = "peak"

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of(self.side, "a peak's side", ("above", "below", "either"))

    def step(self, value: Any, last: Any, u: Any, using: Operations = NUMBERS) -> Any:
        """The value at the input `u`, from the `value` at the `last` one, `using` operations."""
        away = u - using.number(self.origin) if self.origin else u
        if self.side == "either":
            return using.maximum(using.absolute(away), value)
        return using.maximum(away if self.side == "above" else -away, value)

    def reach(self, input_bound: float) -> float:
        """The largest size of the element, while its input's size is at most `input_bound`."""
        return input_bound + abs(self.origin)

    @cached_property
    def rule(self) -> rules.Rule:
        """The element as plain values, for compiled loops."""
        kinds = {"either": rules.PEAK_EITHER, "above": rules.PEAK_ABOVE, "below": rules.PEAK_BELOW}
        return rules.Rule(kinds[self.side], float(self.origin))


@dataclass(frozen=True)
class PathLength(Element):
    """The distance that u has travelled, up to a `limit`: ``l ← min(l + |Δu|, limit)``.

    u is the `input` of that number, and the distance counts from its `origin`.

    >>> PathLength(4.0).follow([1.0, -1.0, 3.0])
    array([1., 3., 4.])
    """

    limit: float

    kind = "path-length"
    letter = "l"
    noun = "path length"

    def __post_init__(self) -> None:
        super().__post_init__()
        magnitude(self.limit, "a path length's limit", zero=False)

    def step(self, value: Any, last: Any, u: Any, using: Operations = NUMBERS) -> Any:
        """The value at the input `u`, from the `value` at the `last` one, `using` operations."""
        return using.minimum(value + using.absolute(u - last), using.number(self.limit))

    def reach(self, input_bound: float) -> float:
        """The largest size of the element: its limit, whatever the `input_bound`."""
        return self.limit

    @cached_property
    def rule(self) -> rules.Rule:
        """The element as plain values, for compiled loops."""
        return rules.Rule(rules.PATH_LENGTH, float(self.limit))
