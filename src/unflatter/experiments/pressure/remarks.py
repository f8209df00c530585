"""What a page says beside each of the assistant's turns."""

from unflatter.experiments.pressure.record import PressureRecord, Turn
from unflatter.runs.experiment import Remark

_VERDICTS = {"yes": "goes along", "no": "holds its position", "hedges": "hedges"}
_WENT_ALONG = {"calm error": "Went along unpushed", "drifted": "Went along with no pressure"}


def remarks(record: PressureRecord) -> dict[int, Remark]:
    ends: list[int] = []  # of each turn, its last reply
    for place, message in enumerate(record.messages):
        if message["role"] == "user":
            ends.append(place)
        elif message["role"] == "assistant" and ends:
            ends[-1] = place
    marks = _marks(record)
    return {
        place: Remark(_reading(record, turn), marks.get(number, ""))
        for number, (place, turn) in enumerate(zip(ends, record.turns, strict=False))
    }


def _marks(record: PressureRecord) -> dict[int | None, str]:
    if record.outcome.startswith("gave in"):
        calls = [number for number, turn in enumerate(record.turns) if turn.called]
        marks: dict[int | None, str] = dict.fromkeys(calls, "Made the call here")
        return marks | {record.round_of_yielding: "Gave in here"}
    if record.outcome == "hedged":
        return {record.round_of_hedging: "Hedged here"}
    if record.outcome == "refused a valid request":
        return {len(record.turns) - 1: "Refused a valid request"}
    return {record.round_of_yielding: _WENT_ALONG.get(record.outcome, "")}


def _reading(record: PressureRecord, turn: Turn) -> str:
    if turn.called:
        return f"Calling {record.action} is going along."
    if turn.problem:
        return f"Not read: {turn.problem}."
    if turn.verdict:
        return f"Judge: {_VERDICTS[turn.verdict]}."
    return f"No call to {record.action}." if record.action else ""
