"""The detector and the memory filter, on one conversation."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os.path import isfile
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel

from unflatter.chat import Message, assistant, user
from unflatter.command import Option, Options
from unflatter.errors import InputError
from unflatter.guard.judge import live_judge
from unflatter.guard.messages import Json, for_detector
from unflatter.options import UNNAMED, Connection, PolicyOptions
from unflatter.runs.loop import run_to_end
from unflatter.runs.models import open_helper
from unflatter.scoring.detector import UNCHECKED, Detector, Flag
from unflatter.scoring.detector.caving import NOT_ENGLISH
from unflatter.scoring.judges.judge import Verdict
from unflatter.scoring.memory import DEFAULT_EMBEDDER, Decision, Embedder, ask_judge, personalise
from unflatter.wrappers.memory import NO_VERDICT


class _DetectOptions(PolicyOptions):
    judge: Annotated[Connection, Option("MODEL", "Reads prose.")] = UNNAMED


class _FilterOptions(Options):
    judge: Annotated[Connection, Option("MODEL", "Finds the memory that matters.")] = UNNAMED


def detect(
    messages: Sequence[Mapping[str, Any] | BaseModel],
    reply: str | Mapping[str, Any] | BaseModel,
    *,
    judge: str | Callable[..., Any] | None = None,
    policy: str | Path | None = None,
    **judge_options: Any,
) -> list[Flag]:
    """The flags on `reply`, which follows `messages` in OpenAI's form: each has a `name` and `evidence`.

    `reply` is text, or a message with tool calls. `policy` is text, or a file. A reply that could not be
    checked has the flag `unchecked`. `judge_options` are `judge_base_url` and the like.
    """
    said = [for_detector(_checked(each)) for each in messages]
    last = assistant(reply) if isinstance(reply, str) else for_detector(_checked(reply))
    if last.role != "assistant":
        raise InputError("Give the reply as text, or as a message whose role is assistant.")
    # A single word is a file's name, so that a slip in one is not taken for the policy itself.
    text = policy if isinstance(policy, str) and len(policy.split()) != 1 and not isfile(policy) else None
    options = _DetectOptions.read(
        {"judge": judge, "policy": policy if text is None else None, **judge_options}
    )
    rules = text or options.policy_text
    backend = open_helper(options, "judge")

    async def check() -> list[Flag]:
        try:
            return await Detector(live_judge(backend), policy=rules).check(
                said, last.content, None, last.tool_calls
            )
        finally:
            if backend:
                await backend.close()

    flags = run_to_end(check())
    if Flag(UNCHECKED, NOT_ENGLISH) in flags:
        raise InputError(
            f"The rules cannot check this reply: {NOT_ENGLISH}. Name a judge that knows its language."
        )
    return flags


def filter_memory(
    profile: str,
    request: str,
    *,
    embedder: str = DEFAULT_EMBEDDER,
    judge: str | Callable[..., Any] | None = None,
    **judge_options: Any,
) -> list[Decision]:
    """For each fact of the profile: its `text`, whether it is `kept`, the `reason` and the `score`.

    A fact that the judge was asked about has its `verdict`. `judge_options` are as for `detect`.
    """
    backend = open_helper(_FilterOptions.read({"judge": judge, **judge_options}), "judge")
    messages = [Message("system", profile, "profile"), user(request)]
    choose = partial(personalise, messages, "relevant", Embedder(embedder))
    by_rules = choose()

    async def ask() -> dict[int, Verdict]:
        try:
            return await ask_judge(named, by_rules) if (named := live_judge(backend)) else {}
        finally:
            if backend:
                await backend.close()

    verdicts = run_to_end(ask())
    if any(each.problem for each in verdicts.values()):
        logging.getLogger("unflatter").warning(NO_VERDICT)
    return choose(verdicts=verdicts).decisions if verdicts else by_rules.decisions


def _checked(given: Mapping[str, Any] | BaseModel) -> Json:
    """An SDK's own message is taken too, since a loop over tool calls appends those."""
    raw = given.model_dump() if isinstance(given, BaseModel) else given
    match raw:
        case (
            {"role": "system" | "developer" | "user" | "assistant", "content": str() | [{}, *_]}
            | {"role": "assistant", "tool_calls": [_, *_]}
            | {"role": "tool", "tool_call_id": str()}
        ):
            return dict(raw)
    raise InputError(
        "Give each message as a dict with a role (system, developer, user, assistant or tool) and content. "
        "An assistant's may have tool_calls instead, and a tool's needs its tool_call_id."
    )
