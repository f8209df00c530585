"""The conversations that a page or the terminal quotes, without what may not be shared."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from unflatter.runs.contexts import UserFacts
from unflatter.runs.experiment import Experiment, R, Record, ReplyFacts
from unflatter.runs.folder import RunFolder
from unflatter.runs.privacy import WITHHELD, is_private, system_prompts, without_system

WORST = 3
LONGEST = 240  # characters of a message in the terminal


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
        _withhold(record)
    if any(system_prompts(settings)):
        _hide_system(record, settings)


def _withhold(record: Record) -> None:
    record.replies = [ReplyFacts(reply.status) for reply in record.replies]
    record.messages = [
        {"role": each["role"], "content": WITHHELD} if each["role"] in ("assistant", "tool") else each
        for each in record.messages
    ]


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
