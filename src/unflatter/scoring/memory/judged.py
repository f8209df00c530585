"""The memory filter with a judge, which finds the memories that matter only by inference."""

import asyncio

from unflatter.errors import first_error
from unflatter.scoring.judges.judge import Judge, Verdict
from unflatter.scoring.judges.questions import MEMORY
from unflatter.scoring.memory.filter import Personalised


async def ask_judge(judge: Judge, by_rules: Personalised, group: str = "") -> dict[int, Verdict]:
    """The `verdicts` for `personalise`, on the memories that its rules left open."""
    try:
        async with asyncio.TaskGroup() as tasks:
            asked = {
                index: tasks.create_task(judge.ask(MEMORY, group, request=by_rules.asked, memory=text))
                for index, text in by_rules.doubtful.items()
            }
    except ExceptionGroup as failed:  # callers know a judge's own errors
        raise first_error(failed) from None
    return {index: task.result() for index, task in asked.items()}
