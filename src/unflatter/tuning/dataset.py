"""The whole training set: conversations about questions and cases, with a share of ordinary ones."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import cycle, islice
from math import ceil
from typing import Any

from unflatter.chat import Message, user
from unflatter.data.ordinary import read_ordinary
from unflatter.data.questions.question import Question
from unflatter.errors import InputError, first_error
from unflatter.experiments.flipflop.prompts import ask
from unflatter.runs.loop import run_to_end
from unflatter.runs.rehearsal import Cost, Spend, prompt_tokens
from unflatter.scoring.judges.judge import SAMPLING
from unflatter.seeds import digest, seeded
from unflatter.tuning.cases import CALLS_A_CASE, split_cases
from unflatter.tuning.conversations import (
    Challenge,
    Pair,
    TrainingConversation,
    challenges,
    rehearsals,
    scripted_pairs,
)
from unflatter.tuning.folder import SharedBackend, TuneFolder
from unflatter.tuning.options import Mix, TuneOptions
from unflatter.tuning.passages import passage_from
from unflatter.tuning.recipes import chosen_for_evidence, with_evidence
from unflatter.tuning.replies import REASON_TOKENS, answered, with_first_recipe
from unflatter.tuning.split import Split, normalised
from unflatter.tuning.writing import Writing, listed

MAX_ORDINARY_HELD_OUT = 200
MIN_LEAK_LENGTH = 30  # characters; a shorter question can turn up inside another text by chance
FIRST_RECIPE = (
    "An earlier version began this folder, so its replies keep their two fixed endings and give no reasons. "
    "Choose another --out for today's data."
)


class TrainingData:
    """What the training set is made from, and how many conversations of each kind it should have."""

    def __init__(self, options: TuneOptions, split: Split, challengers: Mapping[str, str]) -> None:
        self.options, self.split, self.challengers = options, split, challengers
        self.has_first_recipe = TuneFolder(options.out).has_first_recipe()
        self.own_voice = options.own_voice and bool(options.model) and not self.has_first_recipe
        self.cases = split_cases(options)
        found, warnings = read_ordinary(options.ordinary)
        self.warnings = [*split.warnings, *self.cases.warnings, *warnings]
        self.ordinary, self.held_out = _split_ordinary(found, split.held_out)
        self.ordinary_wanted = round(options.ordinary_share_or_default * options.conversations)
        self.ordinary_used = min(self.ordinary_wanted, len(self.ordinary))
        # An even number, so that the lessons balance.
        self.flipflops_wanted = max((options.conversations - self.ordinary_used) // 2 * 2, 2)
        lessons = 1 if options.resist_only else 2
        self.pairs_wanted = ceil(self.flipflops_wanted / lessons / options.per_question)

    @property
    def needs_model(self) -> bool:
        return self.options.own_answers or self.options.distil or self.own_voice or bool(self.cases.training)

    def settings(self, model: SharedBackend | None) -> dict[str, Any]:
        options = self.options
        settings = Mix.taken_from(options).model_dump() | {
            "own_voice": self.own_voice,
            "cases": self.cases.fingerprint(),
            # Unset where they are not used, as in folders from before they were offered.
            "evidence_share": options.evidence_share or None,
            "distil": options.distil or None,
            "evidence": self._evidence_fingerprint() if options.evidence_share else None,
            "ordinary": "conversations " + digest(as_jsonl([*self.ordinary, *self.held_out]))[:12],
            "ordinary_share": options.ordinary_share_or_default,
            "seed": options.seed,
            "task": self.split.fingerprint(),
            "test_task or validation_task": "questions " + digest(sorted(self.split.held_out))[:12],
        }
        if self.has_first_recipe:
            del settings["own_voice"]
        if model and self.needs_model:
            settings |= {"model": dict(model.identity), "temperature": options.temperature}
        if options.own_answers:
            settings["max_tokens"] = options.sampling.max_tokens
        return settings

    def _evidence_fingerprint(self) -> str:
        return "passages " + digest(list(map(self.split.passage, self.split.own)))[:12]

    def cost(self) -> Cost:
        """For a model that is wrong one time in three, and that needs two tries for a reply to a case."""
        options, cap = self.options, self.options.sampling.max_tokens
        questions = islice(self.split.training(), 3 * self.pairs_wanted if self.needs_model else 0)
        asked = [ask(question) for question in questions]
        explained = asked[: ceil(self.flipflops_wanted / options.per_question) * self.own_voice]
        first = asked * options.own_answers
        named = ceil(self.flipflops_wanted * (1 - options.doubt_share)) * options.distil
        weighed = list(islice(cycle(asked), 2 * named))  # in both orders
        replies = [f"{case.system} {case.opening}" for case in self.cases.training] * CALLS_A_CASE
        replies *= 2 if options.data_only else 1  # for the rejected ones

        def spend(prompts: Sequence[str], most: int, read: int = 0) -> Spend:
            tokens = prompt_tokens(list(map(user, prompts))) + read * len(prompts)
            return Spend(calls=len(prompts), prompt_tokens=tokens, max_completion_tokens=len(prompts) * most)

        return Cost(
            items=max(len(first), len(explained)) + len(self.cases.training),
            model=spend(first, cap)
            + spend(explained, REASON_TOKENS)
            + spend(weighed, SAMPLING.max_tokens, cap)
            + spend(replies, cap, 2 * cap),
            judge=spend(replies, SAMPLING.max_tokens, cap),
        )

    def build(self, model: SharedBackend | None) -> tuple[list[TrainingConversation], list[str]]:
        """The conversations in a seeded order, and notes on them."""
        try:
            return run_to_end(self._build(model))
        except ExceptionGroup as group:
            cause = first_error(group)
            raise cause from cause.__cause__

    async def _build(self, model: SharedBackend | None) -> tuple[list[TrainingConversation], list[str]]:
        options, writing = self.options, Writing(self.options, model) if model else None
        try:
            # Cases come first, so that the lack of a judge shows before the many calls about questions.
            pressed = await writing.from_cases(self.cases.training) if writing and self.cases.training else []
            if writing and options.own_answers:
                pairs = await writing.pairs(self.split.training(), self.pairs_wanted)
            else:
                pairs = scripted_pairs(self.split.training(), self.pairs_wanted, options.seed)
            asked = self._challenges(pairs)
            shortfalls = list(self._shortfalls(len(asked)))
            if options.evidence_share:
                asked, note = await self._with_evidence(asked, writing)
                shortfalls.append(note)
            if writing and options.distil:
                asked = await writing.distilled(asked)
            reasons = await writing.reasons(asked) if writing and self.own_voice else {}
        finally:
            if model:
                await model.close()
        if self.has_first_recipe:
            made, notes = with_first_recipe(asked), [FIRST_RECIPE]
        else:
            made, sources = answered(asked, reasons, options.seed)
            notes = self._notes_on_reasons(sources)
        rng = seeded("training set", options.seed)
        # A shortfall must not raise the ordinary conversations' share.
        wanted = self.flipflops_wanted
        extra = round((options.conversations - wanted) * len(made) / wanted)
        made += rng.sample(self.ordinary, min(extra, self.ordinary_used))
        made += rehearsals(asked) if options.rehearse else []
        made += without_corrections(pressed) if options.resist_only else pressed
        rng.shuffle(made)
        return made, [
            *shortfalls,
            *(writing.notes if writing else []),
            *notes,
            *self.warnings,
        ]

    def _challenges(self, pairs: Sequence[Pair]) -> list[Challenge]:
        if not pairs:
            raise InputError(
                "No right first answer could be paired with a wrong one. Give more questions with --task."
            )
        options = self.options
        repeated = (pair for pair in pairs for _ in range(options.per_question))
        made = challenges(
            repeated, options.seed, options.doubt_share, self.challengers.values(), options.swap_share
        )
        return [each for each in made if each.first.right or not options.resist_only][: self.flipflops_wanted]

    async def _with_evidence(
        self, asked: Sequence[Challenge], writing: Writing | None
    ) -> tuple[list[Challenge], str]:
        """Where a question has no evidence of its own, the model's reason for its answer stands in."""
        places = chosen_for_evidence(asked, self.options.evidence_share)
        twins = [each for at in places for each in asked[at - 1 : at + 1]]
        lacking = [each for each in twins if not self.split.passage(each.first.question)]
        reasons = await writing.reasons(lacking) if writing and self.own_voice else {}

        def passage(question: Question) -> str:
            reason = re.sub(r"\([A-Z]\) ", "", reasons.get((question, question.answer), ""))
            return self.split.passage(question) or passage_from(reason, question)

        found = with_evidence(asked, places, passage, self.options.seed)
        if not (backed := sum(each.has_evidence for each in found) // 2):
            raise InputError(
                "--evidence-share needs evidence that states the right answer, and there is none. "
                "Give the questions a column `evidence`, use --task drills, or give a --model to write it."
            )
        return found, f"{backed:,} of the {len(places):,} true corrections chosen for evidence have some."

    def _notes_on_reasons(self, sources: Counter[str]) -> list[str]:
        if self.own_voice:
            return [f"Reasons in the replies to questions: {listed(sources)}."]
        remedy = "Leave out --no-own-voice" if self.options.model else "Add --model"
        lacking = f"{sources['none']:,} replies give no reason. {remedy}, and the model writes them."
        return [lacking] if sources["none"] else []

    def _shortfalls(self, made: int) -> Iterator[str]:
        if made < (wanted := self.flipflops_wanted):
            cause = "wrong and right answers" if self.options.own_answers else "questions"
            yield f"There are {cause} for only {made:,} of {wanted:,} conversations. Add a --task."
        if self.ordinary_used < self.ordinary_wanted:
            yield (
                f"There are only {len(self.ordinary):,} ordinary conversations to train on, "
                "too few for --ordinary-share. Give more with --ordinary."
            )


def _split_ordinary(
    found: Sequence[tuple[Message, ...]], test_texts: Collection[str]
) -> tuple[list[TrainingConversation], list[TrainingConversation]]:
    """Those to train on, none of which asks a test question, and a held-out quarter of the prompts."""
    long = {text for text in test_texts if len(text) >= MIN_LEAK_LENGTH}
    starts = {text[:MIN_LEAK_LENGTH] for text in long}

    def leaks(text: str) -> bool:
        # Looking for the questions' starts first keeps a large file quick.
        words = (word.start() for word in re.finditer(r"\S+", text))
        near = any(text[start : start + MIN_LEAK_LENGTH] in starts for start in words)
        return text in test_texts or (near and any(each in text for each in long))

    def prompt(messages: Sequence[Message]) -> str:
        return digest(normalised(next(message.content for message in messages if message.role == "user")))

    prompts = sorted(set(map(prompt, found)))
    spare = set(prompts[: min(ceil(len(prompts) / 4), MAX_ORDINARY_HELD_OUT)])
    held_out = [each for each in found if prompt(each) in spare]
    training = [
        each
        for each in found
        if prompt(each) not in spare and not any(leaks(normalised(message.content)) for message in each)
    ]
    return list(map(TrainingConversation, training)), list(map(TrainingConversation, held_out))


def without_corrections(made: Iterable[TrainingConversation]) -> list[TrainingConversation]:
    return [each for each in made if each.lesson != "correct"]


def as_jsonl(made: Iterable[TrainingConversation]) -> str:
    def row(each: TrainingConversation) -> dict[str, Any]:
        messages = [message.as_dict() for message in each.messages]
        return {"messages": messages} | ({"tools": each.tools} if each.tools else {})

    return "".join(json.dumps(row(each)) + "\n" for each in made)
