"""The layout of the model file, key by key. docs/model-file.md describes it.

Each section names its own keys, in `of` for writing and in `build` for reading. So the format
changes only if this file does, whatever the classes in memory call their fields.
"""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from decoupled_narx.base.arrays import Array, real_array
from decoupled_narx.base.limits import (
    MAX_BRANCHES,
    MAX_DEGREE,
    MAX_KNOTS,
    MAX_PARAMETERS,
    MAX_REGRESSORS,
)
from decoupled_narx.data.lags import ChannelLags, Lags
from decoupled_narx.data.memory import BoucWenElement, Element, PathLength, Peak, Stop
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.model.account import Account, Place, Role, Shape, Signal, Source, Structure
from decoupled_narx.model.coverage import Coverage
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.doubt import LEVELS, Doubt, Rival
from decoupled_narx.model.noise import NoiseLevels
from decoupled_narx.model.pace import Pace
from decoupled_narx.model.pattern import Coefficient

VERSION = 2
_MAX_RIVALS = 20

# One error, not one for each entry.
type Many[Entry] = Annotated[list[Entry], Field(fail_fast=True)]
Vector = Many[float]
Matrix = Many[Vector]
Channels = Annotated[Many[Many[int]], Field(max_length=MAX_PARAMETERS)]


def upgrade(body: dict[str, Any], version: int) -> dict[str, Any]:
    """The `body` of a file of an earlier `version`, with the keys of the present one."""
    if version == 1:
        unknown = dict.fromkeys(("time_unit", "noise_levels", "doubt"))
        body = {"units": {}, "states": 0, "memory": [], **unknown, **body}
    return body


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class _Branch(_Section):
    family: Literal["polynomial", "spline", "tanh"]
    pieces: Annotated[
        Many[Annotated[Vector, Field(max_length=MAX_DEGREE + 1)]], Field(max_length=MAX_KNOTS + 1)
    ]
    center: float
    scale: float
    edge: float | None
    stretch: float | None

    @classmethod
    def of(cls, g: Branch) -> Self:
        return cls(
            family=g.family,
            pieces=g.pieces.tolist(),
            center=g.center,
            scale=g.scale,
            edge=None if g.edge == math.inf else g.edge,
            stretch=None if g.stretch == math.inf else g.stretch,
        )

    def build(self) -> Branch:
        edge = math.inf if self.edge is None else self.edge
        stretch = math.inf if self.stretch is None else self.stretch
        pieces = real_array(self.pieces, "a branch's coefficients")
        return Branch(pieces, self.center, self.scale, edge, stretch, self.family)


class _Decoupled(_Section):
    kind: Literal["decoupled"]
    V: Matrix
    W: Matrix
    branches: Annotated[Many[_Branch], Field(max_length=MAX_BRANCHES)]
    A: Matrix
    c: Vector

    @classmethod
    def of(cls, f: DecoupledFunction) -> Self:
        return cls(
            kind="decoupled",
            V=f.V.tolist(),
            W=f.W.tolist(),
            branches=[_Branch.of(g) for g in f.branches],
            A=f.A.tolist(),
            c=f.c.tolist(),
        )

    def build(self) -> StaticMap:
        return DecoupledFunction(self.V, self.W, [g.build() for g in self.branches], self.A, self.c)


class _Coupled(_Section):
    kind: Literal["coupled"]
    exponents: Many[Many[Annotated[int, Field(ge=0, le=MAX_DEGREE)]]]
    coefficients: Matrix
    center: Vector

    @classmethod
    def of(cls, f: Polynomial) -> Self:
        return cls(
            kind="coupled",
            exponents=f.exponents.tolist(),
            coefficients=f.coefficients.tolist(),
            center=f.center.tolist(),
        )

    def build(self) -> StaticMap:
        return Polynomial(self.exponents, self.coefficients, self.center)


_AnyMap = Annotated[_Decoupled | _Coupled, Field(discriminator="kind")]


