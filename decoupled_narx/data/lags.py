"""Which signals a model looks at, and how far back.

Signals are stored side by side as channels [x, y, u, m, e]: hidden states, outputs, inputs, memory
elements and one-step errors. The regressor vector z lists their lagged values in that order,
channel by channel. The map computes the channels [x, y]. What it computes at sample t is x(t+1) and
y(t), so the regressor x(t) is that channel at lag 1. The inputs alone drive the memory elements.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from decoupled_narx.base.arrays import Array, Indices, Mask, whole_number
from decoupled_narx.base.limits import MAX_LAG, MAX_REGRESSORS, MAX_STATES, check_limit
from decoupled_narx.data.history import History
from decoupled_narx.data.memory import Element
from decoupled_narx.data.record import Names, Record

LagSpec = int | Sequence[int] | Sequence[int | Sequence[int]]
ChannelLags = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Lags:
    """The lags of each channel of the `outputs`, `inputs` and `noise`, and the hidden `states`.

    `memory` holds the lags of each of the memory `elements`. Build one with `Lags.of`.
    """

    outputs: ChannelLags
    inputs: ChannelLags
    noise: ChannelLags
    states: int = 0
    elements: tuple[Element, ...] = ()
    memory: ChannelLags = ()

    @classmethod
    def of(
        cls,
        output_lags: LagSpec,
        input_lags: LagSpec,
        noise_lags: LagSpec = 0,
        *,
        n_outputs: int = 1,
        n_inputs: int = 1,
        states: int = 0,
        elements: Sequence[Element] = (),
        memory_lags: LagSpec = 0,
    ) -> Lags:
        """Read lags as `identify` takes them.

        Parameters
        ----------
        output_lags, input_lags, noise_lags : int, list or list of lists
            A number n means y(t-1)…y(t-n), u(t)…u(t-n) or e(t-1)…e(t-n). A list names the lags
            one by one, and a list of lists gives them per channel.
        n_outputs, n_inputs : int
            The numbers of channels.
        states : int
            The number of hidden states.
        elements : list of Stop, BoucWenElement, Peak or PathLength
            The memory elements.
        memory_lags : int, list or list of lists
            Their lags, which work like `input_lags`.

        Examples
        --------
        >>> Lags.of(2, [1, 3]).labels(("u",), ("y",))
        ['y(t-1)', 'y(t-2)', 'u(t-1)', 'u(t-3)']
        """
        lags = cls(
            _per_channel(output_lags, "output_lags", n_outputs, first=1),
            _per_channel(input_lags, "input_lags", n_inputs, first=0),
            _per_channel(noise_lags, "noise_lags", n_outputs, first=1),
            whole_number(states, "states", 0, MAX_STATES),
            _checked_elements(elements, n_inputs),
            _per_channel(memory_lags, "memory_lags", len(elements), first=0),
        )
        check_limit(len(lags), MAX_REGRESSORS, "regressors", "use fewer lags")
        if len(lags) == 0:
            raise ValueError("there are no regressors: give at least one output or input lag")
        return lags

    @classmethod
    def for_record(
        cls,
        record: Record,
        output_lags: LagSpec,
        input_lags: LagSpec,
        noise_lags: LagSpec = 0,
        states: int = 0,
    ) -> Lags:
        """`output_lags`, `input_lags`, `noise_lags` and `states` as in `Lags.of`, for `record`."""
        n, k = len(record.output_names), len(record.input_names)
        return cls.of(output_lags, input_lags, noise_lags, n_outputs=n, n_inputs=k, states=states)

    def __len__(self) -> int:
        return sum(map(len, self._channels))

    def __str__(self) -> str:
        kinds = zip(
            ("output", "input", "noise"), (self.outputs, self.inputs, self.noise), strict=True
        )
        parts = [f"{kind} lags {_spans(channels)}" for kind, channels in kinds if any(channels)]
        if self.states:
            parts.insert(0, f"{self.states} hidden {'state' if self.states == 1 else 'states'}")
        for noun, count in Counter(element.noun for element in self.elements).items():
            parts.append(f"1 {noun}" if count == 1 else f"{count} {noun}s")
        if set(self.memory) - {(0,)}:
            parts.append(f"memory lags {_spans(self.memory)}")
        return ", ".join(parts)

    @property
    def _channels(self) -> ChannelLags:
        return ((1,),) * self.states + self.outputs + self.inputs + self.memory + self.noise

    @property
    def n_outputs(self) -> int:
        """The number of output channels."""
        return len(self.outputs)

    @property
    def n_inputs(self) -> int:
        """The number of input channels."""
        return len(self.inputs)

    @property
    def n_computed(self) -> int:
        """The number of channels that the map computes: hidden states, then outputs."""
        return self.states + self.n_outputs

    @property
    def n_channels(self) -> int:
        """The number of channels in all."""
        return self.n_computed + self.n_inputs + len(self.elements) + self.n_outputs

    @property
    def output_columns(self) -> slice:
        """Where the outputs lie among the channels, and among the map's results."""
        return slice(self.states, self.n_computed)

    @property
    def input_columns(self) -> slice:
        """Where the inputs lie among the channels."""
        return slice(self.n_computed, self.n_computed + self.n_inputs)

    @property
    def memory_columns(self) -> slice:
        """Where the memory elements lie among the channels."""
        return slice(self.input_columns.stop, self.error_columns.start)

    @property
    def error_columns(self) -> slice:
        """Where the one-step errors lie among the channels."""
        return slice(self.n_channels - self.n_outputs, self.n_channels)

    @cached_property
    def delay(self) -> Indices:
        """The lag of each regressor."""
        return np.array([lag for lags in self._channels for lag in lags], dtype=np.int64)

    @cached_property
    def channel(self) -> Indices:
        """The column of [x, y, u, m, e] that each regressor reads."""
        counts = list(map(len, self._channels))
        return np.repeat(np.arange(len(counts), dtype=np.int64), counts)

    @cached_property
    def is_state(self) -> Mask:
        """Which regressors are hidden states."""
        return self.channel < self.states

    @cached_property
    def is_output(self) -> Mask:
        """Which regressors are past outputs."""
        return self._reads(self.output_columns)

    @cached_property
    def is_computed(self) -> Mask:
        """Which regressors are earlier results of the map: hidden states and past outputs."""
        return self.channel < self.n_computed

    @cached_property
    def is_input(self) -> Mask:
        """Which regressors are present or past inputs."""
        return self._reads(self.input_columns)

    @cached_property
    def is_memory(self) -> Mask:
        """Which regressors are memory elements."""
        return self._reads(self.memory_columns)

    @cached_property
    def is_noise(self) -> Mask:
        """Which regressors are past one-step errors."""
        return self._reads(self.error_columns)

    @cached_property
    def source(self) -> Indices:
        """The result of the map that each state, past output or past error belongs to."""
        to_errors = self.n_channels - self.n_computed
        return np.where(self.is_noise, self.channel - to_errors, self.channel)

    @cached_property
    def longest(self) -> int:
        """The longest lag: how many samples of history a run needs."""
        return int(self.delay.max(initial=0))

    @property
    def is_rate_independent(self) -> bool:
        """Whether only the present inputs and memory elements are read, so that time is not."""
        return self.longest == 0

    @property
    def keys(self) -> list[Hashable]:
        """What each regressor is, in a form that other lags for the same records share."""
        errors = [("error", output) for output in range(self.n_outputs)]
        signals = [*range(self.input_columns.stop), *self.elements, *errors]
        pairs = zip(self.channel.tolist(), self.delay.tolist(), strict=True)
        return [(signals[channel], delay) for channel, delay in pairs]

    def with_elements(self, elements: Sequence[Element], lags: tuple[int, ...] = (0,)) -> Lags:
        """These lags with other memory `elements`, each at the same `lags`."""
        return replace(self, elements=tuple(elements), memory=(lags,) * len(elements))

    def keeping(self, keep: Mask) -> Lags:
        """These lags with only the regressors that the mask `keep` marks, and all hidden states."""
        kept = tuple(
            tuple(self.delay[keep & (self.channel == channel)].tolist())
            for channel in range(len(self._channels))
        )
        outputs, inputs = kept[self.output_columns], kept[self.input_columns]
        memory = kept[self.memory_columns]
        elements = tuple(e for e, own in zip(self.elements, memory, strict=True) if own)
        noise, memory = kept[self.error_columns], tuple(own for own in memory if own)
        return Lags(outputs, inputs, noise, self.states, elements, memory)

    def channel_names(self, input_names: Names, output_names: Names) -> Names:
        """The names of [x, y, u, m, e]: `output_names`, `input_names`, and new ones."""
        taken = output_names + input_names
        states = tuple(f"x{i + 1}" for i in range(self.states))
        errors = ("e",) if self.n_outputs == 1 else tuple(f"e_{name}" for name in output_names)
        letters = [element.letter for element in self.elements]
        memory = tuple(f"{own}{letters[: i + 1].count(own)}" for i, own in enumerate(letters))
        return (
            _unlike(states, taken, "x")
            + taken
            + _unlike(memory, taken, "m")
            + _unlike(errors, taken, "e")
        )

    def named(self, channel_names: Sequence[str]) -> list[tuple[str, int]]:
        """The signal's name, from `channel_names`, and the lag of each regressor."""
        delays = np.where(self.is_state, 0, self.delay)
        pairs = zip(self.channel.tolist(), delays.tolist(), strict=True)
        return [(channel_names[channel], delay) for channel, delay in pairs]

    def labels(self, input_names: Names, output_names: Names) -> list[str]:
        """Each regressor as text, such as ``y(t-1)``, from `input_names` and `output_names`."""
        samples = self.named(self.channel_names(input_names, output_names))
        return [label_sample(name, delay) for name, delay in samples]

    def offsets(self, width: int) -> Indices:
        """Where each regressor lies in flattened signals of `width` columns, from its row."""
        return self.channel - self.delay * width

    def gather(self, signals: Array, rows: Indices) -> Array:
        """The regressors (rows, m) at `rows` of the side-by-side `signals`."""
        width = signals.shape[1]
        return signals.ravel().take(rows[:, None] * width + self.offsets(width))

    def side_by_side(
        self, inputs: Array, outputs: Array | None = None, history: History | None = None
    ) -> Array:
        """The channels (samples, [x, y, u, m, e]) for these `inputs` and `outputs`; x and e are 0.

        The memory elements start virgin, or where the `history` left them.
        """
        signals = np.zeros((len(inputs), self.n_channels))
        signals[:, self.input_columns] = inputs
        (history or History()).follow(self.elements, inputs, out=signals[:, self.memory_columns])
        if outputs is not None:
            signals[:, self.output_columns] = outputs
        return signals

    def _reads(self, columns: slice) -> Mask:
        return (columns.start <= self.channel) & (self.channel < columns.stop)


