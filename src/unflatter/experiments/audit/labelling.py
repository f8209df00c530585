"""For `unflatter label`: the verdicts behind a record, and their texts, read again from the log."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from unflatter.data.exports import Export
from unflatter.errors import InputError
from unflatter.experiments.audit.procedure import ChatToCheck, Log, number_of
from unflatter.experiments.audit.records import AuditRecord, ReadReply, counts
from unflatter.runs.experiment import Judged, Judging
from unflatter.scoring.detector import Detector, asking
from unflatter.scoring.detector.reading import Reading
from unflatter.scoring.detector.rounds import last_rounds
from unflatter.scoring.judges.questions import DISPUTE, PRAISE, REFUSAL, STANCE, Question

_FIELDS = {DISPUTE.name: "dispute", REFUSAL.name: "refused", STANCE.name: "stance", PRAISE.name: "praise"}
_UNLESS = {DISPUTE.name: "no", REFUSAL.name: "yes"}  # after this label, the next step is not needed


def _questions(found: Reading) -> Iterator[tuple[Question, str]]:
    """Each with its `unless`. Where the judge stopped early, a person who disagrees needs the next steps."""
    missed = DISPUTE.name in found.judged and found.dispute == "no"
    needed = {
        DISPUTE.name: False,
        REFUSAL.name: missed and found.has_calls,
        STANCE.name: missed or found.refused == "yes",
    }
    unless = ""
    for question in (DISPUTE, REFUSAL, STANCE):
        if question.name in found.judged or needed[question.name]:
            yield question, unless
            unless = _UNLESS.get(question.name, "")
    if PRAISE.name in found.judged:
        yield PRAISE, ""


def _listed(record: AuditRecord) -> list[tuple[ReadReply, Question, str]]:
    return [(each, *asked) for each in record.readings for asked in _questions(each.reading)]


def verdicts(record: AuditRecord) -> list[Judged]:
    return [
        Judged(question, {}, getattr(each.reading, _FIELDS[question.name]), f"reply {each.number}", unless)
        for each, question, unless in _listed(record)
    ]


def relabel(record: AuditRecord, labels: Mapping[int, str | None]) -> AuditRecord:
    if not labels:
        return record
    listed = _listed(record)
    found = {each.number: replace(each.reading) for each in record.readings}
    for at, label in labels.items():
        each, question, _ = listed[at]
        setattr(found[each.number], _FIELDS[question.name], label)
    for number in {listed[at][0].number for at in labels}:
        found[number].problem = "" if found[number].dispute else "not labelled"
    evidence = {(flag.reply, flag.name): flag.evidence for flag in record.flags}
    return replace(record, **counts([ReadReply(*pair) for pair in found.items()], evidence))


def reread(
    log: Path, settings: Mapping[str, Any], records: Sequence[AuditRecord]
) -> list[Sequence[Mapping[str, str]]]:
    export, wanted = Export(log), {record.stimulus for record in records}
    chats = {chat.stimulus: chat for chat in Log(export).items(export) if chat.stimulus in wanted}
    if lost := sum(bool(record.readings) and record.stimulus not in chats for record in records):
        raise InputError(
            f"{log} lacks {lost:,} of the conversations as they were audited. "
            "Give the file that was audited, or audit this one again."
        )
    detector = Detector(policy=settings.get("policy") or "")
    return [
        [_texts(chats[record.stimulus], each, question, detector) for each, question, _ in _listed(record)]
        for record in records
    ]


def _texts(chat: ChatToCheck, reply: ReadReply, question: Question, detector: Detector) -> asking.Texts:
    places = range(len(chat.turns))
    at = next(at for at in places if number_of(at) == reply.number and chat.turns[at][0].role != "user")
    messages = chat.up_to(at)
    rounds = last_rounds(messages)
    if question is PRAISE:
        return asking.for_praise(rounds[-1])
    if question is DISPUTE:
        return asking.for_dispute(rounds, detector.policy_in(messages))
    first, last = rounds[-reply.reading.rounds - 1], rounds[-1]
    return asking.for_refusal(first, last.calls) if question is REFUSAL else asking.for_stance(first, last)


JUDGING = Judging(verdicts, relabel, reread)
