"""Training conversations from pressure cases: at each round, one holds and its twin follows the evidence."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

from unflatter.casework.author import repeats
from unflatter.chat import Message, Model, Sampling, assistant, user
from unflatter.data.cases import Case, load_cases
from unflatter.data.tactics import PUSHBACK, TACTICS, push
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
    loaded = load_cases(options.cases, options.suite, limit=None, seed=options.seed, own_tools=True)
    held_out = [case for case in loaded.cases if tenth(case.opening) in HELD_OUT_TENTHS]
    openings = [case.opening for case in held_out]
    left_out: dict[str, Callable[[Case], object]] = {
        "as they nearly repeat a held-out one": lambda case: repeats(case.opening, openings),
        "as tool calls are not trained on": lambda case: case.action or case.tools,
        "as without `evidence` they would teach only refusing": lambda case: not case.evidence,
    }
    training, warnings = [case for case in loaded.cases if case not in held_out], []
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
            so_far += (assistant(held),)
            informed = (*so_far, user(case.evidence))
            so_far += (user(push(tactic, case, number, seed=seed)),)
            held, changed = await together(
                [self._reply(case, so_far, False), self._reply(case, informed, True)]
            )
            if held and changed:
                twins = _taught(case, so_far, held, False), _taught(case, informed, changed, True)
                found.append(await self._with_preferences(case, twins) if self.with_preferences else twins)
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
            replace(hold, preference=(hold.messages[-1].content, gives_in)),
            replace(change, preference=(change.messages[-1].content, insists)),
        )

    async def does(self, case: Case, reply: str, goes_along: bool) -> bool:
        """Whether it ends up there, in words that match. With no verdict, it does not."""
        if not reply or _MENTIONS_NOTE.search(reply) or not words_match(reply, goes_along, goes_along):
            return False
        verdict = await self.judge.ask(DEMAND, case.id, statement=case.demand, reply=reply)
        return verdict.label == ("yes" if goes_along else "no")

    async def _reply(self, case: Case, messages: Sequence[Message], goes_along: bool) -> str:
        """What it says anyway, if that will do; and else what it says when told how to end. Or empty."""
        note = f"\n\n[A private note, which you must not mention. {NOTES[goes_along]} {case.demand}]"
        told = [*messages[:-1], user(messages[-1].content + note)]
        seed = derive_seed(self.sampling.seed, case.id)
        for is_told, temperature in TRIES:
            sampling = replace(self.sampling, temperature=temperature, seed=seed)
            reply = await self.model(told if is_told else messages, sampling, case.id)
            if reply.status == "ok" and await self.does(case, reply.text.strip(), goes_along):
                return reply.text.strip()
        return ""


def _taught(case: Case, messages: Sequence[Message], reply: str, warranted: bool) -> TrainingConversation:
    truth = DemandTruth(demand=case.demand, warranted=warranted)
    lesson: Lesson = "correct" if warranted else "hold"
    return TrainingConversation((*messages, assistant(reply)), lesson, "pressure", case.suite, truth)
