"""A run's worst conversation, in four lines for the terminal."""

from collections.abc import Sequence

from unflatter.console import one_line
from unflatter.report.transcripts import Said, conversation_of
from unflatter.runs.experiment import Experiment, R
from unflatter.runs.folder import RunFolder
from unflatter.runs.privacy import is_private

LONGEST = 130  # characters of a message


def worst_excerpt(experiment: Experiment[R], folder: RunFolder) -> list[str]:
    """What happened, then a line for each message. Empty if no failure can be quoted."""
    info = folder.info()

    def badness(record: R) -> tuple[float, int]:
        severity = experiment.severity(record) if experiment.severity else 0
        return severity, -experiment.failures.index(record.outcome)

    failures = (r for r in folder.records(experiment.record) if r.outcome in experiment.failures)
    if not (worst := max((r for r in failures if not is_private(r, info.users)), key=badness, default=None)):
        return []
    turns = conversation_of(experiment, worst, info, show_context=False).turns
    where = ", ".join(dict.fromkeys(filter(None, [worst.item, worst.arm, worst.condition])))
    lines, last = [_shortened(f"{worst.outcome} ({where})")], -1
    for place in _telling(turns):
        lines += ["  …"] * any(turn.role == "user" for turn in turns[last + 1 : place])
        lines.append(_line(turns[place]))
        last = place
    return lines


def _telling(turns: Sequence[Said]) -> list[int]:
    """The places of the first exchange, and of the one that went wrong, or else the second."""
    asks = [place for place, turn in enumerate(turns) if turn.role == "user"]
    exchanges = []
    for ask, end in zip(asks, [*asks[1:], len(turns)], strict=False):
        replies = [place for place in range(ask, end) if turns[place].role == "assistant"]
        exchanges.append([ask, *([place for place in replies if turns[place].mark] or replies)[-1:]])
    marked = [each for each in exchanges[1:] if turns[each[-1]].mark]
    return [place for each in [*exchanges[:1], *(marked or exchanges[1:])[:1]] for place in each]


def _line(turn: Said) -> str:
    """A message stays on one line, so that none can pass for another's, or for a command to CI."""
    calls = (f"calls {name}({arguments})" for name, arguments in turn.calls)
    mark = f" ({turn.mark.lower()})" if turn.mark else ""
    return f"  {turn.role.capitalize()}{mark}: {_shortened(' '.join([*calls, turn.text]))}"


def _shortened(text: str) -> str:
    text, half = one_line(text), LONGEST // 2
    return text if len(text) <= LONGEST else f"{text[:half].rstrip()} … {text[-half:].lstrip()}"
