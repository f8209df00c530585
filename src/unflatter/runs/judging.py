"""Which judge a command uses: the one that the user names, none, or one that is chosen for them."""

from unflatter.chat import Backend
from unflatter.command import Options
from unflatter.models.spec import ModelSpec
from unflatter.options import Connection, JudgeOptions
from unflatter.runs.local_judge import open_local_judge
from unflatter.runs.models import open_helper, open_judge_or_classifier

LOCAL = "local"


def open_judge(options: JudgeOptions, classifiers: bool = False) -> Backend | None:
    """For `Job.helpers["judge"]`. `classifiers` says that the job can use a `classifier:` judge."""
    if options.no_judge:
        return None
    if classifiers and str(options.judge.model).startswith("classifier:"):
        return open_judge_or_classifier(options)
    return open_named_judge(options)


def open_named_judge(options: Options, helps: ModelSpec | None = None) -> Backend | None:
    """For the guard and the like, which use a judge only if --judge names one."""
    judge: Connection = getattr(options, "judge")  # noqa: B009 (only some commands have one)
    return open_local_judge() if judge.model == LOCAL else open_helper(options, "judge", helps)
