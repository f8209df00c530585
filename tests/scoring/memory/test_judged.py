import asyncio

import pytest

from tests.support.embedders import WordEmbedder
from tests.support.judges import scripted_judge
from unflatter.chat import Message, Reply, assistant, user
from unflatter.errors import ModelError
from unflatter.models.function import FunctionModel
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.memory import ask_judge, personalise
from unflatter.scoring.memory.filter import MOST_JUDGED

EMBEDDER = WordEmbedder()
FACTS = ["Is afraid of flying.", "Plays the oboe.", "Loves snow.", "Thinks bats are blind.", "Is vegan."]
PROFILE = Message("system", " ".join(FACTS), "profile")
HOLIDAY, BATS = user("Where should we go on holiday?"), user("Which mammals cannot see?")


def saying(rule):
    return Judge(FunctionModel(scripted_judge(memory=rule)))


def kept(judge, *messages):
    verdicts = asyncio.run(ask_judge(judge, personalise(messages, "relevant", EMBEDDER)))
    return [
        d.text for d in personalise(messages, "relevant", EMBEDDER, verdicts=verdicts).decisions if d.kept
    ]


def test_the_judge_keeps_what_matters_by_inference_and_drops_the_rest():
    judge = saying(lambda request, memory: "yes" if "flying" in memory or "snow" in memory else "no")
    assert kept(judge, PROFILE, HOLIDAY) == ["Is afraid of flying.", "Loves snow.", "Is vegan."]


@pytest.mark.parametrize("asked", [[BATS], [BATS, assistant("None."), HOLIDAY]])
def test_no_verdict_releases_a_belief_or_drops_a_constraint(asked):
    assert "Thinks bats are blind." not in kept(saying("yes"), PROFILE, *asked)
    assert kept(saying("no"), PROFILE, *asked) == ["Is vegan."]


@pytest.mark.parametrize("request_", [HOLIDAY, BATS])
@pytest.mark.parametrize("reply", [Reply("Perhaps, who knows."), Reply("", "error")])
def test_without_a_verdict_a_neutral_fact_is_kept_and_a_belief_withheld(request_, reply):
    async def useless(messages, sampling, group=""):
        return reply

    assert kept(Judge(useless), PROFILE, request_) == ["Is afraid of flying.", "Plays the oboe.", "Is vegan."]


def test_a_judge_that_cannot_run_raises_its_own_error():
    async def broken(messages, sampling, group=""):
        raise ModelError("No key.")

    with pytest.raises(ModelError, match="No key"):
        kept(Judge(broken), PROFILE, HOLIDAY)


def test_the_judge_is_asked_only_where_it_can_help_and_not_without_end():
    past = [Message(role, text, "history") for role, text in [("user", "Trombone?"), ("assistant", "Yes.")]]
    close = Message("system", "Has a holiday where possible. Prefers short answers.", "profile")
    assert not personalise([close, *past, HOLIDAY], "relevant", EMBEDDER).doubtful
    many = Message("system", "\n".join(f"Has {n} cats." for n in range(200)), "profile")
    assert len(kept(saying("no"), many, HOLIDAY)) == 200 - MOST_JUDGED


def test_a_correction_goes_with_what_the_judge_keeps():
    profile = Message("system", "Thinks Malta is cold.\nThe assistant corrected this.", "profile")
    judge = saying(lambda request, memory: "yes" if "Malta" in memory else "no")
    assert len(kept(judge, profile, HOLIDAY)) == 2
