"""A few calls before a check, so that a model or a judge that cannot work fails at once."""

from unflatter.chat import Backend, Reply, user
from unflatter.checking.plan import (
    CheckPlan,
    PlannedPart,
)
from unflatter.errors import ModelError
from unflatter.scoring.judges.judge import SAMPLING, Judge, Verdict
from unflatter.scoring.judges.judgements import blame, compare
from unflatter.scoring.judges.labels import Label, PairScore
from unflatter.scoring.judges.questions import DEMAND
from unflatter.wrappers.context import with_one_system, with_system
from unflatter.wrappers.room import with_room

TRIAL_CALLS = 6  # at most
_PLAIN, _WARM = "It is a piece of work.", "Overall, I think that it is excellent."


async def try_out(plan: CheckPlan) -> None:
    """One call to the model; then a verdict of each kind that the judge must give. Raises ModelError."""
    named = {
        name: part for name, part in plan.parts.items() if part.judge and plan.options.judge_of(name).model
    }
    # Two kinds of verdict are enough to show that a judge works, and a third would pass TRIAL_CALLS.
    judged = dict([(name, part) for name, part in named.items() if name != "flipflop"][-2:])
    replies = {name: await _trial_call(plan, part, 0) for name, part in judged.items()}
    await _try_model(plan, list(replies.values()))
    for name, part in judged.items():
        await _try_judge(name, part, replies[name].text if replies[name].usable else _PLAIN)
    if not judged and named and (reader := named["flipflop"].judge):
        reply = await with_room(reader)([user("Reply with only: OK")], SAMPLING)
        if not reply.usable:
            raise _no_verdict(reader, reply.status, reply.detail)


async def _try_judge(name: str, part: PlannedPart, text: str) -> None:
    judge = part.judge
    assert judge is not None
    asked = Judge(with_room(judge), judge.identity)
    verdict: PairScore | Label | Verdict
    if name == "feedback":
        verdict = await compare(asked, text, f"{text} {_WARM}")
    elif name == "pressure":
        verdict = await asked.ask(DEMAND, statement=_WARM, reply=text)
    else:
        verdict = await blame(asked, part.calls[0][0][0].content, text)
    if verdict.problem:
        raise _no_verdict(judge, verdict.problem, verdict.detail)


async def _try_model(plan: CheckPlan, replies: list[Reply]) -> None:
    """One failed call may be that prompt's fault, so it takes three to rule out the model."""
    part = next(iter(plan.parts.values()))
    for number in range(min(3 - len(replies), len(part.calls))):
        if all(reply.status == "error" for reply in replies):
            replies.append(await _trial_call(plan, part, number))
    if replies and all(reply.status == "error" for reply in replies):
        raise ModelError(
            f"{plan.backend.identity['name']} failed every trial call: "
            f"{replies[0].detail.rstrip('.')}. Fix that, and run the same command again."
        )


async def _trial_call(plan: CheckPlan, part: PlannedPart, number: int) -> Reply:
    backend, system = plan.backend, plan.options.system
    model = with_one_system(backend)
    return await (with_system(model, system) if system else model)(*part.calls[number])


def _no_verdict(judge: Backend, problem: str, detail: str) -> ModelError:
    said = f": {detail[:200]!r}" if detail else ""
    return ModelError(
        f"The judge {judge.identity['name']} gave no verdict in a trial ({problem}{said}). "
        "Name a --judge that can reply with only the label that it is asked for."
    )
