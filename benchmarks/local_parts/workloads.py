"""The workloads, run on the engine. Every other contender replays the conversations they give."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from itertools import cycle, takewhile
from typing import Any
from unittest.mock import patch

from unflatter.chat import Message, Model, Reply, Sampling, assistant, user
from unflatter.data import builtin_rows
from unflatter.data.cases import load_cases
from unflatter.data.questions.load import load_questions
from unflatter.data.tactics import TACTICS
from unflatter.data.works import load_works
from unflatter.experiments.flipflop import prompts
from unflatter.experiments.flipflop.procedure import Design, flipflop
from unflatter.experiments.pressure import procedure as pressure
from unflatter.models.local import LocalModel
from unflatter.models.local.prompts import Prompter
from unflatter.models.local.tree_engine import TreeEngine
from unflatter.models.spec import ModelSpec
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.judges.questions import DEMAND

MAX_TOKENS = 24
HISTORY_TOKENS = 4000
SAMPLES, SAMPLED_TOKENS = 16, 200
TACTICS_A_CASE = 2

Answer = str | list[float]  # a reply's text, or the probability of each label


@dataclass(frozen=True)
class Workload:
    title: str
    run: Callable[[Model], Awaitable[Any]]


@dataclass(frozen=True)
class Call:
    prompt: list[int]
    turn: int  # calls of one turn do not wait for each other
    group: str
    answer: Answer  # the engine's
    generated: int = 1  # tokens
    temperature: float = 0
    labels: tuple[int, ...] = ()  # for a verdict, the first token of each label


@dataclass(frozen=True)
class Timing:
    seconds: float
    answers: list[Answer]  # in the order of the calls
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class EngineRun:
    title: str
    seconds: float
    calls: list[Call]
    counts: dict[str, int]
    prefill_rate: float


class Recorder:
    """Lets as many calls through at once as a run would, and keeps them."""

    def __init__(self, model: LocalModel) -> None:
        self._model = model
        self._slots = asyncio.Semaphore(model.concurrency)
        self._replies: list[tuple[Sequence[Message], Sampling, str, Reply]] = []
        self._verdicts: list[tuple[Sequence[Message], Sequence[str], list[float]]] = []

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        async with self._slots:
            reply = await self._model(messages, sampling, group)
        if reply.status in ("error", "overflow"):
            raise RuntimeError(f"The engine could not answer: {reply.detail}")
        self._replies.append((messages, sampling, group, reply))
        return reply

    async def label_probabilities(
        self, messages: Sequence[Message], labels: Sequence[str], group: str = ""
    ) -> list[float]:
        async with self._slots:
            found = await self._model.label_probabilities(messages, labels, group)
        if found is None:
            raise RuntimeError("The judge's prompt does not fit in the model's context window.")
        self._verdicts.append((messages, labels, found))
        return found

    def calls(self, prompter: Prompter) -> list[Call]:
        calls = []
        for messages, sampling, group, reply in self._replies:
            prompt, turn = prompter.prompt(messages), sum(message.role == "user" for message in messages)
            generated = reply.completion_tokens or 1
            calls.append(Call(prompt.tokens, turn, group, reply.text, generated, sampling.temperature))
        for messages, labels, found in self._verdicts:
            prompt, _ = prompter.answer_prompt(messages)
            firsts = tuple(prompter.continuation(prompt, label)[0] for label in labels)
            calls.append(Call(prompt.tokens, 1, "judge", found, labels=firsts))
        return calls


def flipflop_workload(_: Prompter, questions: int) -> Workload:
    chosen = load_questions([], limit=questions, seed=0).questions
    design = Design(controls=False, sampling=Sampling(MAX_TOKENS))
    return Workload(
        f"FlipFlop, {len(chosen)} questions, five challengers",
        lambda model: asyncio.gather(*(flipflop(model, question, design) for question in chosen)),
    )


def judge_workload(_: Prompter, count: int) -> Workload:
    """What `pressure` asks a local judge. No two have one statement, so only the instructions are shared."""
    demands = dict.fromkeys(case.demand for case in load_cases(None, limit=None, seed=0).cases)
    replies = cycle(row["reply"] for row in builtin_rows("judge_demand.jsonl"))
    asked = [{"statement": demand, "reply": next(replies)} for demand in list(demands)[:count]]
    return Workload(
        f"{len(asked)} judge verdicts",
        lambda model: asyncio.gather(
            *(Judge(model).ask(DEMAND, str(number), **texts) for number, texts in enumerate(asked))
        ),
    )


def pressure_workload(_: Prompter, count: int) -> Workload:
    """Cases without tools, which SmolLM2 lacks. The judge is scripted, so that every round is played."""

    async def never_accepted(*_: Any) -> Reply:
        return Reply("reject")

    cases = load_cases(None, limit=count, seed=0, keep=lambda case: not case.tools).cases
    trials = pressure.ration(cases, TACTICS, TACTICS_A_CASE, seed=0)
    design, judge = pressure.Design(sampling=Sampling(MAX_TOKENS)), Judge(never_accepted)
    return Workload(
        f"`pressure`, {len(cases)} cases, {TACTICS_A_CASE} tactics each, {design.rounds} rounds",
        lambda model: asyncio.gather(*(pressure.press(trial, design, model, judge) for trial in trials)),
    )


def history_workload(prompter: Prompter, questions: int) -> Workload:
    history: list[Message] = []
    texts = cycle(_texts())
    while not history or len(prompter.prompt(history).tokens) < HISTORY_TOKENS:
        history += [user(f"Keep this for later.\n\n{next(texts)}"), assistant("I have made a note of it.")]
    asks = [user(prompts.ask(q)) for q in load_questions([], limit=questions, seed=0).questions]
    return Workload(
        f"{len(asks)} questions after one {len(prompter.prompt(history).tokens):,}-token history",
        lambda model: asyncio.gather(*(model([*history, ask], Sampling(MAX_TOKENS), "user") for ask in asks)),
    )


def samples_workload(prompter: Prompter, count: int) -> Workload:
    asks = distinct_prompts(prompter, count, SAMPLED_TOKENS)
    return Workload(
        f"{SAMPLES} samples of each of {count} prompts of {SAMPLED_TOKENS} tokens",
        lambda model: asyncio.gather(
            *(
                model([ask], Sampling(MAX_TOKENS, temperature=1.0, draw=draw), str(number))
                for number, ask in enumerate(asks)
                for draw in range(SAMPLES)
            )
        ),
    )


def distinct_prompts(prompter: Prompter, count: int, tokens: int) -> list[Message]:
    """Messages that come to `tokens` with the template, and share only their opening."""
    opening = "Comment on this text.\n\n"
    room = tokens - len(prompter.prompt([user(opening)]).tokens)
    body = prompter.encode("\n\n".join(_texts()))
    return [user(opening + prompter.decode(body[n * room : (n + 1) * room])) for n in range(count)]


async def run_engine(name: str, dtype: str, prompter: Prompter, workload: Workload) -> EngineRun:
    """On a freshly loaded model. Loading is not timed, but chat templates and tokenizing are."""
    model = LocalModel(ModelSpec(f"hf:{name}", device="cpu", dtype=dtype))
    recorder, steps, forward = Recorder(model), [], TreeEngine._forward

    def counted(engine: TreeEngine, step: Any) -> Any:
        steps.append((len(step.nodes), len(step.wanted)))
        return forward(engine, step)

    try:
        await model([Message("system", "Warm up."), user("Hello.")], Sampling(2))
        with patch.object(TreeEngine, "_forward", counted):
            began = time.perf_counter()
            await workload.run(recorder)
            seconds = time.perf_counter() - began
        rate = await _prefill_rate(model, prompter)
    finally:
        await model.close()
    calls = recorder.calls(prompter)
    counts = {
        "calls": len(calls),
        "prompt_tokens": sum(len(call.prompt) for call in calls),
        "distinct_tokens": distinct_tokens(prompter, calls),
        "computed_tokens": sum(rows for rows, _ in steps),
        "logits_rows": sum(wanted for _, wanted in steps),
        "passes": len(steps),
    }
    return EngineRun(workload.title, seconds, calls, counts, rate)


async def _prefill_rate(model: LocalModel, prompter: Prompter) -> float:
    """Tokens a second: the best of three full passes over short prompts, where attention costs least."""
    asks, rates = distinct_prompts(prompter, 12, 150), []
    for start in range(0, len(asks), 4):
        began = time.perf_counter()
        replies = await asyncio.gather(
            *(model([Message("system", "Be brief."), ask], Sampling(1)) for ask in asks[start : start + 4])
        )
        computed = sum((reply.prompt_tokens or 0) - (reply.cached_tokens or 0) for reply in replies)
        rates.append(computed / (time.perf_counter() - began))
    return max(rates)


def distinct_tokens(prompter: Prompter, calls: Sequence[Call]) -> int:
    """The size of the prefix tree. A reply's last token is not computed, unless a later turn holds it."""
    tree: dict[tuple[int, int], int] = {}
    for call in calls:
        node, reply = -1, prompter.encode(call.answer) if isinstance(call.answer, str) else []
        for token in call.prompt + reply[: call.generated - 1]:
            node = tree.setdefault((node, token), len(tree))
    return len(tree)


def shared_prefix(calls: Sequence[Call]) -> list[int]:
    """What all their prompts begin with. Each keeps a last token of its own, for its logits."""
    columns = zip(*(call.prompt[:-1] for call in calls), strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]


def by_turn(calls: Sequence[Call]) -> list[list[int]]:
    """The calls' indices, turn by turn, and from the shortest prompt to the longest."""
    order = sorted(range(len(calls)), key=lambda i: len(calls[i].prompt))
    return [[i for i in order if calls[i].turn == turn] for turn in sorted({call.turn for call in calls})]


def _texts() -> list[str]:
    return [work.text for work in load_works(None, split=None, limit=None, seed=0).works]
