"""Writing and reading the model file: JSON with a version and a checksum around the schema."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from decoupled_narx.base.limits import MAX_MODEL_FILE_BYTES, check_limit
from decoupled_narx.base.writing import PathLike, write_atomically
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.schema import VERSION, ModelSection, upgrade

FORMAT = "decoupled-narx"


def write_model(model: Definition, path: PathLike) -> None:
    """Write `model` to `path`, unless the file would not load again."""
    with _explained("this model cannot be saved"):
        section = ModelSection.of(model)
        section.build(Definition)
    body = section.model_dump()
    head = {"format": FORMAT, "version": VERSION, "checksum": _checksum(body)}
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in (head | body).items()]
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    _check_size(len(text))
    write_atomically(path, text)


def read_model[AnyModel: Definition](path: PathLike, kind: type[AnyModel]) -> AnyModel:
    """The model in the file `path`, of any released version, as an instance of `kind`."""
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
    with _explained(f"{path} was edited or damaged"):
        if version not in range(1, VERSION + 1) or isinstance(version, bool):
            raise ValueError(f"its format version is {version!r}")
        model = ModelSection.model_validate(upgrade(body, version)).build(kind)
        if checksum not in (None, _checksum(body)):
            raise ValueError('it does not match its checksum; to keep an edit, delete "checksum"')
    return model


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    """Turn a wrong value into an error that starts with `failure` and says where it lies."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{failure}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    except ValueError as error:
        raise ValueError(f"{failure}: {error}") from None


def _checksum(body: dict[str, Any]) -> str:
    """A digest of the values that ignores layout, key order and the spelling of numbers."""
    values = json.loads(json.dumps(body), parse_int=float, parse_float=lambda x: float(x) or 0.0)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _check_size(size: int) -> None:
    check_limit(size, MAX_MODEL_FILE_BYTES, "bytes in a model file", "no real model is so large")
