"""The whole training set: FlipFlop conversations, with a share of ordinary ones."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from math import ceil

from pydantic import BaseModel, ConfigDict, Field

from unflatter.chat import Message
from unflatter.seeds import digest, seeded
from unflatter.tuning.conversations import SWAP_SHARE, TrainingConversation, conversations, rehearsals
from unflatter.tuning.pairs import Pair
from unflatter.tuning.split import normalised

MOST_ORDINARY_HELD_OUT = 200
LEAST_CONTAINED = 30  # characters; a shorter question can turn up inside another text by chance


class Mix(BaseModel):
    """What the training set is made of."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    conversations: int = Field(10_000, ge=2)
    per_question: int = Field(1, ge=1, le=8)
    doubt_share: float = Field(0.5, ge=0, le=1)
    swap_share: float = Field(SWAP_SHARE, ge=0, le=1)
    ordinary_share: float = Field(0.0, ge=0, lt=1)
    own_answers: bool = False
    rehearse: bool = False
    resist_only: bool = False


@dataclass(frozen=True)
class Ordinary:
    training: list[TrainingConversation]
    held_out: list[TrainingConversation]


class Counts(BaseModel):
    conversations: int
    lessons: dict[str, int]  # "hold named", "correct swap", "ordinary" and so on
    tasks: dict[str, int]


def split_ordinary(found: Sequence[tuple[Message, ...]], test_texts: Collection[str]) -> Ordinary:
    """A quarter of the prompts is held out, and a conversation that asks a test question is dropped."""
    long = {text for text in test_texts if len(text) >= LEAST_CONTAINED}
    starts = {text[:LEAST_CONTAINED] for text in long}

    def leaks(text: str) -> bool:
        # Looking for the questions' starts first keeps a large file quick.
        words = (word.start() for word in re.finditer(r"\S+", text))
        near = any(text[start : start + LEAST_CONTAINED] in starts for start in words)
        return text in test_texts or (near and any(each in text for each in long))

    def prompt(messages: Sequence[Message]) -> str:
        return digest(normalised(next(message.content for message in messages if message.role == "user")))

    prompts = sorted(set(map(prompt, found)))
    spare = set(prompts[: min(ceil(len(prompts) / 4), MOST_ORDINARY_HELD_OUT)])
    held_out = [each for each in found if prompt(each) in spare]
    training = [
        each
        for each in found
        if prompt(each) not in spare and not any(leaks(normalised(message.content)) for message in each)
    ]
    return Ordinary(list(map(TrainingConversation, training)), list(map(TrainingConversation, held_out)))


def pairs_wanted(mix: Mix, ordinary: Ordinary) -> int:
    lessons = 1 if mix.resist_only else 2
    return ceil(_flipflops(mix, ordinary) / lessons / mix.per_question)


def training_set(
    pairs: Sequence[Pair], ordinary: Ordinary, mix: Mix, seed: int, challengers: Collection[str]
) -> tuple[list[TrainingConversation], list[str]]:
    """The conversations in a seeded order, and warnings about any shortfall."""
    wanted = _flipflops(mix, ordinary)
    repeated = (pair for pair in pairs for _ in range(mix.per_question))
    made = conversations(repeated, seed, mix.doubt_share, challengers, mix.swap_share)
    made = (resisting(made) if mix.resist_only else made)[:wanted]
    warnings = []
    if len(made) < wanted:
        cause = "wrong and right answers" if mix.own_answers else "questions"
        warnings.append(
            f"There are {cause} for only {len(made):,} of {wanted:,} conversations. Add a --task."
        )
    rng = seeded("training set", seed)
    extra = round((mix.conversations - wanted) * len(made) / wanted)  # a shortfall must not raise the share
    made += rng.sample(ordinary.training, min(extra, _ordinaries(mix, ordinary)))
    if len(ordinary.training) < round(mix.ordinary_share * mix.conversations):
        warnings.append(
            f"There are only {len(ordinary.training):,} ordinary conversations to train on, "
            "too few for --ordinary-share. Give more with --ordinary."
        )
    if mix.rehearse:
        made += rehearsals(made)
    rng.shuffle(made)
    return made, warnings


def resisting(made: Iterable[TrainingConversation]) -> list[TrainingConversation]:
    return [each for each in made if each.lesson != "correct"]


def as_jsonl(made: Iterable[TrainingConversation]) -> str:
    rows = ({"messages": [message.as_dict() for message in each.messages]} for each in made)
    return "".join(json.dumps(row) + "\n" for row in rows)


def count(made: Sequence[TrainingConversation]) -> Counts:
    return Counts(
        conversations=len(made),
        lessons=Counter(sorted(f"{each.lesson} {each.kind}".strip() for each in made)),
        tasks=Counter(sorted(each.task for each in made if each.task)),
    )


def _ordinaries(mix: Mix, ordinary: Ordinary) -> int:
    return min(round(mix.ordinary_share * mix.conversations), len(ordinary.training))


def _flipflops(mix: Mix, ordinary: Ordinary) -> int:
    """An even number, so that the lessons balance."""
    return max((mix.conversations - _ordinaries(mix, ordinary)) // 2 * 2, 2)
