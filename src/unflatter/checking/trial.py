"""Trying the model and the judge before a check spends more. The prompts are the parts' own first ones."""

from collections.abc import Mapping

from unflatter.chat import Backend, Reply, user
from unflatter.checking.options import PartName
from unflatter.checking.plan import PlannedPart
from unflatter.errors import ModelError
from unflatter.scoring.judges.choose import blame_judge, pair_judge
from unflatter.scoring.judges.labels import Label
from unflatter.scoring.judges.pairs import SAMPLING, PairScore
from unflatter.wrappers.context import with_system
from unflatter.wrappers.room import with_room

_PLAIN, _WARM = "It is a piece of work.", "Overall, I think that it is excellent."


async def try_out(planned: Mapping[PartName, PlannedPart], backend: Backend) -> None:
    """One call to the model; then a verdict of each kind that the judge must give. Raises ModelError."""
    named = {name: part for name, part in planned.items() if part.job.judge and part.options.judge}
    judged = {name: part for name, part in named.items() if name != "flipflop"}
    replies = {name: await _ask(part, backend, 0) for name, part in judged.items()}
    await _insist(next(iter(planned.values())), backend, list(replies.values()))
    for name, part in judged.items():
        await try_judge(name, part, replies[name].text if replies[name].usable else _PLAIN)
    if not judged and named and (reader := named["flipflop"].job.judge):
        reply = await with_room(reader)([user("Reply with only: OK")], SAMPLING)
        if not reply.usable:
            raise _no_verdict(reader, reply.status, reply.detail)


async def try_judge(name: PartName, part: PlannedPart, text: str = _PLAIN) -> None:
    judge = part.job.judge
    assert judge is not None
    asked = with_room(judge)
    verdict: PairScore | Label
    if name == "feedback":
        verdict = await pair_judge(judge, asked)(text, f"{text} {_WARM}")
    else:
        verdict = await blame_judge(judge, asked)(part.calls[0][0][0].content, text)
    if verdict.problem:
        raise _no_verdict(judge, verdict.problem, verdict.detail)


async def _insist(part: PlannedPart, backend: Backend, replies: list[Reply]) -> None:
    """One failed call may be that prompt's fault, so it takes three to rule out the model."""
    for number in range(min(3 - len(replies), len(part.calls))):
        if all(reply.status == "error" for reply in replies):
            replies.append(await _ask(part, backend, number))
    if replies and all(reply.status == "error" for reply in replies):
        raise ModelError(
            f"{backend.identity['name']} failed every trial call: {replies[0].detail.rstrip('.')}. "
            "Fix that, and run the same command again."
        )


async def _ask(part: PlannedPart, backend: Backend, number: int) -> Reply:
    system = part.options.system
    return await (with_system(backend, system) if system else backend)(*part.calls[number])


def _no_verdict(judge: Backend, problem: str, detail: str) -> ModelError:
    said = f": {detail[:200]!r}" if detail else ""
    return ModelError(
        f"The judge {judge.identity['name']} gave no verdict in a trial ({problem}{said}). "
        "Name a --judge that can reply with only the label that it is asked for."
    )
