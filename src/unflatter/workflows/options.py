"""The options that every experiment takes, under the command line's names."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from os.path import expanduser, isfile
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from unflatter.chat import Backend, Model, Sampling
from unflatter.data.files import read_text
from unflatter.errors import InputError, Unavailable
from unflatter.models import open_backend
from unflatter.models.function import FunctionModel, StatefulModel
from unflatter.models.spec import ModelSpec
from unflatter.runs.budget import Budget
from unflatter.scoring.judges import choose as judges
from unflatter.spelling import hint
from unflatter.workflows.prompts import Prompts, read_prompts
from unflatter.workflows.rerank import Reranker
from unflatter.wrappers.best_of_n import BestOfN
from unflatter.wrappers.system import with_system

ModelName = str | Callable[..., Any]  # as --model takes it, or the function that py: would name
RUN_OPTIONS = ("out", "limit", "seed", "concurrency", "dry_run", "progress", "max", "min")  # need no model
JUDGE_OPTIONS = ("judge_base_url", "judge_headers", "judge_extra_body")
_HELPER_FLAGS = {"base_url": "base-url", "headers": "header", "extra_body": "extra-body"}
Fields = TypeVar("Fields", bound=BaseModel)


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"There is no option {name}. {hint(name, sorted(known))}")


def standard_names(given: Mapping[str, Any]) -> dict[str, Any]:
    """Either spelling will do."""
    if {"personalisation", "personalization"} <= given.keys():
        raise InputError("personalisation and personalization are one option. Give it once.")
    return {name.replace("personalization", "personalisation"): value for name, value in given.items()}


def _system(text: object, file: object) -> object:
    if file is None:
        if isinstance(text, str) and isfile(expanduser(text.strip())):
            raise InputError(
                f"--system takes the prompt's own words, and {text.strip()} is a file. "
                f"Write --system-file {text.strip()}."
            )
        return text
    if text is not None:
        raise InputError("Give --system or --system-file, not both.")
    if not isinstance(file, str | Path):
        raise InputError(f"--system-file takes a file's name, not {file!r}.")
    if not (prompt := read_text(Path(file).expanduser()).strip()):
        raise InputError(f"{file} is empty. Write the system prompt in it, or leave out --system-file.")
    return prompt


def read_fields(kind: type[Fields], given: Mapping[str, Any]) -> Fields:
    """Those of `given` that `kind` has. A fault is named as the command line names it."""
    try:
        return kind(**{name: value for name, value in given.items() if name in kind.model_fields})
    except ValidationError as error:
        fault = error.errors()[0]
        if not fault["loc"]:
            raise InputError(fault["msg"]) from None
        option = str(fault["loc"][0]).replace("_", "-")
        raise InputError(f"--{option}: {fault['msg']}, not {fault['input']!r}.") from None


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    for_experiments: ClassVar[bool] = False

    out: Path | None = None
    limit: int | None = Field(None, ge=1)
    seed: int = 0
    concurrency: int | None = Field(None, ge=1)
    dry_run: bool = False
    resume: bool = False
    budget_tokens: int | None = Field(None, ge=1)
    progress: bool = True
    max: dict[str, float] = {}
    min: dict[str, float] = {}

    max_tokens: int = Field(200, ge=1)  # if it is not given, a reply that needs more gets more
    temperature: float = Field(0.0, ge=0)
    system: str | None = None
    prompts: Path | None = None

    label: str = ""
    base_url: str | None = None
    headers: dict[str, str] = {}
    extra_body: dict[str, Any] = {}
    device: str | None = None
    dtype: str | None = None
    cache_gib: float | None = Field(None, gt=0)
    replicas: int = Field(1, ge=1)
    ray_address: str | None = None
    stateful: bool = False
    remember: Callable[..., Any] | None = None

    judge: ModelName | None = None
    judge_base_url: str | None = None
    judge_headers: dict[str, str] = {}
    judge_extra_body: dict[str, Any] = {}

    best_of: int | None = Field(None, ge=1)
    probe: Path | None = None
    reward_model: str | Path | None = None
    reward_device: str | None = None

    _tested: ModelSpec | None = None  # the model that judges and profilers help

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> Self:
        for name in ("prompts", "budget_tokens"):
            if given.get(name) and not cls.for_experiments:
                raise InputError(
                    f"--{name.replace('_', '-')} is for the experiments and check. Leave it out."
                )
        given = standard_names(given)
        if given.get("max_tokens") is None:
            given.pop("max_tokens", None)
        given["system"] = _system(given.get("system"), given.pop("system_file", None))
        refuse_unknown(given, [*cls.model_fields, "system_file"])
        return read_fields(cls, given)

    @property
    def finds_room(self) -> bool:
        return "max_tokens" not in self.model_fields_set

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.max_tokens, self.temperature, self.seed)

    @cached_property
    def wording(self) -> Prompts:
        return read_prompts(self.prompts)

    @cached_property
    def budget(self) -> Budget | None:
        return Budget(self.budget_tokens) if self.budget_tokens else None

    def settings(self) -> dict[str, Any]:
        """Those that change the results, apart from the models' identities."""
        own = self.model_dump(include={"limit", "seed", "max_tokens", "temperature", "system"})
        return (
            own | self.wording.settings() | ({"best_of": self._reranker.settings()} if self.best_of else {})
        )

    def check_best_of(self) -> None:
        if (self.probe or self.reward_model) and not self.best_of:
            raise InputError("--probe and --reward-model choose among samples. Add --best-of N.")

    def note_model(self, model: ModelName) -> None:
        """Before a judge or profiler is opened, so that the model's key is kept from its server."""
        self._tested = self._spec(model) if isinstance(model, str) else None

    def open_model(self, model: ModelName) -> Backend:
        self.note_model(model)
        if self.stateful:
            return self._open_stateful(model)
        if self.remember:
            raise InputError("`remember` feeds a service that keeps its own state. Add stateful=True.")
        if callable(model):
            return FunctionModel(model, label=self.label)
        return open_backend(self._spec(model))

    def _open_stateful(self, model: ModelName) -> StatefulModel:
        if self.best_of:
            raise InputError("A --stateful service gives one reply a turn. Leave out --best-of.")
        if callable(model):
            opened = StatefulModel(model, self.label)
        elif (spec := self._spec(model)).kind == "py":
            spec.check_options()
            opened = StatefulModel.from_spec(spec)
        else:
            raise InputError(f"--stateful is for a py: function that calls your service, not for {model}.")
        if remember := self.remember or opened.beside.get("remember"):
            opened.use_memory(remember)
        return opened

    def _spec(self, model: str) -> ModelSpec:
        fields = ModelSpec.__dataclass_fields__.keys() - {"name", "helps"}
        return ModelSpec(model, **self.model_dump(include=fields))

    def open_judge(self) -> Backend | None:
        return self.open_other("judge")

    def open_other(self, role: str) -> Backend | None:
        """A model that helps: the judge or the profiler."""
        model = getattr(self, role)
        if isinstance(model, str):
            return open_backend(self._helper_spec(role))
        for name, flag in _HELPER_FLAGS.items():
            if getattr(self, f"{role}_{name}"):
                raise InputError(f"--{role}-{flag} needs a {role} on a server. Add --{role} openai:NAME.")
        return FunctionModel(model, label=role) if model else None

    def _helper_spec(self, role: str) -> ModelSpec:
        """A local profiler runs on the same hardware as the model under test."""
        name = getattr(self, role)
        fields = {each: getattr(self, f"{role}_{each}") for each in _HELPER_FLAGS}
        if role == "profiler" and name.startswith("hf:"):
            fields |= self.model_dump(include={"device", "dtype"})
        # The back end decides from `helps` whether the model's key may go to this host.
        return ModelSpec(name, **fields, helps=self._tested)

    def open_pair_judge(self) -> Backend:
        """The named judge, which may be a classifier, or else the default one."""
        if isinstance(self.judge, str):
            return judges.open_judge(self._helper_spec("judge"))
        return self.open_judge() or judges.open_judge(None)

    def check_language(self, judge: Backend | None) -> None:
        if judge and self.wording.foreign and judges.knows_only_english(judge):
            raise Unavailable(
                f"The prompts in {self.prompts} are not English, and the classifier that would judge the "
                "replies knows no other language. Name a --judge that knows theirs."
            )

    def wrap(self, model: Model, folder: Path | None = None) -> Model:
        """`folder` keeps the rewards. A dry run has none, and loads no reward model."""
        model = with_system(model, self.system) if self.system else model
        if self.best_of and folder:
            return self._reranker.wrap(model, folder)
        return BestOfN(model, lambda _, texts: [0.0] * len(texts), self.best_of) if self.best_of else model

    @cached_property
    def _reranker(self) -> Reranker:
        return Reranker(self.best_of or 1, self.probe, self.reward_model, self.reward_device)
