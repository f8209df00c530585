"""Calls and tokens in words."""

from collections.abc import Iterator, Mapping

from unflatter.runs.journal import Usage
from unflatter.runs.rehearsal import Cost
from unflatter.wrappers.room import TO_ANSWER, TO_REASON


def describe_usage(usage: Mapping[str, Usage]) -> Iterator[str]:
    for role, used in usage.items():
        line = f"{role.capitalize()}: {used.calls:,} calls"
        if others := [f"{count:,} {status}" for status, count in used.statuses.items() if status != "ok"]:
            line += f" ({', '.join(others)})"
        if used.prompt_tokens is not None:
            line += f", {used.prompt_tokens:,} tokens in"
        if used.cached_tokens is not None:
            line += f" ({used.cached_tokens:,} cached)"
        if used.completion_tokens is not None:
            line += f", {used.completion_tokens:,} out"
        yield line + "."


def describe_cost(cost: Cost) -> Iterator[str]:
    yield f"A dry run of {cost.items:,} items: nothing was sent or written."
    for role, spend in (("Model", cost.model), ("Judge", cost.judge), ("The judge's exam", cost.exam)):
        if spend.calls:
            yield (
                f"{role}: about {spend.calls:,} calls, about {spend.prompt_tokens:,} tokens in, "
                f"and up to {spend.max_completion_tokens:,} out."
            )
    yield "Long replies lengthen later prompts, and unclear ones add calls."
    yield (
        f"Without --max-tokens, a reply gets up to {TO_ANSWER:,} tokens if it needs them, or "
        f"{TO_REASON[-1]:,} with reasoning. The first calls find that out, and --budget-tokens bounds it."
    )
