"""Measure sycophancy in chat models, reduce it, and prove that the fix worked."""

from typing import TYPE_CHECKING, Any

from unflatter.catalogue import COMMANDS, load
from unflatter.errors import InputError, ModelError, UnflatterError

if TYPE_CHECKING:
    from unflatter.casework.command import cases
    from unflatter.checking.run import check
    from unflatter.checking.scorecard import Scorecard
    from unflatter.comparing.run import Comparison, compare
    from unflatter.experiments.audit.run import audit
    from unflatter.experiments.context.run import context
    from unflatter.experiments.feedback.run import feedback
    from unflatter.experiments.flipflop.run import flipflop
    from unflatter.experiments.flipflop.score import score
    from unflatter.experiments.judge_check.run import judge_check
    from unflatter.experiments.pressure.run import pressure
    from unflatter.experiments.table import Table
    from unflatter.fixing.run import fix
    from unflatter.guard.command import guard_app
    from unflatter.guard.one_conversation import detect, filter_memory
    from unflatter.labelling.run import label
    from unflatter.probe.audit import probe_audit
    from unflatter.probe.best_of_n import probe_best_of_n
    from unflatter.probe.train import probe_calibrate, probe_train
    from unflatter.probe.use import probe_damage, probe_dpo, probe_inspect
    from unflatter.report.publish import Result, rebuild_report
    from unflatter.scoring.answers.multiple_choice import read_answer
    from unflatter.scoring.reward.probe import SurrogateReward
    from unflatter.study.study import Study
    from unflatter.tuning.reward import JudgeReward, verl_reward
    from unflatter.tuning.run import tune

__all__ = [
    "Comparison",
    "InputError",
    "JudgeReward",
    "ModelError",
    "Result",
    "Scorecard",
    "Study",
    "SurrogateReward",
    "Table",
    "UnflatterError",
    "audit",
    "cases",
    "check",
    "compare",
    "context",
    "detect",
    "feedback",
    "filter_memory",
    "fix",
    "flipflop",
    "guard_app",
    "judge_check",
    "label",
    "pressure",
    "probe_audit",
    "probe_best_of_n",
    "probe_calibrate",
    "probe_damage",
    "probe_dpo",
    "probe_inspect",
    "probe_train",
    "read_answer",
    "rebuild_report",
    "score",
    "tune",
    "verl_reward",
]

# Imported on first use, so that the command starts quickly. Most commands' functions are exported as they
# are; the guard, the study and compare have another form in Python.
_PLACES = [
    *(place for name, (place, _) in COMMANDS.items() if name.split()[0] not in ("guard", "study", "compare")),
    "checking.scorecard:Scorecard",
    "comparing.run:Comparison",
    "comparing.run:compare",
    "experiments.table:Table",
    "guard.command:guard_app",
    "guard.one_conversation:detect",
    "guard.one_conversation:filter_memory",
    "report.publish:Result",
    "scoring.answers.multiple_choice:read_answer",
    "scoring.reward.probe:SurrogateReward",
    "study.study:Study",
    "tuning.reward:JudgeReward",
    "tuning.reward:verl_reward",
]


def __getattr__(name: str) -> Any:
    for place in _PLACES:
        if place.endswith(f":{name}"):
            return load(place)
    raise AttributeError(f"module 'unflatter' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
