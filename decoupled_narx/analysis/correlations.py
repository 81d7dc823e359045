"""Correlation tests: whether anything in a model's residuals e could still be predicted.

The five tests are Billings and Voon's: e against earlier e, u, e·u and u², and e² against u².
Two more check the residual's mean and its size.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from decoupled_narx.base.arrays import Array, Indices, one_of, whole_number
from decoupled_narx.base.choices import LOSSES, Loss
from decoupled_narx.base.console import for_console
from decoupled_narx.base.limits import MAX_LAG
from decoupled_narx.data.record import Records
from decoupled_narx.data.statistics import autocovariance, output_scale
from decoupled_narx.narx import Model

_FEWEST_RESIDUALS = 30
_LARGEST_SIZE = 2.0  # two unrelated runs of the same system differ by √2 spreads
_ROUNDING = 1e-11  # a signal this small, relative to what it came from, is taken as zero


def residuals(model: Model, records: Records, *, loss: Loss | None = None) -> list[Array]:
    """Measured minus modelled outputs: an array (samples, outputs) for each of `records`.

    They are those of a free run for the `loss` "simulation", and of one-step prediction for
    "prediction", with NaN where unknown. By default the loss is the one that `model` was fitted to.
    """
    one_of(loss, "loss", (None, *LOSSES))
    matched, lags = model.matched(records), model.lags
    segments, ends = model.trace(matched, loss), np.cumsum([len(record) for record in matched])
    if segments.free:
        found = segments.targets - segments.signals[:, lags.output_columns]
    else:
        found = np.where(
            np.isnan(segments.targets), np.nan, segments.signals[:, lags.error_columns]
        )
    errors = np.full((ends[-1], lags.n_outputs), np.nan)
    errors[segments.source[segments.active]] = found[segments.active]
    return np.split(errors, ends[:-1])


@dataclass(frozen=True, eq=False)
class Correlation:
    """One test: the correlation of a residual at t with a signal at t − lag.

    Attributes
    ----------
    output : str
        Whose residual it is.
    name : str
        What is correlated with what, such as ``e and u²``.
    meaning : str
        What a failure points to.
    lags, values : ndarray of shape (lags,)
    band : ndarray of shape (lags,)
        A right model keeps every value of every test within ±band, at the confidence level.
    required : bool
        Whether the test counts in the verdict. A free run has no noise model, so it is not
        required to have white residuals.
    """

    output: str
    name: str
    meaning: str
    lags: Indices
    values: Array
    band: Array
    required: bool

    @property
    def passed(self) -> bool:
        """Whether all values lie within the band."""
        return bool((np.abs(self.values) <= self.band).all())

    @property
    def verdict(self) -> str:
        """The result in words."""
        if self.passed:
            return "passed"
        worst = np.argmax(np.abs(self.values) / np.maximum(self.band, _ROUNDING))
        where = f"{self.values[worst]:.2g}"
        if len(self.lags) > 1:
            where += f" at lag {self.lags[worst]}"
        return f"{'FAILED' if self.required else 'noted'}, {where}: {self.meaning}"


@dataclass(frozen=True, eq=False)
class ResidualTests:
    """The correlation tests of a model's residuals; print it for the verdict.

    Attributes
    ----------
    kind : {"free-run", "one-step"}
        Which residuals were tested.
    level : float
        A right model passes with at least about this probability.
    correlations : tuple of Correlation
    """

    kind: str
    level: float
    correlations: tuple[Correlation, ...]

    @property
    def passed(self) -> bool:
        """Whether every required test passed."""
        return all(test.passed for test in self.correlations if test.required)

    def __str__(self) -> str:
        verdict = "pass" if self.passed else "FAIL"
        width = max(len(test.name) for test in self.correlations)
        rows = [f"  {test.name:{width}}  {test.verdict}" for test in self.correlations]
        title = f"The {self.kind} residuals {verdict} the tests at the {100 * self.level:g}% level"
        return for_console("\n".join([title, *rows]))


def residual_tests(
    model: Model,
    records: Records,
    *,
    loss: Loss | None = None,
    max_lag: int | None = None,
    level: float = 0.95,
) -> ResidualTests:
    """Test whether a model's residuals hold anything that it could have predicted.

    Parameters
    ----------
    model : Model
    records : Record or list of Record
        Preferably data that the model was not fitted to.
    loss : {"prediction", "simulation"}, optional
        Test the one-step or the free-run residuals; by default those that the fit minimised.
    max_lag : int, optional
        The longest lag tested: by default 20 more than the model's longest.
    level : float
        The confidence level of the verdict. The bands hold for all tests and lags at once.
    """
    matched = model.matched(records)
    errors, free = residuals(model, matched, loss=loss), (loss or model.loss) == "simulation"
    count = int(np.count_nonzero(~np.isnan(np.vstack(errors)), axis=0).min())
    if count < _FEWEST_RESIDUALS:
        raise ValueError(f"the tests need {_FEWEST_RESIDUALS} residuals, but there are {count}")
    default = min(model.lags.longest + 20, count // 4)
    longest = default if max_lag is None else whole_number(max_lag, "max_lag", 1, MAX_LAG)
    table = [np.hstack([e, r.outputs, r.inputs]) for e, r in zip(errors, matched, strict=True)]
    # Gaps between the records keep any product from spanning two of them.
    gap = np.full((longest, table[0].shape[1]), np.nan)
    signals = np.vstack([block for rows in table for block in (rows, gap)]).T
    tests = [_correlate(pair, free) for pair in _list_pairs(model, signals, longest)]
    quantile = normal_quantile(level, sum(len(test.lags) for test in tests if test.required))
    tests = [replace(test, band=quantile * test.band) for test in tests]
    kind = "free-run" if free else "one-step"
    return ResidualTests(kind, level, (*_test_sizes(model, signals), *tests))


def normal_quantile(level: float, comparisons: int = 1) -> float:
    """How many standard errors hold all of so many estimates at `level` (Šidák's bound)."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, as in 0.95, not {level!r}")
    return -NormalDist().inv_cdf((1 - level ** (1 / comparisons)) / 2)


class _Signal:
    """A signal with unit mean square, and zeros where it is missing or a mere rounding error."""

    def __init__(self, raw: Array, *, center: bool = True, source: Array | None = None) -> None:
        self.known = ~np.isnan(raw)
        self.count = max(int(np.count_nonzero(self.known)), 1)
        mean = np.nansum(raw) / self.count if center else 0.0
        values = np.where(self.known, raw - mean, 0)
        size = np.sqrt(values @ values / self.count)
        floor = _ROUNDING * np.fmax.reduce(np.abs(raw if source is None else source))
        self.values = values / size if size > floor else np.zeros_like(values)

    def times(self, other: _Signal) -> _Signal:
        return _Signal(np.where(self.known & other.known, self.values * other.values, np.nan))

    @cached_property
    def colour(self) -> Array:
        """The autocorrelation about the mean, tapered to zero where it is mostly chance."""
        longest = int(min(4 * np.sqrt(self.count), self.count / 4))
        varying = np.where(self.known, self.values - self.values.sum() / self.count, 0)
        sums = autocovariance(varying, longest)
        if sums[0] <= _ROUNDING * self.count:
            # A constant, which tests a mean. The other signal's colour was measured about that
            # very mean and misses its slowest part, so a short record gets a margin.
            return np.full(longest + 1, (1 - 2 * longest / self.count) ** -2)
        return sums / sums[0] * np.minimum(np.linspace(2, 0, longest + 1), 1)


def _test_sizes(model: Model, signals: Array) -> Iterator[Correlation]:
    """Each residual against its output's spread: a run that drifts away correlates with nothing."""
    n, names = model.lags.n_outputs, model.error_names
    sizes = np.sqrt(np.nanmean(signals[:n] ** 2, axis=1)) / output_scale(signals[n : 2 * n].T)
    lag, band, meaning = np.array([0]), np.array([_LARGEST_SIZE]), "the error exceeds the output"
    for y, name, size in zip(model.output_names, names, sizes[:, None], strict=True):
        yield Correlation(y, f"size of {name}", meaning, lag, size, band, required=True)


class _Pair(NamedTuple):
    """A test of a(t) against b(t − lag). One that is `of_noise` holds only for a noise model."""

    output: str
    name: str
    meaning: str
    a: _Signal
    b: _Signal
    lags: range
    of_noise: bool


def _list_pairs(model: Model, signals: Array, longest: int) -> Iterator[_Pair]:
    """The tests of the `signals`, whose rows are the residuals, the outputs and the inputs."""
    n, names = model.lags.n_outputs, model.error_names
    raw, outputs, inputs = np.split(signals, [n, 2 * n])
    past = range(1, longest + 1)
    is_series = not model.input_names
    if is_series:  # its only input is its own past
        lags, named = past, zip(model.output_names, map(_Signal, outputs), strict=True)
    else:
        lags, named = range(longest + 1), zip(model.input_names, map(_Signal, inputs), strict=True)
    sources = [(name, u, u.times(u)) for name, u in named]
    errors = [_Signal(e, source=y) for e, y in zip(raw, outputs, strict=True)]
    for o, (y, name, e) in enumerate(zip(model.output_names, names, errors, strict=True)):
        level, square = _Signal(raw[o], center=False, source=outputs[o]), e.times(e)
        one = _Signal(np.where(e.known, 1.0, np.nan), center=False)
        meaning = "the output has an offset"
        yield _Pair(y, f"mean of {name}", meaning, level, one, range(1), of_noise=False)
        for other, earlier in zip(names, errors, strict=True):
            meaning = "the residual is not white"
            yield _Pair(y, f"{name} and {other}", meaning, e, earlier, past, of_noise=True)
        for x, u, squared in sources:
            meaning = f"linear dynamics in {x} are missing"
            yield _Pair(y, f"{name} and {x}", meaning, e, u, lags, of_noise=is_series)
            meaning = f"even terms in {x} are missing"
            yield _Pair(y, f"{name} and {x}²", meaning, e, squared, lags, of_noise=is_series)
            meaning = f"nonlinear terms are missing, or the noise grows with {x}"
            yield _Pair(y, f"{name}² and {x}²", meaning, square, squared, lags, of_noise=is_series)
            meaning = f"products of {x} with the output or noise are missing"
            yield _Pair(y, f"{name} and {name}·{x}", meaning, e, e.times(u), past, of_noise=True)


def _correlate(pair: _Pair, free: bool) -> Correlation:
    """The test of `pair`, with a band of one standard error. A `free` run's errors are coloured."""
    a, b, lags = pair.a, pair.b, np.array(pair.lags)

    def sums(one: Array, other: Array) -> Array:
        return np.array([one[lag:] @ other[: len(other) - lag] for lag in lags])

    pairs = np.maximum(sums(a.known.astype(float), b.known.astype(float)), 1)
    # Products of squares are skewed; the larger of these two variances is safe in both tails.
    variance = np.maximum(pairs, sums(a.values**2, b.values**2))
    if free and a is not b:  # Bartlett's formula for two independent signals
        shared = min(len(a.colour), len(b.colour))
        variance *= max(2 * a.colour[:shared] @ b.colour[:shared] - 1, 1)
    values, band = sums(a.values, b.values) / pairs, np.sqrt(variance) / pairs
    required = not (free and pair.of_noise)
    return Correlation(pair.output, pair.name, pair.meaning, lags, values, band, required)