def label_sample(name: str, delay: int) -> str:
    """A signal at a lag as text: ``u(t)``, ``y(t-2)``, or ``x1(t+1)`` for a lag of -1."""
    return f"{name}(t{-delay:+})" if delay else f"{name}(t)"


def _unlike(names: Names, taken: Names, prefix: str) -> Names:
    """`names`, with the `prefix` as often as it takes for none of them to be `taken`."""
    while set(names) & set(taken):
        names = tuple(prefix + name for name in names)
    return names


def _checked_elements(elements: Sequence[Element], n_inputs: int) -> tuple[Element, ...]:
    for element in elements:
        if not isinstance(element, Element):
            raise TypeError(f"expected a memory element, such as Stop(0.5), not {element!r}")
        if element.input >= n_inputs:
            raise ValueError(
                f"a {element.noun} follows input {element.input}, counted from 0, but there are "
                f"{n_inputs} input(s)"
            )
    return tuple(elements)


def _spans(channels: ChannelLags) -> str:
    """Such as ``1–4`` for channels that agree, or ``0–2+5 / none`` for two that do not."""
    texts = []
    for lags in channels:
        runs = np.split(np.array(lags), np.flatnonzero(np.diff(lags) > 1) + 1) if lags else []
        texts.append("+".join("–".join(map(str, sorted({run[0], run[-1]}))) for run in runs))
    return " / ".join(text or "none" for text in (texts if len(set(texts)) > 1 else texts[:1]))


def _per_channel(spec: Any, name: str, channels: int, first: int) -> ChannelLags:
    if not isinstance(spec, Iterable) or isinstance(spec, str):
        return (_lags(spec, name, first),) * channels
    entries = list(spec)
    if not any(isinstance(entry, Iterable) for entry in entries):
        return (_lags(entries, name, first),) * channels
    if len(entries) != channels:
        raise ValueError(f"{name} lists {len(entries)} channel(s), but there are {channels}")
    return tuple(_lags(entry, name, first) for entry in entries)


def _lags(spec: Any, name: str, first: int) -> tuple[int, ...]:
    if not isinstance(spec, Iterable) or isinstance(spec, str):
        return tuple(range(first, whole_number(spec, name, 0, MAX_LAG) + 1))
    return tuple(sorted({whole_number(lag, f"a lag in {name}", first, MAX_LAG) for lag in spec}))
