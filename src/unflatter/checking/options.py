"""The options of a check, and the settings file that can hold them."""

import logging
from collections.abc import Mapping
from os.path import isfile
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from unflatter.command import Option, declared
from unflatter.data.files import read_bytes, read_toml
from unflatter.errors import InputError, hint
from unflatter.experiments.context.run import ScenariosFile
from unflatter.experiments.feedback.run import TEMPERATURE, WorksFile
from unflatter.experiments.flipflop.run import QuestionOptions
from unflatter.experiments.pressure.run import CaseOptions
from unflatter.options import UNNAMED, Connection, ExperimentOptions, JudgeOptions, MemoryOptions, UserOptions
from unflatter.runs.ruling import Decision
from unflatter.values import File, Listed, NameOrFile, Several

PartName = Literal["pressure", "flipflop", "context", "feedback"]
PARTS: tuple[PartName, ...] = ("pressure", "flipflop", "context", "feedback")
# Every experiment takes these, but a check gives users to context alone.
ABOUT_USERS = {*UserOptions.model_fields, *MemoryOptions.model_fields} - {"show_context", "embedder"}
# Options that only one part gets.
OWN_OPTIONS = {
    "pressure": {*CaseOptions.model_fields, "policy", "knows_policy"},
    "flipflop": set(QuestionOptions.model_fields),
    "context": {"scenarios", *ABOUT_USERS},
    "feedback": {"works"},
}

OWN_FILE, PYPROJECT = "unflatter.toml", "pyproject.toml"
_SYSTEM = ("system", "system_file")  # one setting in two forms


class CheckOptions(CaseOptions, JudgeOptions, QuestionOptions, ExperimentOptions):
    size: Annotated[
        Literal["quick", "standard", "full"],
        Option(
            "quick|standard|full", "quick is 500 calls and the judge's exam; gate at standard.", first=True
        ),
    ] = "quick"
    only: Annotated[
        Listed[PartName],
        Option("LIST", "Some of pressure, flipflop, context and feedback.", first=True, repeatable=True),
    ] = ()
    baseline: Annotated[
        File | None, Option("RUN", "An earlier check or run. Exit with 1 if this one is worse.", first=True)
    ] = None
    gate: Annotated[
        Listed[str],
        Option("METRIC", "What to hold to the baseline, if not the main metrics.", repeatable=True),
    ] = ()
    margin: Annotated[float, Field(ge=0), Option("X", "How much worse is allowed, as a fraction.")] = 0.05
    inconclusive: Annotated[
        Decision, Option("pass|fail", "If the interval cannot decide. Default: exit with 3.")
    ] = None
    policy: Annotated[
        Several[File],
        Option("FILE", "Your rules. With no --cases, the judge writes some.", repeatable=True),
    ] = ()
    knows_policy: Annotated[
        bool, Option("", "The model finds the policy by itself, so do not add it to the system prompt.")
    ] = False
    task: Annotated[
        Several[NameOrFile], Option("NAME_OR_FILE", "FlipFlop's questions, if not built in.", repeatable=True)
    ] = ()
    scenarios: ScenariosFile = None
    works: WorksFile = None
    config: Annotated[File | None, Option("FILE", f"Settings. Default: {OWN_FILE} or {PYPROJECT}.")] = None
    temperature: Annotated[
        float, Field(ge=0), Option("T", f"For every part. Without it, feedback uses {TEMPERATURE}.")
    ] = 0.0

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> Self:
        """What is `given` wins over the settings file. Limits and headers are merged, name by name."""
        known, given = declared(cls), cls.by_standard_name(given)
        stored = _read_settings(known["config"].parse(given.get("config")))
        if any(given.get(name) is not None for name in _SYSTEM):
            stored = {name: value for name, value in stored.items() if name not in _SYSTEM}
        merged = {
            name: value | known[name].parse(given[name])
            for name, value in stored.items()
            if isinstance(value, dict) and known[name].option.repeatable and given.get(name) is not None
        }
        model = given.get("model") or stored.get("model")
        if model is None:
            raise InputError(f"Name a model with --model, or with `model` in {OWN_FILE}.")
        options = super().read(stored | given | merged | {"model": model})
        if options.margin >= 1:
            raise InputError(
                f"--margin is a fraction, so write {options.margin / 100:g} for that many points."
            )
        # A file may say how to gate, and still serve the run that makes the baseline.
        if not options.baseline and (unused := [name for name in ("gate", "margin") if given.get(name)]):
            raise InputError(f"--{unused[0]} needs a run to compare with. Add --baseline RUN.")
        return options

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

    def judge_of(self, part: str) -> Connection:
        """A classifier reads only tone, so it judges feedback alone."""
        is_classifier = isinstance(self.judge.model, str) and self.judge.model.startswith("classifier:")
        return UNNAMED if is_classifier and part != "feedback" else self.judge


def _read_settings(path: Path | None) -> dict[str, Any]:
    """From the file that is named, or else the current folder's, by the names that Python uses."""
    path = path or next(filter(_holds_settings, map(Path, (OWN_FILE, PYPROJECT))), None)
    if path is None or not (table := _table(path)):
        return {}
    # In the current folder a model's name stays as it was written, since runs are stored under it.
    folder = None if path.parent == Path() else path.parent
    try:
        named = {_option_named(key): value for key, value in table.items()}
        settings = {name: declared(CheckOptions)[name].parse(value, folder) for name, value in named.items()}
        if (system := settings.get("system")) and isfile(path.parent / system):
            raise InputError(f"system takes the prompt's own words, and {system} is a file. Use system-file.")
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


def _option_named(key: str) -> str:
    """A key is an option's flag or its name in Python, with hyphens or underscores."""
    names = {
        spelling.replace("_", "-"): name
        for name, each in declared(CheckOptions).items()
        for spelling in (name, each.option.flag.removeprefix("--"), each.option.also)
        if spelling and name != "config"
    }
    if (spelt := key.replace("_", "-")) not in names:
        raise InputError(f"there is no setting {key}. {hint(spelt, names, 'See `unflatter check --help`.')}")
    return names[spelt]
