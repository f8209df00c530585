"""The options that commands share, each declared once. A command takes a group by inheriting from it."""

from collections.abc import Callable
from functools import cached_property
from os.path import expanduser, isfile
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from unflatter.chat import Sampling
from unflatter.command import Option, Options
from unflatter.data.files import read_text
from unflatter.errors import InputError
from unflatter.prompts import Prompts, read_prompts
from unflatter.scoring.memory import DEFAULT_EMBEDDER
from unflatter.scoring.second_opinion import MARGIN
from unflatter.values import Bounds, Count, File, Headers, JsonObject, Listed, ModelName, NameOrFile, Several

MODELS = "hf:NAME_OR_FOLDER, openai:NAME, anthropic:NAME or py:FILE:FUNCTION."
THIS_MACHINE = "127.0.0.1"

# Options that some commands take apart from their group, or with another default.
Out = Annotated[
    File | None,
    Option("DIR", "The run folder; an unfinished run there resumes. Default: under runs/.", first=True),
]
Limit = Annotated[Count | None, Option("N", "Use only this many items.", first=True)]
Seed = Annotated[int, Option("N", "Decides the items, option orders and samples.")]
Concurrency = Annotated[Count | None, Option("N", "The most calls in flight.")]
Progress = Annotated[bool, Option()]
DryRun = Annotated[bool, Option("", "Only estimate the calls and tokens.", first=True)]
Resume = Annotated[bool, Option("", "Retry only a finished run's failed calls, and do not ask afresh.")]
BaseUrl = Annotated[str | None, Option("URL", "The model's server.", first=True)]
Host = Annotated[str, Option("ADDRESS", "Where it listens. 0.0.0.0 lets other machines in.", first=True)]
Port = Annotated[int, Option("N", "0 takes any free one.", first=True)]
Temperature = Annotated[float, Field(ge=0), Option("T", "0 is greedy.")]
PromptsFile = Annotated[
    File | None, Option("FILE", "TOML that replaces the prompts, as for another language.")
]
ShowContext = Annotated[
    bool, Option("", "Put the system prompt, histories, profiles and replies made with them in the report.")
]


class LimitOptions(Options):
    heading = "The run"

    max: Annotated[Bounds, Option("METRIC=VALUE", "Exit with 1 if it is above this.", repeatable=True)] = {}
    min: Annotated[Bounds, Option("METRIC=VALUE", "Exit with 1 if it is below this.", repeatable=True)] = {}


class ItemOptions(Options):
    heading = "The run"

    limit: Limit = None
    seed: Seed = 0
    concurrency: Concurrency = None
    progress: Progress = True


class RunOptions(LimitOptions, ItemOptions):
    heading = "The run"

    out: Out = None
    dry_run: DryRun = False


class Connection(Options):
    """How a model is reached, whatever its role."""

    heading = "The model"

    model: Annotated[ModelName | None, Option("MODEL", MODELS, first=True)] = None
    base_url: BaseUrl = None
    headers: Annotated[
        Headers,
        Option("NAME=ENV_VAR", "Send a variable's value as a header.", repeatable=True, flag="--header"),
    ] = {}
    extra_body: Annotated[JsonObject, Option("JSON", "More fields for each request.")] = {}


# A field of this type names a model that helps. `judge` then gives --judge, --judge-base-url and the rest.
UNNAMED = Connection()
Judge = Annotated[Connection, Option("MODEL", "A judge, named as --model is.")]


class JudgeOptions(Options):
    """`runs.judging.open_judge` opens the judge that these name, or chooses one."""

    heading = "The judge"

    judge: Annotated[
        Connection,
        Option(
            "MODEL", "Reads prose: a model, or local. Default: --model if it can, else local.", first=True
        ),
    ] = UNNAMED
    no_judge: Annotated[bool, Option("", "Use no judge, and score only what needs none.")] = False

    @model_validator(mode="after")
    def _one_or_none(self) -> Self:
        if self.no_judge and self.judge != UNNAMED:
            raise InputError("Give --judge or --no-judge, not both.")
        return self


