"""Which past samples a model looks at.

The regressor vector z lists the lagged outputs y, then the lagged inputs u, then the lagged
one-step errors e, channel by channel. Signals are stored side by side in that same order.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from decoupled_narx.base.arrays import Array, Indices, Mask, whole_number
from decoupled_narx.base.limits import MAX_LAG, MAX_REGRESSORS, check_limit
from decoupled_narx.data.record import Names, Record

LagSpec = int | Sequence[int] | Sequence[int | Sequence[int]]
ChannelLags = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Lags:
    """The lags of each channel of the `outputs`, `inputs` and `noise`. Build one with `Lags.of`."""

    outputs: ChannelLags
    inputs: ChannelLags
    noise: ChannelLags

    @classmethod
    def of(
        cls,
        output_lags: LagSpec,
        input_lags: LagSpec,
        noise_lags: LagSpec = 0,
        *,
        n_outputs: int = 1,
        n_inputs: int = 1,
    ) -> "Lags":
        """Read lags as `identify` takes them.

        Parameters
        ----------
        output_lags, input_lags, noise_lags : int, list or list of lists
            A number n means y(t-1)…y(t-n), u(t)…u(t-n) or e(t-1)…e(t-n). A list names the lags
            one by one, and a list of lists gives them per channel.
        n_outputs, n_inputs : int
            The numbers of channels.

        Examples
        --------
        >>> Lags.of(2, [1, 3]).labels(("u",), ("y",))
        ['y(t-1)', 'y(t-2)', 'u(t-1)', 'u(t-3)']
        """
        lags = cls(
            _per_channel(output_lags, "output_lags", n_outputs, first=1),
            _per_channel(input_lags, "input_lags", n_inputs, first=0),
            _per_channel(noise_lags, "noise_lags", n_outputs, first=1),
        )
        check_limit(len(lags), MAX_REGRESSORS, "regressors", "use fewer lags")
        if len(lags) == 0:
            raise ValueError("there are no regressors: give at least one output or input lag")
        return lags

    @classmethod
    def for_record(
        cls, record: Record, output_lags: LagSpec, input_lags: LagSpec, noise_lags: LagSpec = 0
    ) -> "Lags":
        """`output_lags`, `input_lags` and `noise_lags` as in `Lags.of`, for `record`."""
        counts = {"n_outputs": len(record.output_names), "n_inputs": len(record.input_names)}
        return cls.of(output_lags, input_lags, noise_lags, **counts)

    def __len__(self) -> int:
        return sum(map(len, self._channels))

    def __str__(self) -> str:
        kinds = zip(
            ("output", "input", "noise"), (self.outputs, self.inputs, self.noise), strict=True
        )
        return ", ".join(
            f"{kind} lags {_spans(channels)}" for kind, channels in kinds if any(channels)
        )

    @property
    def _channels(self) -> ChannelLags:
        return self.outputs + self.inputs + self.noise

    @property
    def n_outputs(self) -> int:
        """The number of output channels."""
        return len(self.outputs)

    @property
    def n_inputs(self) -> int:
        """The number of input channels."""
        return len(self.inputs)

    @cached_property
    def delay(self) -> Indices:
        """The lag of each regressor."""
        return np.array([lag for lags in self._channels for lag in lags], dtype=np.int64)

    @cached_property
    def channel(self) -> Indices:
        """The column of [y, u, e] that each regressor reads."""
        counts = list(map(len, self._channels))
        return np.repeat(np.arange(len(counts), dtype=np.int64), counts)

    @cached_property
    def is_output(self) -> Mask:
        """Which regressors are past outputs."""
        return self.channel < self.n_outputs

    @cached_property
    def is_input(self) -> Mask:
        """Which regressors are present or past inputs."""
        return ~self.is_output & ~self.is_noise

    @cached_property
    def is_noise(self) -> Mask:
        """Which regressors are past one-step errors."""
        return self.channel >= self.n_outputs + self.n_inputs

    @cached_property
    def source(self) -> Indices:
        """The output that each past output or past error belongs to."""
        return np.where(self.is_noise, self.channel - self.n_outputs - self.n_inputs, self.channel)

    @cached_property
    def longest(self) -> int:
        """The longest lag: how many samples of history a run needs."""
        return int(self.delay.max(initial=0))

    def keeping(self, keep: Mask) -> "Lags":
        """These lags with only the regressors that the mask `keep` marks."""
        kept = tuple(
            tuple(self.delay[keep & (self.channel == channel)].tolist())
            for channel in range(len(self._channels))
        )
        n = self.n_outputs
        return Lags(kept[:n], kept[n:-n], kept[-n:])

    def channel_names(self, input_names: Names, output_names: Names) -> Names:
        """The names of the columns [y, u, e]: `output_names`, `input_names`, and new ones for e."""
        taken = output_names + input_names
        noise = ("e",) if self.n_outputs == 1 else tuple(f"e_{name}" for name in output_names)
        while set(noise) & set(taken):
            noise = tuple(f"e{name}" for name in noise)
        return taken + noise

    def named(self, channel_names: Sequence[str]) -> list[tuple[str, int]]:
        """The signal's name, from `channel_names`, and the lag of each regressor."""
        pairs = zip(self.channel.tolist(), self.delay.tolist(), strict=True)
        return [(channel_names[channel], delay) for channel, delay in pairs]

    def labels(self, input_names: Names, output_names: Names) -> list[str]:
        """Each regressor as text, such as ``y(t-1)``, from `input_names` and `output_names`."""
        samples = self.named(self.channel_names(input_names, output_names))
        return [label_sample(name, delay) for name, delay in samples]

    def offsets(self, width: int) -> Indices:
        """Where each regressor lies in flattened signals of `width` columns, from its row."""
        return self.channel - self.delay * width

    def gather(self, signals: Array, rows: Indices) -> Array:
        """The regressors (rows, m) at `rows` of the side-by-side `signals` [y, u, e]."""
        width = signals.shape[1]
        return signals.ravel().take(rows[:, None] * width + self.offsets(width))


def label_sample(name: str, delay: int) -> str:
    """A signal at a lag as text: ``u(t)`` or ``y(t-2)``."""
    return f"{name}(t-{delay})" if delay else f"{name}(t)"


def side_by_side(record: Record) -> Array:
    """The signals [y, u, e] of a record, with e at zero."""
    return np.hstack([record.outputs, record.inputs, np.zeros_like(record.outputs)])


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