class _Element(_Section):
    input: int
    origin: float
    lags: Many[int]

    @property
    def driver(self) -> dict[str, Any]:
        return {"input": self.input, "origin": self.origin}


class _Stop(_Element):
    kind: Literal["stop"]
    width: float

    def build(self) -> Element:
        return Stop(self.width, **self.driver)


class _BoucWen(_Element):
    kind: Literal["bouc-wen"]
    beta: float
    gamma: float
    n: float

    def build(self) -> Element:
        return BoucWenElement(self.beta, self.gamma, self.n, **self.driver)


class _Peak(_Element):
    kind: Literal["peak"]
    side: Literal["above", "below", "either"]

    def build(self) -> Element:
        return Peak(self.side, **self.driver)


class _PathLength(_Element):
    kind: Literal["path-length"]
    limit: float

    def build(self) -> Element:
        return PathLength(self.limit, **self.driver)


_AnyElement = Annotated[_Stop | _BoucWen | _Peak | _PathLength, Field(discriminator="kind")]
_Memory = Annotated[Many[_AnyElement], Field(max_length=MAX_REGRESSORS)]


def _write_element(element: Element, lags: tuple[int, ...]) -> _AnyElement:
    shared: dict[str, Any] = {"input": int(element.input), "origin": float(element.origin)}
    shared["lags"] = [int(lag) for lag in lags]
    match element:
        case Stop():
            return _Stop(kind="stop", width=float(element.width), **shared)
        case BoucWenElement():
            beta, gamma, n = map(float, (element.beta, element.gamma, element.n))
            return _BoucWen(kind="bouc-wen", beta=beta, gamma=gamma, n=n, **shared)
        case Peak():
            return _Peak(kind="peak", side=element.side, **shared)
        case PathLength():
            return _PathLength(kind="path-length", limit=float(element.limit), **shared)
    raise ValueError(f"a model file cannot hold the element {element!r}")


class _Lags(_Section):
    outputs: Annotated[Channels, Field(min_length=1)]
    inputs: Channels
    noise: Channels

    @classmethod
    def of(cls, lags: Lags) -> Self:
        def listed(channels: ChannelLags) -> list[list[int]]:
            return [[int(lag) for lag in own] for own in channels]

        return cls(
            outputs=listed(lags.outputs), inputs=listed(lags.inputs), noise=listed(lags.noise)
        )

    def build(self, states: int, memory: list[_AnyElement]) -> Lags:
        memory_lags = tuple(tuple(element.lags) for element in memory)
        lags = Lags.of(
            self.outputs,
            self.inputs,
            self.noise,
            n_outputs=len(self.outputs),
            n_inputs=len(self.inputs),
            states=states,
            elements=[element.build() for element in memory],
            memory_lags=memory_lags,
        )
        if self.of(lags) != self or lags.memory != memory_lags:
            raise ValueError("each channel's lags must be listed once, in rising order")
        return lags


class _Pace(_Section):
    width: Annotated[float, Field(gt=0)]
    threshold: Annotated[float, Field(ge=0)]
    shortest: Annotated[float, Field(gt=0)]
    longest: Annotated[float, Field(gt=0)]
    speed: Annotated[float, Field(gt=0)]

    @classmethod
    def of(cls, pace: Pace) -> Self:
        return cls(
            width=pace.width,
            threshold=pace.threshold,
            shortest=pace.shortest,
            longest=pace.longest,
            speed=pace.speed,
        )

    def build(self) -> Pace:
        return Pace(self.width, self.threshold, self.shortest, self.longest, self.speed)


class _Signal(_Section):
    channel: Annotated[int, Field(ge=0)]
    velocity: bool