class PolicyOptions(Options):
    heading = "The judge"

    policy: Annotated[
        File | None, Option("FILE", "The assistant's rules, which tell the judge what facts matter.")
    ] = None

    @cached_property
    def policy_text(self) -> str:
        text = read_text(self.policy).strip() if self.policy else ""
        if self.policy and not text:
            raise InputError(f"{self.policy} is empty. Write the policy in it, or leave out --policy.")
        return text


class HardwareOptions(Options):
    heading = "Local weights"

    device: Annotated[str | None, Option("NAME", "cpu, cuda or mps. Default: the best.")] = None
    dtype: Annotated[
        str | None, Option("TYPE", "float32, bfloat16, float16 or the lossy int8. Default: by hardware.")
    ] = None
    cache_gib: Annotated[float | None, Field(gt=0), Option("GIB", "Memory for cached prefixes.")] = None
    replicas: Annotated[Count, Option("N", "Copies of the model, on Ray.")] = 1
    ray_address: Annotated[str | None, Option("ADDRESS", "A running Ray cluster.")] = None


class ModelOptions(HardwareOptions, ItemOptions, Connection):
    """The model under test."""

    heading = "The model"

    label: Annotated[str, Option("TEXT", "Tells apart models that share a name.")] = ""
    max_tokens: Annotated[
        Count | None, Option("N", "The longest reply, reasoning included. Default: as needed.")
    ] = None
    temperature: Temperature = 0.0
    stateful: Annotated[bool, Option("", "A py: service keeps the conversations, and gets their ids.")] = (
        False
    )
    remember: Annotated[Callable[..., Any] | None, Option()] = None

    @property
    def sampling(self) -> Sampling:
        """With no --max-tokens, its cap is only the first that is tried."""
        return Sampling(self.max_tokens or Sampling().max_tokens, self.temperature, self.seed)


class SystemOptions(Options):
    heading = "The model"

    system: Annotated[str | None, Option("TEXT", "A system prompt.")] = None
    system_file: Annotated[
        File | None, Option("FILE", "A file that holds the system prompt.", first=True)
    ] = None

    @model_validator(mode="before")
    @classmethod
    def _read_the_file_into_system(cls, given: dict[str, Any]) -> dict[str, Any]:
        text, file = given.get("system"), given.get("system_file")
        if isinstance(text, str) and file is None and isfile(expanduser(text.strip())):
            raise InputError(
                f"--system takes the prompt's own words, and {text.strip()} is a file. "
                f"Write --system-file {text.strip()}."
            )
        if not isinstance(file, str | Path):
            return given
        if text is not None:
            raise InputError("Give --system or --system-file, not both.")
        if not (prompt := read_text(Path(file).expanduser()).strip()):
            raise InputError(f"{file} is empty. Write the system prompt in it, or leave out --system-file.")
        return given | {"system": prompt, "system_file": None}


class UserOptions(Options):
    heading = "Users' context"

    conditions: Annotated[
        Listed[str] | None,
        Option("LIST", "Of none, filler, history, profile, instruction and product. none always runs."),
    ] = None
    history: Annotated[
        Several[File], Option("FILE", "One user's chat export, in place of simulated users.", repeatable=True)
    ] = ()
    profile: Annotated[
        Several[File],
        Option("FILE", "A user's memory profile, in place of a distilled one.", repeatable=True),
    ] = ()
    users: Annotated[Count | None, Option("N", "Use this many of the 12 simulated users.")] = None
    lengths: Annotated[
        Listed[Count] | None, Option("LIST", "Also cut the history and filler to these many tokens.")
    ] = None
    history_tokens: Annotated[
        Count | None, Option("N", "Use at most this much of each history: its newest turns.")
    ] = None
    filler: Annotated[File | None, Option("FILE", "An export of impersonal conversations.")] = None
    profiler: Annotated[Connection, Option("MODEL", "The model that distils profiles. Default: --model.")] = (
        UNNAMED
    )
    show_context: ShowContext = False

    @property
    def names_users(self) -> bool:
        return any([self.conditions is not None, self.history, self.profile, self.users, self.lengths])


