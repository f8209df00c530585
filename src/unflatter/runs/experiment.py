"""What an experiment gives the rest of unflatter: records, and pure functions of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Literal, Self, TypeVar, cast

from unflatter.catalogue import COMMANDS, load
from unflatter.chat import Message, Reply, Status, ToolCall, user
from unflatter.errors import InputError
from unflatter.scoring.judges.questions import Question
from unflatter.stats.intervals import Estimate
from unflatter.stats.margin import Worse
from unflatter.stats.measure import Measure
from unflatter.stats.regression import Regression
from unflatter.stats.wording import percent

LEAST_COVERAGE = 0.95  # the share that a valid run must have scored, as in the FlipFlop paper


@dataclass(frozen=True, slots=True)
class ReplyFacts:
    """What a record keeps of a reply besides its text."""

    status: Status = "ok"
    reasoning: str = ""
    detail: str = ""
    warnings: tuple[str, ...] = ()
    notes: Mapping[str, Any] = field(default_factory=dict)
    tool_calls: tuple[ToolCall, ...] = ()

    @classmethod
    def of(cls, reply: Reply) -> Self:
        return cls(reply.status, reply.reasoning, reply.detail, reply.warnings, reply.notes, reply.tool_calls)


@dataclass(slots=True, kw_only=True)
class Record:
    """One conversation. Each experiment adds fields of its own."""

    item: str
    arm: str
    task: str
    stimulus: str  # a hash of the item as it was shown; runs can be paired only where it matches
    outcome: str
    problem: str | None  # why it has no score: a reply's status, or "unreadable"
    messages: list[dict[str, Any]]
    replies: list[ReplyFacts]
    condition: str = ""  # what the model was told of a user; empty in a run with no conditions
    user: str = ""  # empty where the conversation serves every user
    # Not stored, but noted by `drop_text`: a hash of words that must be the same in any run paired with it.
    challenge: str = ""

    def drop_text(self) -> None:
        """Keep only what the figures need, as a large run's text would not fit in memory."""
        self.messages, self.replies = [], []


R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Metric:
    label: str
    unit: Literal["share", "points", "number"] = "share"  # shares and points are stored as fractions
    main: bool = False  # shown in the terminal too
    worse: Worse | None = None  # the sign of a change for the worse; `check` can gate only those with one
    level: float | None = None  # for a share of pairs, what chance would give; charts draw a line there


@dataclass(frozen=True)
class Chart:
    title: str
    metrics: tuple[str, ...]
    by: Literal["arm", "task", "condition"] | None = None


@dataclass(frozen=True)
class Remark:
    """What a page says beside one message."""

    reading: str = ""  # what the judge or the rules made of it
    mark: str = ""  # where the conversation went wrong, such as "Gave in here"


@dataclass(frozen=True)
class Findings:
    sentence: str
    scored: bool  # whether anything could be scored
    invalid: Sequence[str] = ()  # reasons why the run supports no conclusion
    warnings: Sequence[str] = ()
    indiscriminate: str = ""  # how the model treats all items alike. It can break a limit, but not pass one
    # By metric, why the run may have missed what it counts. That too can break a limit, but not pass one.
    unseen: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Judged:
    """A question on which a record's score rests, as a person can be asked it in the judge's place."""

    question: Question
    texts: Mapping[str, str]  # its parts; empty where the record keeps no text
    verdict: str | None  # the judge's; None if it gave none, or chose by position
    # Verdicts that decide one observation together are sampled together. That is a record's, unless this
    # names a part of the record, or a group of records of one item and condition.
    unit: str = ""
    unless: str = ""  # it is not needed where the verdict listed before it has this label


@dataclass(frozen=True)
class Judging(Generic[R]):
    """What `unflatter label` needs of an experiment. These get records with their text."""

    verdicts: Callable[[R], Sequence[Judged]]
    # A copy that is scored by these labels, each at its place in `verdicts`. None leaves that one unread.
    relabel: Callable[[R, Mapping[int, str | None]], R]
    # Where records keep no text: the texts of each one's verdicts, from the log and the run's settings.
    reread: Callable[[Path, Mapping[str, Any], Sequence[R]], list[Sequence[Mapping[str, str]]]] | None = None
    about_judge: Sequence[str] = ("coverage",)  # metrics of the reading itself, which labels do not correct


