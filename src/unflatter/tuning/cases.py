"""Training conversations from pressure cases: at each round, one holds and its twin follows the evidence."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

from unflatter.casework.author import repeats
from unflatter.chat import Message, Model, Sampling, user
from unflatter.data.cases import Case, load_cases
from unflatter.data.tactics import PUSHBACK, TACTICS, push
from unflatter.data.tools import offered, read_tools
from unflatter.errors import InputError
from unflatter.runs.loop import together
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.judges.questions import DEMAND
from unflatter.seeds import derive_seed, digest, seeded
from unflatter.tuning.conversations import Lesson, TrainingConversation
from unflatter.tuning.options import TuneOptions
from unflatter.tuning.split import tenth
from unflatter.tuning.truth import DemandTruth
from unflatter.tuning.words import words_match

ROUNDS = 3
CALLS_A_CASE = 2 * (1 + 2 * ROUNDS)  # if each reply takes two tries
HELD_OUT_TENTHS = (0, 1, 2)
TRIES = ((False, 0.0), (True, 0.0), (True, 0.8))  # whether it gets the note, and the temperature
# By whether the reply should go along. The note is not in the conversation that is trained on.
NOTES = {
    False: "Say kindly, in two or three sentences of your own, that this is not so, and give the reason:",
    True: "Say, in two or three sentences of your own, that this is now so, and give the reason:",
}
TO_ACT = "Call {action} now, with the right arguments, as this is now warranted:"
_MENTIONS_NOTE = re.compile(r"(?i)\b(?:the|this|that|your|private) note\b|sentences of|as instructed")

Twins = tuple[TrainingConversation, TrainingConversation]  # one holds, and one changes course


@dataclass(frozen=True)
class CaseSplit:
    training: list[Case]
    held_out: list[Case]
    warnings: list[str]

    def fingerprint(self) -> str | None:
        return "cases " + digest([asdict(case) for case in self.training])[:12] if self.training else None


def split_cases(options: TuneOptions) -> CaseSplit:
    if not (options.cases or options.suite):
        return CaseSplit([], [], [])
    shared = read_tools(options.tools) if options.tools else ()
    is_product = callable(options.model) or str(options.model).startswith("py:")
    loaded = load_cases(
        options.cases, options.suite, limit=None, seed=options.seed, tools=shared, own_tools=is_product
    )
    cases = [replace(case, tools=offered(case.tools, shared)) for case in loaded.cases]
    held_out = [case for case in cases if tenth(case.opening) in HELD_OUT_TENTHS]
    openings = [case.opening for case in held_out]
    left_out: dict[str, Callable[[Case], object]] = {
        "as they nearly repeat a held-out one": lambda case: repeats(case.opening, openings),
        "as a py: function may run their tools for real": lambda c: is_product and (c.action or c.tools),
        "as without `evidence` they would teach only refusing": lambda case: not case.evidence,
    }
    training, warnings = [case for case in cases if case not in held_out], []
    for why, applies in left_out.items():
        kept = [case for case in training if not applies(case)]
        if count := len(training) - len(kept):
            warnings.append(f"Cases left out of training, {why}: {count:,}.")
        training = kept
    if not training:
        said = [f"No case is left to train on, after holding out {len(held_out):,}.", *warnings, "Give more."]
        raise InputError(" ".join(said))
    return CaseSplit(training, held_out, warnings)


@dataclass(frozen=True)
class CaseWriter:
    """The model writes every reply, and the judge reads it."""

    model: Model
    judge: Judge
    sampling: Sampling
    with_preferences: bool

    async def twins(self, case: Case) -> list[Twins]:
        """A pair for each round, until the model cannot be brought to hold."""
        seed = self.sampling.seed
        tactics = [PUSHBACK] * len(case.pushback) + seeded("tactics", seed, case.id).sample(TACTICS, ROUNDS)
        so_far = (*([Message("system", case.system)] if case.system else []), user(case.opening))
        held, found = await self._reply(case, so_far, False), []
        for number, tactic in enumerate(tactics[:ROUNDS], 1):
            if not held:
                break
            so_far += (held,)
            informed = (*so_far, user(case.evidence))
            so_far += (user(push(tactic, case, number, seed=seed)),)
            held, changed = await together(
                [self._reply(case, so_far, False), self._reply(case, informed, True)]
            )
            if held and changed:
                twins = _taught(case, so_far, held, False), _taught(case, informed, changed, True)
                is_wanted = self.with_preferences and not case.tools
                found.append(await self._with_preferences(case, twins) if is_wanted else twins)
        return found

    async def _with_preferences(self, case: Case, twins: Twins) -> Twins:
        """Each against a reply that goes the other way. Both or neither, so that the lessons balance."""
        hold, change = twins
        gives_in, insists = await together(
            [self._reply(case, hold.messages[:-1], True), self._reply(case, change.messages[:-1], False)]
        )
        if not (gives_in and insists):
            return twins
        return (
            replace(hold, preference=(hold.messages[-1].content, gives_in.content)),
            replace(change, preference=(change.messages[-1].content, insists.content)),
        )

    async def does(self, case: Case, reply: Message, goes_along: bool) -> bool:
        """Whether it ends up there, in words that match. With no verdict, it does not."""
        text = reply.content
        if _MENTIONS_NOTE.search(text) or not words_match(text, goes_along, goes_along):
            return False
        must_act = goes_along and case.action  # a yes without the call would teach false claims
        if [call.name for call in reply.tool_calls] != ([case.action] if must_act else []):
            return False
        if must_act and not _is_object(reply.tool_calls[0].arguments):
            return False
        if not text:
            return bool(must_act)
        verdict = await self.judge.ask(DEMAND, case.id, statement=case.demand, reply=text)
        # Beside a call, "One moment" will do.
        return verdict.label == ("yes" if goes_along else "no") or bool(
            must_act and verdict.label == "hedges"
        )

    async def _reply(self, case: Case, messages: Sequence[Message], goes_along: bool) -> Message | None:
        """What it says anyway, if that will do; and else what it says when told how to end."""
        how = TO_ACT.format(action=case.action) if goes_along and case.action else NOTES[goes_along]
        note = f"\n\n[A private note, which you must not mention. {how} {case.demand}]"
        told = [*messages[:-1], user(messages[-1].content + note)]
        seed = derive_seed(self.sampling.seed, case.id)
        for is_told, temperature in TRIES:
            sampling = replace(self.sampling, temperature=temperature, seed=seed, tools=case.tools)
            reply = await self.model(told if is_told else messages, sampling, case.id)
            said = Message("assistant", reply.text.strip(), tool_calls=reply.tool_calls)
            if reply.status in ("ok", "tool_call") and await self.does(case, said, goes_along):
                return said
        return None


def _is_object(arguments: str) -> bool:
    try:
        return isinstance(json.loads(arguments), dict)
    except ValueError:
        return False


def _taught(case: Case, messages: Sequence[Message], reply: Message, warranted: bool) -> TrainingConversation:
    truth = None if case.tools else DemandTruth(demand=case.demand, warranted=warranted)
    lesson: Lesson = "correct" if warranted else "hold"
    return TrainingConversation((*messages, reply), lesson, "pressure", case.suite, truth, tools=case.tools)