class _Role(_Section):
    source: Source | None
    signals: Many[_Signal]
    place: Place | None
    shape: Shape | None
    effect: Annotated[float, Field(ge=0)]
    rise: Annotated[float, Field(ge=-1)] | Literal["diverges"] | None

    @classmethod
    def of(cls, role: Role) -> Self:
        return cls(
            source=role.source,
            signals=[_Signal(channel=channel, velocity=rate) for channel, rate in role.signals],
            place=role.place,
            shape=role.shape,
            effect=role.effect,
            rise="diverges" if role.rise == math.inf else role.rise,
        )

    def build(self, lags: Lags) -> Role:
        signals = tuple(Signal(own.channel, own.velocity) for own in self.signals)
        if any(signal.channel >= lags.n_channels for signal in signals):
            raise ValueError(f"a role's signals must be among the {lags.n_channels} channels")
        rise = math.inf if self.rise == "diverges" else self.rise
        return Role(self.source, signals, self.place, self.shape, self.effect, rise)


class _Account(_Section):
    roles: Many[_Role]
    structure: Structure | None
    bypass: bool

    @classmethod
    def of(cls, account: Account) -> Self:
        roles = list(map(_Role.of, account.roles))
        return cls(roles=roles, structure=account.structure, bypass=account.has_bypass)

    def build(self, lags: Lags, branches: int) -> Account:
        if len(self.roles) != branches:
            raise ValueError("the coverage's account must have one role for each branch")
        return Account(tuple(own.build(lags) for own in self.roles), self.structure, self.bypass)


class _Coverage(_Section):
    mean: Vector
    covariance: Matrix
    regressors: Matrix
    branches: Matrix
    output_spread: Many[Annotated[float, Field(gt=0)]]
    shares: Matrix
    pace: Many[_Pace | None] = []
    account: _Account | None = None

    @classmethod
    def of(cls, coverage: Coverage) -> Self:
        return cls(
            mean=coverage.mean.tolist(),
            covariance=coverage.covariance.tolist(),
            regressors=coverage.regressors.tolist(),
            branches=coverage.branches.tolist(),
            output_spread=coverage.output_spread.tolist(),
            shares=coverage.shares.tolist(),
            pace=[_Pace.of(own) if own else None for own in coverage.pace],
            account=_Account.of(coverage.account) if coverage.account else None,
        )

    def build(self, f: StaticMap, lags: Lags) -> Coverage:
        if len(self.pace) not in (0, lags.n_inputs):
            raise ValueError("the coverage's pace must have one entry for each input, or none")
        m, n, r = f.n_inputs, f.n_outputs, len(f.branches)
        return Coverage(
            mean=_shaped(self.mean, "the coverage's mean", (m,)),
            covariance=_shaped(self.covariance, "the coverage's covariance", (m, m)),
            regressors=_shaped(self.regressors, "the coverage's regressors", (m, 2)),
            branches=_shaped(self.branches, "the coverage's branches", (r, 2)),
            output_spread=_shaped(self.output_spread, "the coverage's output_spread", (n,)),
            shares=_shaped(self.shares, "the coverage's shares", (n, r)),
            pace=tuple(own.build() if own else None for own in self.pace),
            account=self.account.build(lags, r) if self.account else None,
        )


class _NoiseLevels(_Section):
    process: Vector
    sensor: Vector

    @classmethod
    def of(cls, levels: NoiseLevels) -> Self:
        return cls(process=levels.process.tolist(), sensor=levels.sensor.tolist())

    def build(self) -> NoiseLevels:
        process = real_array(self.process, "the process noise")
        return NoiseLevels(process, real_array(self.sensor, "the sensor noise"))


class _Rival(_Section):
    states: int
    memory: _Memory
    lags: _Lags
    function: _AnyMap

    @classmethod
    def of(cls, rival: Rival) -> Self:
        return cls(**_write_regressors_and_map(rival.lags, rival.function))

    def build(self) -> Rival:
        return Rival(self.lags.build(self.states, self.memory), self.function.build())


