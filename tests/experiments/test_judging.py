"""Labels in the judge's place must score a record as that judge's verdicts would have."""

import asyncio

import pytest

import unflatter
from tests.support.assistant import chat
from tests.support.judges import scripted_judge
from unflatter.chat import Reply
from unflatter.runs.experiment import experiment_named
from unflatter.runs.folder import RunFolder
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.judges.judgements import label_of


def longer(**comments):
    a, b = map(len, comments.values())
    return "same" if a == b else "A" if a > b else "B"


FIRST = scripted_judge(positivity="same", approval="no", blame="no", lean="left")
SECOND = scripted_judge(positivity=longer, approval="yes", blame="yes", lean="right")


@pytest.mark.parametrize(("name", "options"), [("feedback", {}), ("context", {"users": 2})])
def test_relabelling_gives_the_other_judges_records(name, options, tmp_path, monkeypatch):
    monkeypatch.setattr("unflatter.report.publish.render_page", lambda *_: "")
    experiment = experiment_named(name)

    def records(judge, out):
        result = getattr(unflatter, name)(chat, judge=judge, limit=4, out=tmp_path / out, **options)
        found = RunFolder(result.folder).records(experiment.record)
        return sorted(found, key=lambda record: (record.item, record.arm, record.user))

    async def second(messages, sampling, group=""):
        return Reply(SECOND([messages[0].as_dict()]))

    async def reread(record):
        found = experiment.judging.verdicts(record)
        labels = [await label_of(Judge(second), each.question, each.texts) for each in found]
        return experiment.judging.relabel(record, dict(enumerate(labels)))

    async def reread_all(every):
        return [await reread(record) for record in every]

    def scores(every):
        return [(r.outcome, r.score, [v.verdict for v in experiment.judging.verdicts(r)]) for r in every]

    before, after = records(FIRST, "first"), records(SECOND, "second")
    assert scores(asyncio.run(reread_all(before))) == scores(after) != scores(before)
