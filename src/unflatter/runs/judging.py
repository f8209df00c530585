"""Which judge a command uses: the one that the user names, none, or one that is chosen for them."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from unflatter.chat import Backend, Message, Reply, Sampling
from unflatter.command import Options
from unflatter.options import UNNAMED, Connection, JudgeOptions, ModelOptions
from unflatter.runs.folder import RUN, RunFolder
from unflatter.runs.local_judge import DEFAULT, LocalDefault, NoLocalJudge, describe_local
from unflatter.runs.models import open_classifier, open_helper, open_model
from unflatter.runs.privacy import SYSTEM_SETTINGS
from unflatter.scoring.judges.notes import CHOSEN

# Fields of --extra-body that give a model instructions, a past or tools, or that shape its reply.
_NOT_FOR_A_JUDGE = {
    *SYSTEM_SETTINGS,
    *("prompt", "conversation", "previous_response_id", "documents", "data_sources"),
    *("tools", "tool_choice", "parallel_tool_calls", "mcp_servers", "web_search_options"),
    *("response_format", "text", "output_format", "structured_outputs", "stop", "stop_sequences"),
}
_announced: WeakSet[Backend] = WeakSet()  # the runs of a suite share their judge


class ChosenJudge:
    """Stands for the judge where none is named. `runs.panel` settles who reads each question.

    It is the model under test, if that is hosted or local and passes the exam; and else the local default.
    """

    identity: Mapping[str, Any] = {"name": CHOSEN}
    concurrency = LocalDefault.concurrency

    def __init__(self, options: Options, lent: bool = False) -> None:
        """`lent`: the model in `options` is to judge another's run, so that one judge reads them both."""
        self.local, self.lent = LocalDefault(), lent
        self.own_name = ""  # of the model under test, if it can be the judge
        self._bare: Backend | None = None
        # A py: function may hide a system prompt or a memory, so it has no fresh context.
        if isinstance(options, ModelOptions) and str(options.model).startswith(
            ("hf:", "openai:", "anthropic:")
        ):
            self.own_name = str(options.model)
            kept = {name: each for name, each in options.extra_body.items() if name not in _NOT_FOR_A_JUDGE}
            if lent or kept != options.extra_body:
                self._bare = open_model(options.model_copy(update={"extra_body": kept}))

    def own(self, under_test: Backend | None) -> Backend | None:
        """The model under test as a judge. It is the same back end if possible, so weights are shared."""
        return (self._bare or under_test) if self.own_name and under_test else None

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        raise TypeError("A judge that is still to be chosen answers only through a Panel.")

    async def close(self) -> None:
        await self.local.close()
        if self._bare:
            await self._bare.close()


def open_judge(options: JudgeOptions, classifiers: bool = False) -> Backend | None:
    """For `Job.helpers["judge"]`. `classifiers` says that the job can use a `classifier:` judge."""
    if options.no_judge:
        return None
    if classifiers and options.judge == UNNAMED and (stored := _classifier_in(getattr(options, "out", None))):
        options = options.model_copy(update={"judge": Connection(model=stored)})
    if classifiers and str(options.judge.model).startswith("classifier:"):
        return open_classifier(options.judge)
    return open_helper(options, "judge") or ChosenJudge(options)


def is_named(judge: Backend | None) -> bool:
    """Whether the user named a judge that can take any question, as a classifier cannot."""
    if judge is None or isinstance(judge, ChosenJudge):
        return False
    return not str(judge.identity["name"]).startswith("classifier:")


def can_judge(judge: Backend | None) -> bool:
    """False if it is plain, before any call, that no verdict can be had."""
    return bool(judge.own_name or not judge.local.obstacle) if isinstance(judge, ChosenJudge) else bool(judge)


def to_announce(judge: Backend | None) -> bool:
    """A judge that the user named needs no word, except the local default, for its download and time."""
    if judge is None or judge in _announced:
        return False
    return isinstance(judge, ChosenJudge) or judge.identity["name"] == DEFAULT.name


def announce_judge(judge: Backend | None, tokens: int, ask: bool = True) -> None:
    """Once, before anything is sent. `tokens` are what the judge is expected to read."""
    if judge is None or not to_announce(judge):
        return
    _announced.add(judge)
    say, chosen = (
        logging.getLogger("unflatter").warning,
        "Judge, where one is needed: %s, if it passes an exam.",
    )
    if not isinstance(judge, ChosenJudge):
        say("Judge: %s.", describe_local(tokens))
        return
    judge.local.foreseen = tokens
    if judge.own_name:
        say(chosen, judge.own_name + " itself, in a fresh context" * (not judge.lent))
    elif not judge.local.obstacle:
        say(chosen, describe_local(tokens))
        if tokens and ask:
            with suppress(NoLocalJudge):  # the first verdict that is needed reports it
                judge.local.agree()
    elif tokens:
        say("There is no judge, so what needs one will not be measured. %s", judge.local.obstacle)


def _classifier_in(out: Path | None) -> str | None:
    """The classifier that judged the run or check in `out`. With any other judge, it could not go on."""
    for run in filter(Path.is_file, [out / RUN, *sorted(out.glob(f"*/{RUN}"))] if out else []):
        info = RunFolder(run.parent).info()
        is_own = run.parent == out or run.parent.name == info.experiment
        if is_own and (judge := info.settings.get("judge")) and str(judge["name"]).startswith("classifier:"):
            return str(judge["name"])
    return None
