"""The base of every validated setting, and the two kinds of path that settings hold."""

import os
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PlainSerializer,
    SerializationInfo,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from photic.errors import PhoticError


class Settings(BaseModel):
    """Immutable, and strict about unknown keys: a misspelt one must not pass as a default."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        matched = {}
        for key, value in given.items():
            name = key if key in cls.model_fields else str(key).lower().replace("-", "_")
            if name not in cls.model_fields:
                close = get_close_matches(name, cls.model_fields, n=1)
                hint = f"Did you mean '{close[0]}'?" if close else f"Known: {', '.join(cls.model_fields)}."
                raise ValueError(f"'{key}' is not known here. {hint}")
            if name in matched:
                raise ValueError(f"'{name}' is given twice")
            matched[name] = value
        return matched


def _resolve(path: Path, info: ValidationInfo) -> Path:
    base: Path = (info.context or {}).get("base", Path())
    return (base / os.path.expanduser(path)).absolute()  # noqa: PTH111 (pathlib's raises for an unknown user)


def _require_file(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return path


def _archive(path: Path, info: SerializationInfo) -> str:
    archive: Callable[[Path], str] = (info.context or {}).get("archive", str)
    return archive(path)


LocalPath = Annotated[Path, AfterValidator(_resolve)]
"""A path, relative to the file that names it."""

AssetFile = Annotated[LocalPath, AfterValidator(_require_file), PlainSerializer(_archive)]
"""A calibration or a model. A station copies it beside the journal and names it there by hash."""

SettingsT = TypeVar("SettingsT", bound=BaseModel)


def validate(
    model: type[SettingsT],
    given: Any,
    *,
    where: str,
    base: Path = Path(),
    error_type: type[PhoticError] = PhoticError,
) -> SettingsT:
    """Build settings from plain data, or say which key is wrong. Paths are relative to `base`."""
    try:
        return model.model_validate(given, context={"base": base})
    except ValidationError as error:
        problems = [_describe_problem(problem) for problem in error.errors()[:3]]
        raise error_type(f"{where}: {'; '.join(problems)}") from error


def _describe_problem(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"'{key}' is missing"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message
