"""The model file: versioned JSON that is checked on loading. See docs/model-file.md."""

import hashlib
import json
import math
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from decoupled_narx.base.arrays import real_array
from decoupled_narx.base.limits import (
    MAX_BRANCHES,
    MAX_DEGREE,
    MAX_KNOTS,
    MAX_MODEL_FILE_BYTES,
    MAX_PARAMETERS,
    check_limit,
)
from decoupled_narx.base.writing import PathLike, write_atomically
from decoupled_narx.data.lags import Lags
from decoupled_narx.functions.branch import Branch, Family
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.model.coverage import Coverage
from decoupled_narx.model.narx import Loss, Model

FORMAT, VERSION = "decoupled-narx", 1

Entry = TypeVar("Entry")
Many = Annotated[list[Entry], Field(fail_fast=True)]  # one error, not one for each entry
Vector = Many[float]
Matrix = Many[Vector]
Channels = Annotated[Many[Many[int]], Field(max_length=MAX_PARAMETERS)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class _Branch(_Section):
    family: Family
    pieces: Annotated[
        Many[Annotated[Vector, Field(max_length=MAX_DEGREE + 1)]], Field(max_length=MAX_KNOTS + 1)
    ]
    center: float
    scale: float
    edge: float | None
    stretch: float | None

    def build(self) -> Branch:
        entries = {name: math.inf if value is None else value for name, value in self}
        return Branch(**entries)  # type: ignore[arg-type]


class _Decoupled(_Section):
    kind: Literal["decoupled"]
    V: Matrix
    W: Matrix
    branches: Annotated[Many[_Branch], Field(max_length=MAX_BRANCHES)]
    A: Matrix
    c: Vector

    def build(self) -> StaticMap:
        return DecoupledFunction(self.V, self.W, [g.build() for g in self.branches], self.A, self.c)


class _Coupled(_Section):
    kind: Literal["coupled"]
    exponents: Many[Many[Annotated[int, Field(ge=0, le=MAX_DEGREE)]]]
    coefficients: Matrix
    center: Vector

    def build(self) -> StaticMap:
        return Polynomial(self.exponents, self.coefficients, self.center)


class _Lags(_Section):
    outputs: Annotated[Channels, Field(min_length=1)]
    inputs: Channels
    noise: Channels

    def build(self) -> Lags:
        counts = {"n_outputs": len(self.outputs), "n_inputs": len(self.inputs)}
        lags = Lags.of(self.outputs, self.inputs, self.noise, **counts)
        if _plain(lags) != self.model_dump():
            raise ValueError("each channel's lags must be listed once, in rising order")
        return lags


class _Coverage(_Section):
    mean: Vector
    covariance: Matrix
    regressors: Matrix
    branches: Matrix
    output_spread: Many[Annotated[float, Field(gt=0)]]
    shares: Matrix

    def build(self, f: StaticMap) -> Coverage:
        m, n, r = f.n_inputs, f.n_outputs, len(getattr(f, "branches", ()))
        shapes = zip(self, [(m,), (m, m), (m, 2), (r, 2), (n,), (n, r)], strict=True)
        arrays = []
        for (name, rows), shape in shapes:
            array = real_array(rows, name)
            if array.shape != (shape if shape[0] else (0,)):
                raise ValueError(f"the coverage's {name} must have shape {shape}")
            arrays.append(array.reshape(shape))
        return Coverage(*arrays)


class _Model(_Section):
    lags: _Lags
    function: Annotated[_Decoupled | _Coupled, Field(discriminator="kind")]
    dt: float | None
    input_names: Many[str]
    output_names: Many[str]
    units: dict[str, str] = {}
    time_unit: str | None = None
    flat: bool
    loss: Loss
    settling: Annotated[int, Field(lt=2**53)]
    coverage: _Coverage | None

    def build(self) -> Model:
        f = self.function.build()
        coverage = self.coverage.build(f) if self.coverage else None
        built: dict[str, Any] = {"lags": self.lags.build(), "function": f, "coverage": coverage}
        return Model(**dict(self) | built)


def save(model: Model, path: PathLike) -> None:
    """Write `model` to `path`."""
    body = _plain(model)
    body["function"]["kind"] = "coupled" if isinstance(model.function, Polynomial) else "decoupled"
    _build(body, "this model cannot be saved")  # it must not replace a file that does load
    head = {"format": FORMAT, "version": VERSION, "checksum": _checksum(body)}
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in (head | body).items()]
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    _check_size(len(text))
    write_atomically(path, text)


def load(path: PathLike) -> Model:
    """Read the model that `Model.save` wrote to `path`. Loading never runs code.

    Raises
    ------
    ValueError
        If the file is cut short, was edited, or comes from a newer version.
    """
    _check_size(Path(path).stat().st_size)
    try:
        body = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is truncated or is not a model file: {error}") from None
    if not isinstance(body, dict) or body.pop("format", None) != FORMAT:
        raise ValueError(f"{path} is not a {FORMAT} model file")
    version, checksum = body.pop("version", None), body.pop("checksum", None)
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, which is newer than the version {VERSION} "
            "that this release reads; upgrade decoupled-narx"
        )
    invalid = f"{path} was edited or damaged"
    if version != VERSION or isinstance(version, bool):
        raise ValueError(f"{invalid}: its format version is {version!r}")
    model = _build(body, invalid)
    if checksum not in (None, _checksum(body)):
        raise ValueError(
            f'{invalid}: it does not match its checksum; to keep an edit, delete "checksum"'
        )
    return model


def _build(body: dict[str, Any], failure: str) -> Model:
    """The model that `body` describes, or an error that starts with `failure` and says where."""
    try:
        return _Model.model_validate(body).build()
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{failure}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    except ValueError as error:
        raise ValueError(f"{failure}: {error}") from None


def _plain(value: Any) -> Any:
    """Dataclasses and arrays as JSON's own types, with null for infinity."""
    if hasattr(value, "__dataclass_fields__"):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, tuple | list):
        return [_plain(entry) for entry in value]
    return None if value == math.inf else value


def _checksum(body: dict[str, Any]) -> str:
    """A digest of the values that ignores layout, key order and the spelling of numbers."""
    values = json.loads(json.dumps(body), parse_int=float, parse_float=lambda x: float(x) or 0.0)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _check_size(size: int) -> None:
    check_limit(size, MAX_MODEL_FILE_BYTES, "bytes in a model file", "no real model is so large")
