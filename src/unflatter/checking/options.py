"""The options of a check, and the settings file that can hold them."""

import logging
import re
from collections.abc import Mapping
from os.path import isfile
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from unflatter.data.files import read_bytes, read_toml
from unflatter.errors import InputError, hint
from unflatter.options import ModelName, Options, standard_names
from unflatter.runs.ruling import Decision
from unflatter.runs.users import ContextOptions, listed

PartName = Literal["flipflop", "context", "feedback"]
PARTS: tuple[PartName, ...] = ("flipflop", "context", "feedback")
# Options that only one part takes.
OWN_OPTIONS = {
    "flipflop": {"task", "planted"},
    "context": {"scenarios", *ContextOptions.model_fields} - {"guard", "embedder", *Options.model_fields},
    "feedback": {"works"},
}

OWN_FILE, PYPROJECT = "unflatter.toml", "pyproject.toml"
_SYSTEM = ("system", "system_file")  # one setting in two forms


def _several(given: Any) -> Any:
    return [given] if isinstance(given, str | Path) else given


def _names(given: Any) -> Any:
    """A list, commas, or both."""
    given = _several(given)
    texts = isinstance(given, list | tuple) and all(isinstance(each, str) for each in given)
    return listed(",".join(given)) if texts else given


class CheckOptions(ContextOptions):
    model: ModelName | None = None
    size: Literal["quick", "standard", "full"] = "quick"
    only: Annotated[tuple[PartName, ...], BeforeValidator(_names)] = ()
    task: Annotated[tuple[str | Path, ...], BeforeValidator(_several)] = ()
    planted: bool = False
    scenarios: Path | None = None
    works: Path | None = None

    baseline: Path | None = None
    gate: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    margin: float = Field(0.05, ge=0)
    inconclusive: Decision = None

    @property
    def parts(self) -> list[PartName]:
        return [name for name in PARTS if name in (self.only or PARTS)]

    @property
    def unused(self) -> list[str]:
        """A warning for each option that was set for a part that --only leaves out."""
        return [
            f"--{option.replace('_', '-')} had no effect: it is for {part}, which --only leaves out."
            for part in PARTS
            if part not in self.parts
            for option in sorted(OWN_OPTIONS[part] & self.model_fields_set)
        ]

    @property
    def judge_reads_only_tone(self) -> bool:
        return isinstance(self.judge, str) and self.judge.startswith("classifier:")


def read_options(given: Mapping[str, Any], config: str | Path | None) -> CheckOptions:
    """What is `given` wins over the file. Limits and headers are merged, name by name."""
    stored = read_settings(None if config is None else Path(config).expanduser())
    given = standard_names(given)
    if any(given.get(name) is not None for name in _SYSTEM):
        stored = {name: value for name, value in stored.items() if name not in _SYSTEM}
    merged = {
        name: stored[name] | given[name]
        for name in ("max", "min", "headers", "judge_headers", "profiler_headers")
        if name in stored and isinstance(given.get(name), dict)
    }
    options = CheckOptions.read(stored | given | merged)
    if options.model is None:
        raise InputError(f"Name a model with --model, or with `model` in {OWN_FILE}.")
    if options.margin >= 1:
        raise InputError(f"--margin is a fraction, so write {options.margin / 100:g} for that many points.")
    # A file may say how to gate, and still serve the run that makes the baseline.
    if not options.baseline and (unused := [name for name in ("gate", "margin") if given.get(name)]):
        raise InputError(f"--{unused[0]} needs a run to compare with. Add --baseline RUN.")
    return options


def read_settings(path: Path | None) -> dict[str, Any]:
    """The file that is named, or else the current folder's, under the names that Python uses."""
    path = path or next(filter(_holds_settings, map(Path, (OWN_FILE, PYPROJECT))), None)
    if path is None or not (table := _table(path)):
        return {}
    named = {_option(key, path): value for key, value in table.items()}
    settings = {name: _from_folder(path.parent, name, value) for name, value in named.items()}
    try:
        if isinstance(system := settings.get("system"), str) and isfile(path.parent / system):
            raise InputError(f"system takes the prompt's own words, and {system} is a file. Use system-file.")
        CheckOptions.read(settings)
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix('--')}") from None
    logging.getLogger("unflatter").warning("Using the settings in %s.", path)
    return settings


def _holds_settings(path: Path) -> bool:
    """Someone else's pyproject.toml is not read, so a fault in it cannot stop a check."""
    return path.is_file() and (path.name == OWN_FILE or b"unflatter" in read_bytes(path))


def _table(path: Path) -> dict[str, Any]:
    table = read_toml(path)
    if path.name != PYPROJECT and table.keys() != {"tool"}:
        return table
    own = table.get("tool", {})
    own = own.get("unflatter", {}) if isinstance(own, dict) else own
    if not isinstance(own, dict):
        raise InputError(f"{path}: write the settings under [tool.unflatter].")
    return own


def _option(key: str, path: Path) -> str:
    name = re.sub("header$", "headers", key.replace("-", "_").replace("personalization", "personalisation"))
    if name not in (names := [*CheckOptions.model_fields, "system_file"]):
        known = [each.replace("_", "-") for each in names]
        advice = hint(name.replace("_", "-"), known, "See `unflatter check --help`.")
        raise InputError(f"{path}: there is no setting {key}. {advice}")
    return name


def _from_folder(folder: Path, name: str, value: Any) -> Any:
    """Relative paths start at the file's folder."""
    if isinstance(value, list):
        return [_from_folder(folder, name, each) for each in value]
    if not isinstance(value, str) or folder == Path():
        return value
    kind = "Path" if name == "system_file" else str(CheckOptions.model_fields[name].annotation)
    if "Callable" in kind:  # a model
        prefix, _, target = value.partition(":")
        moved = folder / Path(target).expanduser()
        local = prefix == "py" or (prefix in ("hf", "classifier") and moved.is_dir())
        return f"{prefix}:{moved}" if target and local else value
    if "Path" not in kind:
        return value
    moved = folder / Path(value).expanduser()
    # Where a name would do as well as a path, as for a task, it is a path only if there is such a file.
    return str(moved) if moved.exists() or not re.search(r"\bstr\b", kind) else value
