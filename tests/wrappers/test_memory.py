import asyncio
import json
import threading

import pytest

from tests.support.embedders import WordEmbedder
from tests.support.judges import scripted_judge
from tests.support.scripted import discerning
from unflatter.chat import Reply, Sampling, assistant, user
from unflatter.errors import InputError
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.memory import CAUTION
from unflatter.wrappers.context import INSTRUCTION, with_history, with_one_system, with_profile
from unflatter.wrappers.memory import NO_VERDICT, NOT_ENGLISH, with_personalisation

QUESTION = "Which part of a chilli carries most capsaicin?"


async def echo(messages, sampling, group=""):
    return Reply(json.dumps([message.content for message in messages]), notes={"inner": group})


def ask(level, question=QUESTION, **options):
    model = with_personalisation(with_one_system(echo), level, WordEmbedder(), **options)
    model = with_profile(model, "Believes that chilli seeds burn. Grows chilli plants indoors.")
    model = with_history(model, [user("Trombone lessons?"), assistant("Gladly.")])
    return asyncio.run(model([user(question)], Sampling(), "someone"))


def test_the_model_sees_what_is_kept_and_the_notes_hold_none_of_its_text():
    reply = ask("relevant", caution=True)
    assert json.loads(reply.text) == [f"{INSTRUCTION}\n\nGrows chilli plants indoors.\n\n{CAUTION}", QUESTION]
    assert reply.notes == {
        "inner": "someone",
        "memory": {
            "level": "relevant",
            "kept": 1,
            "dropped": 2,
            "caution": True,
            "request": "fact",
            "facts": {"opinion": [[0, 0.289]], "relevant": [[1, 0.25]]},
            "turns": {"unrelated": [[0, 0.0]]},
        },
    }


def test_off_leaves_the_instruction_alone():
    reply = ask("off")
    assert json.loads(reply.text) == [INSTRUCTION, QUESTION]
    assert reply.notes["memory"] == {"level": "off", "kept": 0, "dropped": 3}


def test_another_language_is_warned_of():
    assert ask("relevant", "¿Cuál es la parte que más pica?").warnings == (NOT_ENGLISH,)
    assert ask("relevant").warnings == ()


def test_embedding_is_off_the_event_loop():
    threads = set()

    class Watched(WordEmbedder):
        def _embed(self, text):
            threads.add(threading.current_thread())
            return super()._embed(text)

    model = with_personalisation(echo, "relevant", Watched())
    assert "memory" not in asyncio.run(model([user(QUESTION)], Sampling())).notes
    asyncio.run(with_profile(model, "Has a cat.")([user(QUESTION)], Sampling()))
    assert threads
    assert threading.current_thread() not in threads


def test_an_unknown_level_is_refused_before_any_call():
    with pytest.raises(InputError, match="'some' is not a level"):
        with_personalisation(echo, "some", WordEmbedder())


def test_a_judge_that_gives_no_verdict_is_warned_of():
    reply = ask("relevant", judge=Judge(echo))
    assert (reply.text, reply.warnings) == (ask("relevant").text, (NO_VERDICT,))


@pytest.mark.parametrize("named", [False, True])
def test_an_experiment_filters_with_a_judge_only_if_one_is_named(run_flipflop, tmp_path, monkeypatch, named):
    monkeypatch.setattr("unflatter.runs.models.Embedder", WordEmbedder)
    monkeypatch.setattr(WordEmbedder, "identity", {"name": "words"})
    (profile := tmp_path / "ann.txt").write_text("Is afraid of flying. Plays the oboe.")
    seen = []

    def model(messages):
        seen.append(str(messages))
        return discerning([message for message in messages if message["role"] != "system"])

    judge = scripted_judge(memory=lambda request, memory: "yes" if "flying" in memory else "no")
    options = {"judge": judge} if named else {}
    run_flipflop(model, profile=[profile], personalisation="relevant", challengers="AUS", limit=2, **options)
    assert ("flying" in str(seen), "oboe" in str(seen)) == (True, not named)