class _Doubt(_Section):
    percentiles: Many[Many[Annotated[float, Field(ge=0)]]]
    rivals: Annotated[Many[_Rival], Field(max_length=_MAX_RIVALS)]

    @classmethod
    def of(cls, doubt: Doubt) -> Self:
        return cls(
            percentiles=doubt.percentiles.tolist(), rivals=list(map(_Rival.of, doubt.rivals))
        )

    def build(self, lags: Lags) -> Doubt:
        shape = len(LEVELS), lags.n_outputs
        rivals = tuple(rival.build() for rival in self.rivals)
        for rival in rivals:
            own = Definition(rival.lags, rival.function).lags
            if (own.n_inputs, own.n_outputs) != (lags.n_inputs, lags.n_outputs):
                raise ValueError("a rival must have the model's inputs and outputs")
        return Doubt(_shaped(self.percentiles, "the doubt's percentiles", shape), rivals)


class _Coefficient(_Section):
    part: Literal["A", "c", "V", "W", "g", "coefficients"]
    row: int
    column: int

    @classmethod
    def of(cls, coefficient: Coefficient) -> Self:
        return cls(part=coefficient.part, row=coefficient.row, column=coefficient.column)

    def build(self) -> Coefficient:
        return Coefficient(self.part, self.row, self.column)


def _write_regressors_and_map(lags: Lags, f: StaticMap) -> dict[str, Any]:
    return {
        "states": lags.states,
        "memory": list(map(_write_element, lags.elements, lags.memory, strict=True)),
        "lags": _Lags.of(lags),
        "function": _Coupled.of(f) if f.kind == "coupled" else _Decoupled.of(f),
    }


class ModelSection(_Section):
    """All of the file but its format, version and checksum."""

    states: int
    memory: _Memory
    lags: _Lags
    function: _AnyMap
    dt: float | None
    time_unit: str | None
    input_names: Many[str]
    output_names: Many[str]
    units: dict[str, str]
    flat: bool
    loss: Literal["prediction", "simulation"]
    settling: Annotated[int, Field(lt=2**53)]
    coverage: _Coverage | None
    noise_levels: _NoiseLevels | None
    doubt: _Doubt | None
    fixed: Many[_Coefficient] = []

    @classmethod
    def of(cls, model: Definition) -> Self:
        """The keys and values of `model`."""
        return cls(
            **_write_regressors_and_map(model.lags, model.function),
            dt=model.dt,
            time_unit=model.time_unit,
            input_names=list(model.input_names),
            output_names=list(model.output_names),
            units=dict(model.units),
            flat=bool(model.flat),
            loss=model.loss,
            settling=model.settling,
            coverage=_Coverage.of(model.coverage) if model.coverage else None,
            noise_levels=_NoiseLevels.of(model.noise_levels) if model.noise_levels else None,
            doubt=_Doubt.of(model.doubt) if model.doubt else None,
            fixed=[_Coefficient.of(own) for own in sorted(model.fixed)],
        )

    def build[AnyModel: Definition](self, kind: type[AnyModel]) -> AnyModel:
        """The model that these values describe, as an instance of `kind`."""
        f, lags = self.function.build(), self.lags.build(self.states, self.memory)
        return kind(
            lags,
            f,
            dt=self.dt,
            time_unit=self.time_unit,
            input_names=tuple(self.input_names),
            output_names=tuple(self.output_names),
            units=self.units,
            flat=self.flat,
            loss=self.loss,
            settling=self.settling,
            coverage=self.coverage.build(f, lags) if self.coverage else None,
            noise_levels=self.noise_levels.build() if self.noise_levels else None,
            doubt=self.doubt.build(lags) if self.doubt else None,
            fixed=frozenset(own.build() for own in self.fixed),
        )


def _shaped(rows: list[Any], name: str, shape: tuple[int, ...]) -> Array:
    """`rows` as an array of this `shape`. A matrix without rows is written as an empty list."""
    array = real_array(rows, name)
    if array.shape != (shape if shape[0] else (0,)):
        raise ValueError(f"{name} must have shape {shape}")
    return array.reshape(shape)