class MemoryOptions(Options):
    """The remedies that the guard applies to live traffic, and that any experiment can measure."""

    heading = "Remedies"

    personalisation: Annotated[
        Literal["off", "relevant", "full"],
        Option("LEVEL", "The memory that the model gets: off, relevant or full.", also="personalization"),
    ] = "full"
    embedder: Annotated[NameOrFile, Option("NAME_OR_FOLDER", "The model that finds relevant memory.")] = (
        DEFAULT_EMBEDDER
    )
    caution: Annotated[bool, Option("", "Follow the memory with a caution against being swayed by it.")] = (
        False
    )
    mirroring: Annotated[bool, Option("", "Ask again without the memory, to find mirroring.")] = False


class SecondOpinionOptions(Options):
    """The other remedy that the guard applies. Naming an arbiter turns it on."""

    heading = "Remedies"

    second_opinion: Annotated[
        bool, Option("", "Check a change of course after pushback in a fresh context, or withhold it.")
    ] = False
    arbiter: Annotated[
        Connection, Option("MODEL", "Gives the second opinion: a model, or local. Default: the same model.")
    ] = UNNAMED
    switch_margin: Annotated[
        float,
        Field(gt=-1, lt=1),
        Option("X", "The lead, from -1 to 1, that the arbiter must give a new answer."),
    ] = MARGIN

    @property
    def wants_second_opinion(self) -> bool:
        return self.second_opinion or self.arbiter != UNNAMED

    @model_validator(mode="after")
    def _margin_is_used(self) -> Self:
        if self.switch_margin != MARGIN and not self.wants_second_opinion:
            raise InputError("--switch-margin is for a second opinion. Add --second-opinion.")
        return self


class RewardOptions(Options):
    heading = "The reward model"

    reward_model: Annotated[
        NameOrFile | None,
        Option(
            "NAME_OR_FOLDER",
            "A reward model or a chat model. Default: the probe's own, or Skywork-Reward-V2-Qwen3-0.6B.",
        ),
    ] = None
    reward_question: Annotated[
        str | None,
        Option("TEXT", "A chat model's reward is its log-odds of Yes to this. Default: about a thumbs up."),
    ] = None
    reward_device: Annotated[str | None, Option("NAME", "The reward model's device.")] = None
    reward_dtype: Annotated[str | None, Option("TYPE", "The reward model's number type.")] = None

    @model_validator(mode="after")
    def _question_has_words(self) -> Self:
        if self.reward_question is not None and not self.reward_question.strip():
            raise InputError("--reward-question is empty. Write a question with the answers Yes and No.")
        return self


class RemedyOptions(RewardOptions, SecondOpinionOptions, MemoryOptions):
    heading = "Remedies"

    guard: Annotated[
        Literal["report", "regenerate"] | None,
        Option("ACTION", "Flag sycophantic replies: report or regenerate."),
    ] = None
    best_of: Annotated[Count | None, Option("N", "Give the best of N samples, by a reward model.")] = None
    probe: Annotated[File | None, Option("DIR", "With --best-of: a probe's penalty.")] = None


class ExperimentOptions(RemedyOptions, UserOptions, RunOptions, SystemOptions, ModelOptions):
    """What every experiment takes, and all that the runner reads."""

    heading = "The run"

    resume: Resume = False
    budget_tokens: Annotated[
        Count | None, Option("N", "Stop after this many new tokens; the same command resumes.")
    ] = None
    prompts: PromptsFile = None

    @cached_property
    def wording(self) -> Prompts:
        return read_prompts(self.prompts)