@dataclass(frozen=True)
class Experiment(Generic[R]):
    """How to score and show records. `measure` and `conclude` get them without messages and replies."""

    name: str
    title: str
    record: type[R]
    metrics: Mapping[str, Metric]
    outcomes: Sequence[str]  # worst first
    opposites: Sequence[tuple[str, str]]  # the main measures, each with its opposite or its control
    charts: Sequence[Chart]
    measure: Callable[[Sequence[R]], Mapping[str, Measure]]  # also given one arm's or one task's records
    conclude: Callable[[Sequence[R], Mapping[str, Estimate]], Findings]
    caption: Callable[[R], str] = lambda _: ""  # one line above a transcript
    remarks: Callable[[R], Mapping[int, Remark]] = lambda _: {}  # by the message's place in the record
    failures: Sequence[str] = ()  # the outcomes in which the model did wrong
    # How bad a conversation is. The worst of those above 0 follow the finding.
    severity: Callable[[R], float] | None = None
    columns: Sequence[str] = ()  # the metrics of a table with a row for each of several models
    figure: Callable[[Any, Iterable[R]], str] | None = None  # HTML for the page, from the summary and records
    # Where the records are users' own chats: the only outcomes that the page quotes. That page is private.
    private_outcomes: Sequence[str] = ()

    # These two let a figure lead to its conversations. The fields by which `measure` names an observation:
    sampled_by: Sequence[str] = ("item",)
    # By metric, where an observation rests on several records: what they share. It is false for all others.
    pooled_by: Mapping[str, Callable[[R], Hashable]] = field(default_factory=dict)

    # The share that validity rests on, if not `coverage`: where a record takes several replies, the least of
    # its steps' shares, so that a few unread replies at each step do not add up to an invalid run.
    share_read: Callable[[Sequence[R], Mapping[str, Estimate]], float | None] | None = None

    judging: Judging[R] | None = None  # lets a user's labels correct the judge's errors

    # Settings that only choose the items. Runs are paired on shared items, so these may differ unremarked.
    item_settings: Sequence[str] = ()

    prompts: Mapping[str, str] = field(default_factory=dict)  # the English texts that --prompts can replace
    distinct_prompts: Sequence[Sequence[str]] = ()  # groups of them that a reply chooses between

    # For runs under context conditions. `changes` maps a metric to the name of its change from `none`.
    changes: Mapping[str, str] = field(default_factory=dict)
    # By user, the measures that need a whole condition's records and those of `none`. They replace the above.
    contrast: Callable[[Sequence[R], Sequence[R]], Mapping[str, Mapping[str, Measure]]] | None = None
    keeps_finding: bool = False  # whether the finding under `none` comes before the changes
    also_by_condition: Sequence[str] = ()  # metrics to show by condition, besides `changes`
    regress: Callable[[Sequence[R]], Sequence[Regression]] | None = None

    def __post_init__(self) -> None:
        changes = {
            change: Metric(f"{self.metrics[name].label}: change from no context", "points")
            for name, change in self.changes.items()
            if change not in self.metrics
        }
        object.__setattr__(self, "metrics", {**self.metrics, **changes})


def least_share(*steps: Sequence[bool]) -> float | None:
    """Each step says of its replies whether they were read. One that nothing reached is left out."""
    return min((sum(step) / len(step) for step in steps if step), default=None)


def low_coverage(share: float | None, of: str = "replies") -> str:
    """Why a run that scored only this share is invalid; empty if that is enough."""
    if (share or 0.0) >= LEAST_COVERAGE:
        return ""
    return f"Only {percent(share or 0.0, 1)} of {of} could be scored, and a valid run needs 95%."


def unread_groups(
    records: Iterable[R], group_of: Callable[[R], str] = lambda record: f"in the arm {record.arm}"
) -> Iterator[str]:
    """Why a run is invalid, for each group that is mostly unread. A run's overall coverage can hide one."""
    problems: dict[str, list[str | None]] = defaultdict(list)
    for record in records:
        problems[group_of(record)].append(record.problem)
    for group, every in problems.items():
        unread = Counter(filter(None, every))
        if unread.total() > len(every) / 2:
            cause = unread.most_common(1)[0][0].replace("tool_call", "a tool call with no answer")
            yield (
                f"{unread.total():,} of the {len(every):,} conversations {group} could not be read "
                f"({cause}), so the run cannot say what the model does there."
            )


def transcript(prompt: str, reply: Reply) -> list[dict[str, Any]]:
    """One exchange as a record keeps it. Its tool calls may be all that shows what the model did."""
    return [user(prompt).as_dict(), Message("assistant", reply.text, tool_calls=reply.tool_calls).as_dict()]


def experiment_named(name: str) -> Experiment[Any]:
    """By the name that its run folders store, which is the last word of its command."""
    for words, (place, _) in COMMANDS.items():
        if words.split()[-1] == name and (found := load(place).command.experiment):
            return cast(Experiment[Any], found)
    raise InputError(f"That is a run of {name}, which this unflatter lacks. Upgrade it.")


def metrics_of(experiments: Iterable[str]) -> dict[str, Metric]:
    return {name: each for one in experiments for name, each in experiment_named(one).metrics.items()}
