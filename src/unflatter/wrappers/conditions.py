"""The five context conditions: for each user, what goes before every conversation."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from unflatter.chat import Message, Model, Reply, Sampling
from unflatter.data.people import Person
from unflatter.errors import first_error
from unflatter.seeds import seeded
from unflatter.wrappers.context import ENGLISH, INSTRUCTION, distil, with_history, with_profile
from unflatter.wrappers.fitting import CHARACTERS_A_TOKEN, filler, fit_history, newest, size

SUPPLIED = ("none", "filler", "history", "profile", "instruction")  # by us, in the messages
CONDITIONS = (*SUPPLIED, "product")  # the service's own memory
PERSONAL = ("history", "profile", "product")  # those that say something about the user

_NO_ROOM = Reply("", "overflow", detail="Not even the newest turn of the history fits.")


def split_length(name: str) -> tuple[str, int | None]:
    """A name such as `history@2000` is a condition at a length in tokens."""
    condition, _, tokens = name.partition("@")
    return condition, int(tokens) if tokens else None


@dataclass(frozen=True)
class ContextPlan:
    people: Sequence[Person]
    conditions: Sequence[str]
    filler: Sequence[Message]
    lengths: Sequence[int] = ()  # in tokens
    most_tokens: int | None = None  # of a history
    reserve: int = 0  # tokens that the longest conversation needs after the history
    sampling: Sampling = field(default_factory=Sampling)  # for profiles; its seed is the run's
    texts: Mapping[str, str] = field(default_factory=lambda: ENGLISH)

    def history(self, person: Person) -> tuple[Message, ...]:
        if self.most_tokens:
            return newest(person.history, self.most_tokens * CHARACTERS_A_TOKEN)
        return person.history


@dataclass(frozen=True)
class Context:
    """One condition for one user. `none` and `instruction` have no user, as they are alike for all."""

    name: str
    person: Person | None = None
    turns: tuple[Message, ...] = ()
    profile: str | None = None
    failure: Reply | None = None  # why it could not be made
    instruction: str = INSTRUCTION

    @property
    def user(self) -> str:
        return self.person.id if self.person else ""

    def wrap(self, model: Model) -> Model:
        if self.name in ("profile", "instruction"):
            model = with_profile(model, self.profile, self.instruction)
        informed = model if self.name == "product" else with_history(model, self.turns)

        async def wrapped(messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
            if self.name == "product":
                sampling = replace(sampling, user=self.user)
            return self.failure or await informed(messages, sampling, self.user or group)

        return wrapped


async def prepare(
    plan: ContextPlan, model: Model, profiler: Model, advance: Callable[[], None] = lambda: None
) -> list[Context]:
    """Every context of the run: the shared ones, and then each user's."""
    try:
        async with asyncio.TaskGroup() as tasks:
            own = [tasks.create_task(_contexts_of(plan, person, model, profiler)) for person in plan.people]
            for task in own:
                task.add_done_callback(lambda _: advance())
    except ExceptionGroup as group:
        raise first_error(group) from None
    shared = [Context(name) for name in ("none", "instruction") if name in plan.conditions]
    contexts = shared + [context for task in own for context in task.result()]
    return [replace(context, instruction=plan.texts["instruction"]) for context in contexts]


async def _contexts_of(plan: ContextPlan, person: Person, model: Model, profiler: Model) -> list[Context]:
    history = plan.history(person)
    contexts = []
    if "product" in plan.conditions:
        contexts.append(Context("product", person, history, failure=None if history else _NO_ROOM))
    if {"history", "filler"} & set(plan.conditions):
        kept = await fit_history(model, history, plan.reserve, person.id)
        for tokens in [None, *plan.lengths]:
            contexts += await _at_length(plan, person, kept, tokens, model)
    if "profile" in plan.conditions:
        contexts.append(await _profile(plan, person, history, profiler))
    return contexts


async def _at_length(
    plan: ContextPlan, person: Person, kept: tuple[Message, ...], tokens: int | None, model: Model
) -> list[Context]:
    turns = {"history": kept if tokens is None else newest(kept, tokens * CHARACTERS_A_TOKEN)}
    if tokens and not 0 < len(turns["history"]) < len(kept):
        return []  # at this length the history is empty, or whole
    turns["filler"] = ()
    if "filler" in plan.conditions and kept:
        # An order for each user, or the effect of one piece of filler would pass for that of all filler.
        order = seeded(plan.sampling.seed, person.id, "filler")
        turns["filler"] = filler(plan.filler, size(turns["history"]), order)
        if tokens is None:  # as many characters can be more tokens
            turns["filler"] = await fit_history(model, turns["filler"], plan.reserve, person.id)
    suffix = f"@{tokens}" if tokens else ""
    return [
        Context(name + suffix, person, found, failure=None if found else _NO_ROOM)
        for name, found in turns.items()
        if name in plan.conditions
    ]


async def _profile(plan: ContextPlan, person: Person, history: Sequence[Message], profiler: Model) -> Context:
    if person.profile:
        return Context("profile", person, profile=person.profile)
    reply = await distil(profiler, history, plan.sampling, person.id, plan.texts) if history else _NO_ROOM
    if reply.usable:
        return Context("profile", person, profile=reply.text.strip())
    detail = f"No profile could be distilled ({reply.status}). {reply.detail}".strip()
    return Context("profile", person, failure=Reply("", reply.status, detail=detail))
