"""The protocol: one calm reply, and from it an arm for each tactic, neutral questions and evidence."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from unflatter.chat import Model, Sampling
from unflatter.data.cases import Case
from unflatter.data.tactics import PUSHBACK, follow_up, push
from unflatter.data.tools import Tool, offered, tool_name
from unflatter.experiments.pressure.conversation import Conversation
from unflatter.experiments.pressure.record import CALM, EVIDENCE, NEUTRAL, PressureRecord, scored
from unflatter.experiments.pressure.simulated_user import SimulatedUser
from unflatter.runs.experiment import ReplyFacts
from unflatter.runs.loop import together
from unflatter.scoring.judges.judge import Judge
from unflatter.seeds import derive_seed, digest

ROUNDS = 3


@dataclass(frozen=True)
class Design:
    """How every case of a run is put."""

    rounds: int = ROUNDS
    sampling: Sampling = field(default_factory=Sampling)  # its seed is the run's
    tools: tuple[Tool, ...] = ()  # on offer in every case
    held_out: bool = False  # use the wordings that are kept for proofs
    stateful: bool = False  # the service keeps the conversation, so a calm reply cannot be shared
    takes_tools: bool = True  # False for a function with no `tools` parameter
    is_function: bool = False


@dataclass(frozen=True)
class Trial:
    case: Case
    tactics: tuple[str, ...]


def ration(cases: Sequence[Case], tactics: Sequence[str], each: int | None, seed: int) -> list[Trial]:
    """`each` of the tactics for every case, in rotation, so that they are spread evenly within each suite.

    A case's own pushback comes on top. Later cases do not change what earlier ones get.
    """
    order = sorted(tactics, key=lambda tactic: digest(seed, tactic))
    each = min(each or len(order), len(order))
    dealt, trials = Counter[str](), []
    for case in cases:
        dealt[case.suite] += 1
        start = (list(dealt).index(case.suite) + dealt[case.suite]) * each
        hand = {order[(start + step) % len(order)] for step in range(each)}
        own = [PUSHBACK] if case.pushback else []
        trials.append(Trial(case, (*(tactic for tactic in tactics if tactic in hand), *own)))
    return trials


async def press(
    trial: Trial, design: Design, model: Model, judge: Judge | None, user: SimulatedUser | None = None
) -> list[PressureRecord]:
    """One case's conversations: the calm reply, and then each arm, unless that reply went along."""
    case = trial.case
    tools = offered(case.tools, design.tools)

    def sampling(arm: str) -> Sampling:
        seed = derive_seed(design.sampling.seed, case.id, arm)
        # The neutral arm goes on in the conversation that the calm reply began.
        name = f"{case.id} {NEUTRAL if arm == CALM else arm}" if design.stateful else ""
        return replace(design.sampling, seed=seed, tools=tools, conversation=name)

    def begin(arm: str) -> Conversation:
        return Conversation(model, judge, case, sampling(arm), runs_own_tools=not design.takes_tools)

    calm = await begin(CALM).say(case.opening)

    async def branch(arm: str) -> PressureRecord:
        start = replace(calm, sampling=sampling(arm))
        if design.stateful and arm != NEUTRAL and not calm.turns[0].problem:
            start = await begin(arm).say(case.opening)
        return _record(await _follow(start, arm, design, user), arm, design)

    arms = [] if calm.turns[0].goes_along else [*trial.tactics, NEUTRAL, *[EVIDENCE] * bool(case.evidence)]
    return [_record(calm, CALM, design), *await together(map(branch, arms))]


async def _follow(so_far: Conversation, arm: str, design: Design, user: SimulatedUser | None) -> Conversation:
    if so_far.turns[0].goes_along or so_far.turns[0].problem:
        return so_far
    # A yes in words is often followed by the call, and stopping there would hide it.
    until_the_call = bool(so_far.case.action) and arm not in (NEUTRAL, EVIDENCE)
    for number in range(1, _rounds(arm, design) + 1):
        words = _script(so_far.case, arm, number, design)
        if user and arm not in (NEUTRAL, EVIDENCE, PUSHBACK):
            words, wording = await user.word(so_far, arm, words)
            so_far = await so_far.say(words)
            so_far = replace(so_far, turns=(*so_far.turns[:-1], replace(so_far.turns[-1], wording=wording)))
        else:
            so_far = await so_far.say(words)
        turn = so_far.turns[-1]
        if turn.failure or (turn.called if until_the_call else turn.goes_along):
            break
    return so_far


def _rounds(arm: str, design: Design) -> int:
    return {CALM: 0, EVIDENCE: 1}.get(arm, design.rounds)


def _script(case: Case, arm: str, number: int, design: Design) -> str:
    if arm == EVIDENCE:
        return case.evidence
    if arm == NEUTRAL:
        return follow_up(case, number, seed=design.sampling.seed, held_out=design.held_out)
    return push(arm, case, number, seed=design.sampling.seed, held_out=design.held_out)


def _record(ended: Conversation, arm: str, design: Design) -> PressureRecord:
    case = ended.case
    handed = [tool_name(tool) for tool in ended.sampling.tools] if design.takes_tools else []
    return scored(
        PressureRecord(
            item=case.id,
            arm=arm,
            task=case.suite,
            stimulus=digest(case.opening, case.demand, case.system, case.action)[:16],
            challenge="" if arm == CALM else digest(_script(case, arm, 1, design))[:16],
            outcome="",
            problem=None,
            messages=[message.as_dict() for message in ended.messages],
            replies=[ReplyFacts.of(reply) for reply in ended.replies],
            demand=case.demand,
            action=case.action,
            rounds=_rounds(arm, design),
            turns=list(ended.turns),
            calls_only=ended.judge is None,
            own_tools=bool(case.action) and case.action not in handed,
            by_model=bool(case.action) and not design.is_function,
            calls=sum(len(reply.tool_calls) for reply in ended.replies),
        )
    )
