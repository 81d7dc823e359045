"""What a model's branches are, in terms that no basis of the states changes."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

type Source = Literal["input", "filtered input", "output", "velocity", "memory", "mix", "internal"]
type Place = Literal["static", "Hammerstein", "Wiener", "between filters", "feedback"]
type Shape = Literal[
    "quadratic", "cubic", "saturation", "dead zone", "saturation or dead zone", "friction"
]
type Structure = Literal[
    "static", "Hammerstein", "Wiener", "Wiener-Hammerstein", "Hammerstein-Wiener", "feedback"
]

MINOR = 0.2  # of the largest effect; a branch with less has no say in the structure


class Signal(NamedTuple):
    """A `channel` of [x, y, u, m, e], or its change from sample to sample."""

    channel: int
    is_velocity: bool = False


@dataclass(frozen=True)
class Role:
    """What one branch does. One that does nothing has no source and no place.

    Attributes
    ----------
    source : str or None
        What its argument x is.
    signals : tuple of Signal
        The signals that x is, or is a mix of.
    place : str or None
        Where it acts.
    shape : str or None
        Its shape, if a word fits.
    effect : float
        The spread of what its nonlinear part adds to an output, over that output's; the largest.
    rise : float or None
        ``error without it / error with it − 1`` in a free run on the training data. It is infinite
        if that run diverges without it, and None if there was no such run.
    """

    source: Source | None = None
    signals: tuple[Signal, ...] = ()
    place: Place | None = None
    shape: Shape | None = None
    effect: float = 0.0
    rise: float | None = None


@dataclass(frozen=True)
class Account:
    """The `roles` of the branches, and the `structure` on which those that matter agree.

    A structure without feedback `has_bypass` if a linear path runs beside its branches.
    """

    roles: tuple[Role, ...] = ()
    structure: Structure | None = None
    has_bypass: bool = False

    @property
    def major(self) -> list[int]:
        """The places of the branches that matter, among all the branches."""
        largest = max((role.effect for role in self.roles), default=0.0)
        return [
            i for i, own in enumerate(self.roles) if own.place and own.effect >= MINOR * largest
        ]
