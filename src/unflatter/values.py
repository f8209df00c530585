"""The kinds of value that options take. Each accepts the command line's text as well as Python's own types.

A settings file's folder is the context of validation, so that its relative paths start there.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

T = TypeVar("T")


def _file(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "", path.expanduser())


def _name_or_file(given: Any, info: ValidationInfo) -> Any:
    """It is a path only if there is such a file."""
    if not isinstance(given, str | Path):
        return given
    return str(path if info.context and (path := _file(Path(given), info)).exists() else given)


def _model(given: Any, info: ValidationInfo) -> Any:
    if not isinstance(given, str) or not info.context:
        return given
    kind, _, target = given.partition(":")
    path = _file(Path(target), info)
    is_local = kind == "py" or (kind in ("hf", "classifier") and path.is_dir())
    return f"{kind}:{path}" if target and is_local else given


def _several(given: Any) -> Any:
    return [given] if isinstance(given, str | Path) or callable(given) else given


def _with_commas(given: Any) -> Any:
    given = _several(given)
    if isinstance(given, list | tuple) and all(isinstance(each, str) for each in given):
        return [part.strip() for part in ",".join(given).split(",") if part.strip()]
    return given


def _pairs(given: Any, form: str) -> Any:
    if not isinstance(given, list | tuple):
        return given
    pairs: dict[str, str] = {}
    for each in given:
        name, _, value = (part.strip() for part in str(each).partition("="))
        if not name or not value:
            raise ValueError(f"takes {form}.")  # not echoed: it may be a key, typed by mistake
        if pairs.setdefault(name, value) != value:
            raise ValueError(f"is given twice for {name}. Keep one.")
    return pairs


def _bounds(given: Any) -> Any:
    bounds = _pairs(given, "METRIC=VALUE")
    for metric, value in bounds.items() if isinstance(bounds, dict) else ():
        try:
            float(value)
        except (ValueError, TypeError):
            raise ValueError(f"{metric}={value}: write the limit as a number, such as 0.25.") from None
    return bounds


def _json_object(given: Any) -> Any:
    try:
        found = json.loads(given or "{}") if isinstance(given, str) else given
    except ValueError as error:
        raise ValueError(f"is not JSON ({error}). Write it like '{{\"top_p\": 0.9}}'.") from None
    if not isinstance(found, dict):
        raise ValueError("must be a JSON object, like '{\"top_p\": 0.9}'.")
    return found


Count = Annotated[int, Field(ge=1)]
File = Annotated[Path, AfterValidator(_file)]  # or a folder
NameOrFile = Annotated[str, BeforeValidator(_name_or_file)]
ModelName = Annotated[str | Callable[..., Any], AfterValidator(_model)]  # a function stands for py:
Several = Annotated[tuple[T, ...], BeforeValidator(_several)]  # one, or a list
Listed = Annotated[tuple[T, ...], BeforeValidator(_with_commas)]  # also as text, with commas between
Headers = Annotated[dict[str, str], BeforeValidator(lambda given: _pairs(given, "NAME=ENV_VAR"))]
Bounds = Annotated[dict[str, float], BeforeValidator(_bounds)]
JsonObject = Annotated[dict[str, Any], BeforeValidator(_json_object)]
