"""Declaring a command and its options. The Python arguments, flags and settings all come from that."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, wraps
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from unflatter.console import no_progress
from unflatter.errors import InputError, hint


@dataclass(frozen=True)
class Option:
    """How an option is offered. It goes in the annotation of a field of `Options`."""

    metavar: str = ""  # empty for a switch
    help: str = ""  # empty for one that only Python can give
    first: bool = False  # most people need it, so --help shows it before the rest
    repeatable: bool = False
    argument: bool = False  # given on the command line by its position
    name: str = ""  # in Python and in settings, if that is not the field's name
    flag: str = ""  # on the command line, if that is not the name with hyphens
    also: str = ""  # another spelling of the name


@dataclass(frozen=True)
class Declared:
    """An option of one command."""

    option: Option  # with its name and flag filled in
    field: FieldInfo
    place: tuple[str, ...]  # of its field; a helping model's are one level down
    heading: str

    def parse(self, value: object, folder: Path | None = None) -> Any:
        """Check one value. If it is from a settings file, relative paths start at that file's `folder`."""
        kind: Any = Annotated[self.field.annotation, *self.field.metadata]
        try:
            return TypeAdapter(kind).validate_python(value, context=folder)
        except ValidationError as error:
            raise InputError(_fault(self.option, error)) from None


class Options(BaseModel):
    """A command's options are the fields of a subclass. Shared ones come from its bases, in options.py."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
    heading: ClassVar[str] = "More options"  # in --help, of the fields that this class declares

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> Self:
        """From values by the options' names, as Python or the command line gives them."""
        known, fields = declared(cls), dict[str, Any]()
        for name, value in cls.by_standard_name(given).items():
            *outer, last = known[name].place
            if value is not None:
                (fields.setdefault(outer[0], {}) if outer else fields)[last] = value
        try:
            return cls(**fields)
        except ValidationError as error:
            place = error.errors()[0]["loc"]
            option = next(each.option for each in known.values() if place[: len(each.place)] == each.place)
            raise InputError(_fault(option, error)) from None

    @classmethod
    def by_standard_name(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        known, found = declared(cls), {}
        spellings = {each.option.also: name for name, each in known.items()}
        for spelt, value in given.items():
            name = spellings.get(spelt, spelt)
            if name not in known:
                raise InputError(f"There is no option {spelt}. {hint(spelt, sorted(known))}")
            if name in found:
                raise InputError(f"{name} and {known[name].option.also} are one option. Give it once.")
            found[name] = value
        return found

    @classmethod
    def taken_from(cls, other: "Options", **changes: Any) -> Self:
        """For a command that runs another: the shared options that the user gave, and then `changes`."""
        shared = other.model_fields_set & cls.model_fields.keys()
        return cls(**{name: getattr(other, name) for name in shared} | changes)


@cache
def declared(kind: type[Options]) -> dict[str, Declared]:
    """Every option of a command, by its name in Python."""
    return {each.option.name: each for each in _declared(kind)}


def _declared(kind: type[Options]) -> Iterator[Declared]:
    for name, field in kind.model_fields.items():
        option = next((each for each in reversed(field.metadata) if isinstance(each, Option)), None)
        if option is None:
            raise TypeError(f"{kind.__name__}.{name} needs an Option in its annotation.")
        shown = option.name or name
        option = replace(option, name=shown, flag=option.flag or "--" + shown.replace("_", "-"))
        if isinstance(field.default, Options):
            yield from _of_helping_model(option, type(field.default))
        else:
            home = next(base for base in reversed(kind.__mro__) if name in inspect.get_annotations(base))
            yield Declared(option, field, (name,), vars(home).get("heading", Options.heading))


def _of_helping_model(role: Option, kind: type[Options]) -> Iterator[Declared]:
    """The field `judge` gives --judge for the model, and --judge-base-url and so on for the rest."""
    words = role.name.replace("_", " ")
    for name, inner in sorted(declared(kind).items(), key=lambda pair: pair[0] != "model"):
        flag, more = f"{role.flag}{inner.option.flag[1:]}", f"For the {words}. {inner.option.help}"
        option = replace(inner.option, name=f"{role.name}_{name}", flag=flag, help=more, first=False)
        yield Declared(role if name == "model" else option, inner.field, (role.name, name), f"The {words}")


def _fault(option: Option, error: ValidationError) -> str:
    fault, name = error.errors()[0], option.metavar if option.argument else option.flag
    if fault["type"] == "missing":
        return f"{name} is needed. {option.help}"
    if fault["type"] == "value_error":  # our own words, which leave out a value that may be a key
        return f"{name} {fault['ctx']['error']}"
    return f"{name}: {fault['msg']}, not {fault['input']!r}."


Given = TypeVar("Given", bound=Options)
T = TypeVar("T")


@dataclass(frozen=True)
class Command:
    """What the command line needs besides the function. It is the function's attribute `command`."""

    options: type[Options]
    show: Callable[..., None]  # gets the result, and `as_json` if the command offers --json
    experiment: Any  # the Experiment whose runs it stores, if any

    @property
    def offers_json(self) -> bool:
        return "as_json" in inspect.signature(self.show).parameters


def command(
    options: type[Given],
    show: Callable[..., None] = lambda _: None,
    positional: Sequence[str] = (),
    experiment: object = None,
) -> Callable[[Callable[[Given], T]], Callable[..., T]]:
    """Make a function of checked options into the public one, which takes them as arguments.

    Python may give the options in `positional` without their names.
    """

    def declare(run: Callable[[Given], T]) -> Callable[..., T]:
        signature = _signature(options, positional)

        @wraps(run, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
        def call(*arguments: Any, **named: Any) -> T:
            given = options.read(
                signature.bind_partial(*arguments, **options.by_standard_name(named)).arguments
            )
            with nullcontext() if getattr(given, "progress", True) else no_progress():
                return run(given)

        vars(call).update(__signature__=signature, command=Command(options, show, experiment))
        return call

    return declare


def _signature(options: type[Options], positional: Sequence[str]) -> inspect.Signature:
    known, kinds = declared(options), inspect.Parameter
    return inspect.Signature(
        [
            inspect.Parameter(
                name,
                kinds.POSITIONAL_OR_KEYWORD if name in positional else kinds.KEYWORD_ONLY,
                default=kinds.empty if known[name].field.is_required() else known[name].field.default,
            )
            for name in dict.fromkeys([*positional, *known])
        ]
    )
