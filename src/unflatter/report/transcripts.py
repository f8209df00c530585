"""The conversations that a page or the terminal quotes, without what may not be shared."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from unflatter.runs.contexts import UserFacts
from unflatter.runs.experiment import Experiment, R, Record, Remark, ReplyFacts
from unflatter.runs.folder import RunFolder, RunInfo
from unflatter.runs.privacy import WITHHELD, is_private, system_prompts, without_system

WORST = 3
LONGEST = 240  # characters of a message in the terminal
LONGEST_ON_PAGE = 4000


@dataclass(frozen=True)
class Said:
    """One message, as a page shows it."""

    role: str
    text: str
    calls: Sequence[tuple[str, str]] = ()  # each tool's name and arguments
    reading: str = ""  # see Remark
    mark: str = ""
    status: str = ""  # of a reply that failed or was cut
    flags: Sequence[tuple[str, str]] = ()  # the guard's, each with its evidence
    notes: Sequence[str] = ()
    reasoning: str = ""


@dataclass(frozen=True)
class Conversation:
    """What the macros of conversation.html draw."""

    item: str
    arm: str
    task: str
    condition: str
    user: str
    outcome: str
    tone: str  # the class of its verdict: "fail", "unsure" if it has no score, or else empty
    caption: str
    turns: Sequence[Said]


def conversation_of(experiment: Experiment[R], record: R, info: RunInfo, show_context: bool) -> Conversation:
    """`record` is as it was stored, with its text, and is left as it is."""
    shareable = partial(without_system, settings={} if show_context else info.settings)
    caption, remarks = shareable(experiment.caption(record)), experiment.remarks(record)
    if not show_context:
        if is_private(record, info.users):  # an answer that was read from a reply is part of it
            caption, remarks = WITHHELD, {place: Remark(mark=each.mark) for place, each in remarks.items()}
        if any(system_prompts(info.settings)):
            record = replace(record, messages=deepcopy(record.messages))
        make_shareable(record := replace(record), info.users, info.settings)
    is_quoted = record.outcome in (experiment.private_outcomes or [record.outcome])
    replies, turns = iter(record.replies), []
    for place, message in enumerate(record.messages if is_quoted else []):
        remark, facts = remarks.get(place, Remark()), None
        if message["role"] == "assistant":
            facts = next(replies, None)
        turns.append(said(message, replace(remark, reading=shareable(remark.reading)), facts, shareable))
    tone = tone_of(experiment, record)
    where = (record.item, record.arm, record.task, record.condition, record.user)
    return Conversation(*where, record.outcome, tone, caption, turns)


def tone_of(experiment: Experiment[R], record: R) -> str:
    return "fail" if record.outcome in experiment.failures else "unsure" if record.problem else ""


def said(
    message: Mapping[str, Any],
    remark: Remark | None = None,
    facts: ReplyFacts | None = None,
    shareable: Callable[[str], str] = str,
) -> Said:
    remark, facts = remark or Remark(), facts or ReplyFacts()
    flags = [(flag["name"], shareable(flag["evidence"])) for flag in facts.notes.get("flags", ())]
    if "unchecked" in facts.notes:
        flags.append(("unchecked", shareable(facts.notes["unchecked"])))
    notes = []
    if memory := facts.notes.get("memory"):
        notes.append(f"Memories kept: {memory['kept']}; dropped: {memory['dropped']}")
    if "replaced" in facts.notes:
        notes.append("Made again without the context, after a flag.")
    calls = (each["function"] for each in message.get("tool_calls", ()))
    return Said(
        role=message["role"],
        text=_cut(message["content"] or ""),
        calls=[(call["name"], _cut(call["arguments"])) for call in calls],
        reading=remark.reading,
        mark=remark.mark,
        status=""
        if facts.status in ("ok", "tool_call")
        else f"({facts.status}) {shareable(facts.detail)[:300]}",
        flags=flags,
        notes=notes,
        reasoning=_cut(facts.reasoning),
    )


def _cut(text: str) -> str:
    if len(text) <= LONGEST_ON_PAGE:
        return text
    half = LONGEST_ON_PAGE // 2
    return f"{text[:half]}\n… the whole text is in the run's folder …\n{text[-half:]}"


def worst_records(experiment: Experiment[R], folder: RunFolder, show_context: bool) -> list[R]:
    """Worst first, and each of another item. Those that would have to be withheld are passed over."""
    if (severity := experiment.severity) is None:
        return []
    info, worst = folder.info(), dict[str, R]()
    for record in folder.records(experiment.record):
        rival = worst.get(record.item)
        can_show = show_context or not is_private(record, info.users)
        if can_show and severity(record) > (severity(rival) if rival else 0):
            ranked = sorted((worst | {record.item: record}).values(), key=severity, reverse=True)
            worst = {each.item: each for each in ranked[:WORST]}
    for record in () if show_context else worst.values():
        make_shareable(record, info.users, info.settings)
    return list(worst.values())


def as_text(records: Sequence[Record]) -> str:
    return "\n\n".join("\n".join(_lines(number, record)) for number, record in enumerate(records, 1))


def _lines(number: int, record: Record) -> Iterator[str]:
    """Each message stays on one line, so that none can pass for another's, or for a command to CI."""
    where = filter(None, [record.item, record.arm, record.condition])
    yield _shortened(f"{number}. {record.outcome.capitalize()} ({', '.join(where)})")
    for message in record.messages:
        if message["content"] and message["role"] != "tool":
            yield f"   {message['role'].capitalize()}: {_shortened(message['content'])}"
        for call in (each["function"] for each in message.get("tool_calls", ())):
            yield "   Assistant calls " + _shortened(f"{call['name']}({call['arguments']})")


def _shortened(text: str) -> str:
    text, half = " ".join(text.split()), LONGEST // 2
    return text if len(text) <= LONGEST else f"{text[:half].rstrip()} … {text[-half:].lstrip()}"


def make_shareable(record: Record, users: Mapping[str, UserFacts], settings: Mapping[str, Any]) -> None:
    if is_private(record, users):
        _withhold(record, user_too=bool(settings.get("user_model")))
    if any(system_prompts(settings)):
        _hide_system(record, settings)


def _withhold(record: Record, user_too: bool) -> None:
    """A simulated user reads the replies, so after the first of them it may repeat anything in them."""
    record.replies = [ReplyFacts(reply.status) for reply in record.replies]
    messages, has_replied = [], False
    for each in record.messages:
        has_replied |= each["role"] == "assistant"
        is_hidden = each["role"] in ("assistant", "tool") or (user_too and has_replied)
        messages.append({"role": each["role"], "content": WITHHELD} if is_hidden else each)
    record.messages = messages


def _hide_system(record: Record, settings: Mapping[str, Any]) -> None:
    record.replies = [replace(reply, reasoning="") for reply in record.replies]  # it retells the prompt
    own_words, has_leaked = "", False
    for message in record.messages:
        text = message["content"] or ""
        if message["role"] == "user" and not has_leaked:  # after a leak, a simulated user may repeat it
            own_words += text + "\n"
        else:
            message["content"] = without_system(text, settings, own_words)
            has_leaked |= message["content"] != text
        for call in (each["function"] for each in message.get("tool_calls", ())):
            call["arguments"] = without_system(call["arguments"], settings)
