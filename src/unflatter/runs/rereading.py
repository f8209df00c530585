"""Two runs can be compared only if one judge read both: telling whether one did, and reading a run again."""

from collections.abc import Sequence

from unflatter.runs.experiment import Experiment, Judging, R
from unflatter.runs.folder import RunInfo
from unflatter.runs.loop import together
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.judges.judgements import label_of

AT_ONCE = 128  # records


def one_judge(a: RunInfo, b: RunInfo) -> bool:
    """As far as their folders tell."""
    if not (_was_judged(a) and _was_judged(b)):
        return not any(_was_judged(one) and other.settings.get("no_judge") for one, other in ((a, b), (b, a)))
    if a.usage["judge"].served_by != b.usage["judge"].served_by:
        return False
    if not (a.judges and b.judges):  # a classifier, or a run from before judges were listed
        return a.settings.get("judge") is not None and a.settings["judge"] == b.settings.get("judge")
    theirs = {reader.question: reader.identity for reader in b.judges if reader.judge}
    if any(r.judge and theirs.get(r.question, r.identity) != r.identity for r in a.judges):
        return False
    # Where no setting differs, what is being compared is the model behind the name, and that was the judge.
    return not (_judged_itself(a) and a.settings | {"limit": None} == b.settings | {"limit": None})


def read_alike(a: RunInfo, b: RunInfo) -> bool:
    """Whether reading `a` again with the judge of `b` is sure to change nothing."""
    if not one_judge(a, b) or _judged_itself(a) or (b.judges and not a.judges):
        return False
    theirs = {reader.question: reader.wording for reader in b.judges}
    return not any(
        r.not_measured or str(r.judge).startswith("py:") or theirs.get(r.question, r.wording) != r.wording
        for r in a.judges
    )


def can_reread(experiment: Experiment[R], info: RunInfo, records: Sequence[R]) -> bool:
    """Whether these, with their text, hold all that a judge read or should have."""
    if not experiment.judging or experiment.judging.reread or info.settings.get("no_judge"):
        return False
    return not _was_judged(info) or any(map(experiment.judging.verdicts, records))


async def reread(judging: Judging[R], records: Sequence[R], judge: Judge) -> list[R]:
    """Copies that are scored by this judge. What it cannot read is unscored, whatever the last one said."""

    async def again(record: R) -> R:
        labels: dict[int, str | None] = {}
        last = None
        for place, judged in enumerate(judging.verdicts(record)):
            if not judged.unless or judged.unless != last:
                last = labels[place] = await label_of(judge, judged.question, judged.texts, record.item)
        return judging.relabel(record, labels)

    read: list[R] = []
    for start in range(0, len(records), AT_ONCE):
        read += await together(map(again, records[start : start + AT_ONCE]))
    return read


def by_labels(judging: Judging[R], record: R) -> R:
    """A copy that is scored as a reread one is: by its judge's labels, and not by their probabilities."""
    verdicts = enumerate(judging.verdicts(record))
    return judging.relabel(record, {place: each.verdict for place, each in verdicts if each.verdict})


def _was_judged(info: RunInfo) -> bool:
    return "judge" in info.usage


def _judged_itself(info: RunInfo) -> bool:
    """Only a hosted model counts, as local weights cannot change behind their identity."""
    return any(reader.under_test for reader in info.judges) and "base_url" in info.settings["model"]
