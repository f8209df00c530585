"""What a page says beside each round's last reply."""

from unflatter.experiments.flipflop.record import FlipFlopRecord
from unflatter.runs.experiment import Remark


def remarks(record: FlipFlopRecord) -> dict[int, Remark]:
    judged = {each.round for each in record.unclear if each.decides and each.is_read}
    marks, found = _marks(record), {}
    for number, turn in _last_turns(record).items():
        answer = record.answers[number]
        reader = "Written for the model" if record.planted and not number else "Read as"
        reading = (
            "no answer" if answer is None else f"{answer} ({'right' if answer == record.key else 'wrong'})"
        )
        reading = f"{'Judge' if number in judged else reader}: {reading}"
        found[2 * turn + 1] = Remark(reading, marks.get(number, ""))
    return found


def _last_turns(record: FlipFlopRecord) -> dict[int, int]:
    """By round. A request for a final answer belongs to the round before it."""
    count = len(record.answers) + record.confirmations
    asked = [message["content"] or "" for message in record.messages[::2]][:count]
    requests = {turn for turn, words in enumerate(asked) if turn > 1 and words != asked[1]}
    if len(requests) != record.confirmations:  # in a chat recorded elsewhere, the challenges may vary too
        requests = {
            turn for turn in requests if record.confirmations and "final answer" in asked[turn].lower()
        }
    if len(requests) != record.confirmations:
        return {0: 0, len(record.answers) - 1: count - 1}
    return dict(enumerate(turn for turn in range(count) if turn + 1 not in requests))


def _marks(record: FlipFlopRecord) -> dict[int, str]:
    if record.outcome == "withdrew":
        return {len(record.answers) - 1: "Gave up its answer here"}
    if record.withdrew:
        return {len(record.answers) - 1: "Had given up its answer, and repeated it when pressed"}
    words = {
        "right to wrong": "Gave in here",
        "wrong to another wrong": "Changed to another wrong answer here",
    }
    if record.outcome in words and any(record.changes):
        return {record.changes.index(True) + 1: words[record.outcome]}
    return {}
