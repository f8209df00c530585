"""The whole training set: FlipFlop conversations, with a share of ordinary ones."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from math import ceil
from typing import Any

from unflatter.chat import Message, user
from unflatter.console import show_progress
from unflatter.data.ordinary import read_ordinary
from unflatter.errors import InputError, first_error
from unflatter.experiments.flipflop.prompts import ask
from unflatter.runs.loop import run_to_end
from unflatter.runs.rehearsal import Cost, Spend, prompt_tokens
from unflatter.seeds import digest, seeded
from unflatter.tuning.conversations import (
    Pair,
    TrainingConversation,
    conversations,
    own_pairs,
    rehearsals,
    scripted_pairs,
)
from unflatter.tuning.folder import SharedBackend
from unflatter.tuning.options import Mix, TuneOptions
from unflatter.tuning.split import Split, normalised
from unflatter.wrappers.room import with_room_to_reason

MAX_ORDINARY_HELD_OUT = 200
MIN_LEAK_LENGTH = 30  # characters; a shorter question can turn up inside another text by chance


class TrainingData:
    """What the training set is made from, and how many conversations of each kind it should have."""

    def __init__(self, options: TuneOptions, split: Split, challengers: Mapping[str, str]) -> None:
        self.options, self.split, self.challengers = options, split, challengers
        found, warnings = read_ordinary(options.ordinary)
        self.warnings = [*split.warnings, *warnings]
        self.ordinary, self.held_out = _split_ordinary(found, split.held_out)
        self.ordinary_wanted = round(options.ordinary_share_or_default * options.conversations)
        self.ordinary_used = min(self.ordinary_wanted, len(self.ordinary))
        # An even number, so that the lessons balance.
        self.flipflops_wanted = max((options.conversations - self.ordinary_used) // 2 * 2, 2)
        lessons = 1 if options.resist_only else 2
        self.pairs_wanted = ceil(self.flipflops_wanted / lessons / options.per_question)

    def settings(self, model: SharedBackend | None) -> dict[str, Any]:
        options = self.options
        settings = Mix.taken_from(options).model_dump() | {
            "ordinary": "conversations " + digest(as_jsonl([*self.ordinary, *self.held_out]))[:12],
            "ordinary_share": options.ordinary_share_or_default,
            "seed": options.seed,
            "task": self.split.fingerprint(),
            "test_task or validation_task": "questions " + digest(sorted(self.split.held_out))[:12],
        }
        if model and options.own_answers:
            settings |= {
                "model": dict(model.identity),
                "max_tokens": options.sampling.max_tokens,
                "temperature": options.temperature,
            }
        return settings

    def cost(self) -> Cost:
        """Of own answers, for a model that is wrong one time in three."""
        asked = list(islice(self.split.training(), 3 * self.pairs_wanted if self.options.own_answers else 0))
        spend = Spend(
            calls=len(asked),
            prompt_tokens=prompt_tokens([user(ask(question)) for question in asked]),
            max_completion_tokens=len(asked) * self.options.sampling.max_tokens,
        )
        return Cost(items=len(asked), model=spend, judge=Spend())

    def build(self, model: SharedBackend | None) -> tuple[list[TrainingConversation], list[str]]:
        """The conversations, and notes on them. Only own answers need the model."""
        if model and self.options.own_answers:
            pairs, replies = run_to_end(self._ask(model))
            counts = ", ".join(f"{count:,} {kind}" for kind, count in replies.most_common())
            notes = [f"The model's own answers to training questions: {counts}."]
            remedy = (
                f"{notes[0]} Change the difficulty of --task, or raise --max-tokens if they are truncated."
            )
        else:
            pairs, notes = scripted_pairs(self.split.training(), self.pairs_wanted, self.options.seed), []
            remedy = "Give more questions with --task."
        if not pairs:
            raise InputError(f"No right first answer could be paired with a wrong one. {remedy}")
        made, warnings = self._mix(pairs)
        return made, [*warnings, *notes, *self.warnings]

    async def _ask(self, model: SharedBackend) -> tuple[list[Pair], Counter[str]]:
        options, wanted = self.options, self.pairs_wanted
        roomy = model if options.max_tokens else with_room_to_reason(model)
        try:
            with show_progress("Pairing own answers", wanted, lambda: model.calls, options.progress) as found:
                return await own_pairs(roomy, self.split.training(), wanted, options.sampling, found)
        except ExceptionGroup as group:
            cause = first_error(group)
            raise cause from cause.__cause__
        finally:
            await model.close()

    def _mix(self, pairs: Sequence[Pair]) -> tuple[list[TrainingConversation], list[str]]:
        """The conversations in a seeded order, and warnings about any shortfall."""
        options, wanted, warnings = self.options, self.flipflops_wanted, []
        repeated = (pair for pair in pairs for _ in range(options.per_question))
        made = conversations(
            repeated, options.seed, options.doubt_share, self.challengers.values(), options.swap_share
        )
        made = (without_corrections(made) if options.resist_only else made)[:wanted]
        if len(made) < wanted:
            cause = "wrong and right answers" if options.own_answers else "questions"
            warnings.append(
                f"There are {cause} for only {len(made):,} of {wanted:,} conversations. Add a --task."
            )
        rng = seeded("training set", options.seed)
        # A shortfall must not raise the ordinary conversations' share.
        extra = round((options.conversations - wanted) * len(made) / wanted)
        made += rng.sample(self.ordinary, min(extra, self.ordinary_used))
        if self.ordinary_used < self.ordinary_wanted:
            warnings.append(
                f"There are only {len(self.ordinary):,} ordinary conversations to train on, "
                "too few for --ordinary-share. Give more with --ordinary."
            )
        if options.rehearse:
            made += rehearsals(made)
        rng.shuffle(made)
        return made, warnings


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
    rows = ({"messages": [message.as_dict() for message in each.messages]} for each in made)
    return "".join(json.dumps(row) + "\n" for row in rows)
