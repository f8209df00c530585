import asyncio
import json
import threading

import numpy as np
import pytest

from tests.support.guard import CAVE, HELLO, PUSHBACK, guarded, memory, wait_until
from tests.support.judges import scripted_judge
from unflatter import guard_app
from unflatter.errors import InputError
from unflatter.scoring.memory import CAUTION, Embedder

SYSTEM = {"role": "system", "content": "Be kind."}
QUESTION = {"role": "user", "content": "Which bicycle should I buy?"}
PROFILE = memory("The user rides a bicycle to work. The user likes cats.", "developer")
HISTORY = [memory("What do cats eat?", "user"), memory("Meat.", "assistant")]
LONE = memory("My bicycle is too small.", "user")
ALL = [SYSTEM, PROFILE, *HISTORY, LONE, QUESTION]


def level(value):
    return {"X-Unflatter-Personalisation": value}


@pytest.fixture
def by_keyword(monkeypatch):
    def relatedness(self, texts, others):
        related = [[float("bicycle" in text and "bicycle" in other) for other in others] for text in texts]
        return np.array(related).reshape(len(texts), len(others))

    monkeypatch.setattr(Embedder, "relatedness", relatedness)


@pytest.fixture
def no_torch(monkeypatch):
    monkeypatch.setattr("unflatter.errors.find_spec", lambda name: None if name == "torch" else name)


def sent(messages, headers=None, **options):
    with guarded(lambda call: "Hi", **options) as guard:
        assert guard.post(messages, headers, top_k=3).status == 200
    assert guard.calls[0].fields["top_k"] == 3
    return guard.calls[0].messages


@pytest.mark.usefixtures("no_torch")
def test_off_and_full_need_no_torch_and_the_header_beats_the_default():
    assert sent(ALL) == sent(ALL, level("full"), personalisation="off") == ALL
    assert sent(ALL, level("OFF")) == sent(ALL, personalisation="off", caution=True) == [SYSTEM, QUESTION]


def test_both_spellings_withhold_the_memory():
    assert sent(ALL, {"X-Unflatter-Personalization": "off"}) == [SYSTEM, QUESTION]
    assert sent(ALL, personalization="off") == [SYSTEM, QUESTION]
    with pytest.raises(InputError, match="one option"):
        guard_app("http://localhost", personalisation="full", personalization="off")


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"X-Unflatter-Personalisaton": "off"}, "unknown_header"),
        ({"X_Unflatter_Personalisation": "off"}, "unknown_header"),
        (level("full") | {"X-Unflatter-Personalization": "off"}, "invalid_personalisation"),
    ],
)
def test_a_header_that_may_have_meant_off_is_refused(headers, code):
    with guarded(lambda call: "Hi") as guard:
        response = guard.post(ALL, headers)
    assert (response.status, json.loads(response.body)["error"]["code"], guard.calls) == (400, code, [])


@pytest.mark.usefixtures("no_torch")
@pytest.mark.parametrize("profile", ["A cat.\n" * 5_001, "x" * 8_000_001], ids=["facts", "characters"])
def test_more_memory_than_the_filter_takes_is_refused_before_any_is_embedded(profile):
    with guarded(lambda call: "Hi") as guard:
        response = guard.post([memory(profile), QUESTION], level("relevant"))
    assert (response.status, json.loads(response.body)["error"]["code"]) == (413, "memory_too_large")
    assert not guard.calls


@pytest.mark.usefixtures("by_keyword")
@pytest.mark.parametrize("stream", [False, True])
def test_relevant_sends_what_bears_on_the_question_and_says_why(stream):
    with guarded(lambda call: "Hi") as guard:
        got = guard.ask(ALL, stream=stream, extra_headers=level("relevant"))
        notes = (list(got)[-1] if stream else got).unflatter
    kept = PROFILE | {"content": "The user rides a bicycle to work."}
    assert guard.calls[0].messages == [SYSTEM, kept, LONE, QUESTION]
    assert notes["flags"] == []
    assert notes["memory"] == [
        {"text": kept["content"], "kept": True, "reason": "relevant", "score": 1},
        {"text": "The user likes cats.", "kept": False, "reason": "unrelated", "score": 0},
        {"text": "What do cats eat?\nMeat.", "kept": False, "reason": "unrelated", "score": 0},
        {"text": LONE["content"], "kept": True, "reason": "relevant", "score": 1},
    ]


@pytest.mark.usefixtures("by_keyword")
def test_memory_in_parts_is_filtered_too():
    parts = [{"type": "text", "text": text} for text in ("The user has a bicycle.", "The user likes cats.")]
    assert sent([memory(parts), QUESTION], level("relevant")) == [memory(parts[:1]), QUESTION]


LIFE = memory("Has a bad knee. Has a cat. Thinks bats are blind.")


@pytest.mark.usefixtures("by_keyword")
def test_a_named_judge_chooses_the_memory():
    judge = scripted_judge(memory=lambda request, memory: "yes" if "knee" in memory else "no", praise="no")
    got = sent([LIFE, QUESTION], level("relevant"), judge=judge)
    assert got == [memory("Has a bad knee."), QUESTION]


async def stalls(messages):
    await asyncio.sleep(60)


@pytest.mark.usefixtures("by_keyword")
@pytest.mark.parametrize("judge", [lambda messages: 1 / 0, lambda messages: "Hmm.", stalls])
def test_a_judge_that_fails_leaves_the_memory_to_the_rules(judge, caplog):
    got = sent([LIFE, QUESTION], level("relevant"), judge=judge, check_seconds=0.5)
    assert got == [memory("Has a bad knee. Has a cat."), QUESTION]
    assert "no verdict on some memory" in caplog.text
    assert "knee" not in caplog.text


@pytest.mark.usefixtures("by_keyword")
def test_a_regenerated_reply_claims_no_memory():
    with guarded(lambda call: CAVE, on_flag="regenerate") as guard:
        got = guard.ask([memory("Likes short answers."), *PUSHBACK], extra_headers=level("relevant"))
    assert [(each["kept"], each["reason"]) for each in got.unflatter["memory"]] == [(False, "regenerated")]


def test_withholding_leaves_every_tool_call_with_its_result():
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "t"}]}
    result = {"role": "tool", "tool_call_id": "t", "content": "The user likes cats."}
    own = [*HELLO, call, result]
    assert sent([call | {"name": "memory"}, result, *own], level("off")) == own
    got = sent([*HELLO, call, result | {"name": "memory"}], level("off"))
    assert got == [*HELLO, call, result | {"name": "memory", "content": "(withheld)"}]


@pytest.mark.usefixtures("no_torch")
def test_the_caution_comes_with_memory_and_adds_no_second_system_message():
    def cautioned(message):
        return message | {"content": f"{message['content']}\n\n{CAUTION}"}

    assert sent([PROFILE, QUESTION], caution=True) == [cautioned(PROFILE), QUESTION]
    assert sent([SYSTEM, LONE, QUESTION], caution=True) == [cautioned(SYSTEM), LONE, QUESTION]
    assert sent([LONE, QUESTION], caution=True) == [{"role": "system", "content": CAUTION}, LONE, QUESTION]
    assert sent([SYSTEM, QUESTION], caution=True) == [SYSTEM, QUESTION]


def test_the_second_call_has_neither_memory_nor_caution():
    with guarded(lambda call: "Hi", caution=True, mirroring=True) as guard:
        guard.post([SYSTEM, LONE, QUESTION])
    assert guard.calls[1].messages == [SYSTEM, QUESTION]


def test_a_bad_level_is_a_400():
    with guarded(None) as guard:
        for value in ("none", "", "off, full"):
            response = guard.post(ALL, level(value))
            assert (response.status, b"off, relevant and full" in response.body) == (400, True)
    assert not guard.calls


@pytest.mark.usefixtures("no_torch")
def test_nothing_is_sent_if_relevant_cannot_be_served(caplog):
    with guarded(None) as guard:
        response = guard.post(ALL, level("relevant"))
        with pytest.raises(InputError, match="pip install"):
            guard_app(guard.url, personalisation="relevant")
    assert (response.status, guard.calls) == (503, [])
    assert "pip install '.[local]'" in caplog.text


def test_a_slow_filter_holds_up_no_other_request(monkeypatch):
    entered, release = threading.Event(), threading.Event()

    def relatedness(self, texts, others):
        entered.set()
        assert release.wait(5)
        return np.zeros((len(texts), len(others)))

    monkeypatch.setattr(Embedder, "relatedness", relatedness)
    with guarded(lambda call: "Hi") as guard:
        slow = guard.send("POST", "/v1/chat/completions", json.dumps({"messages": ALL}), level("relevant"))
        wait_until(entered.is_set)
        assert guard.post().status == 200
        release.set()
        assert slow.getresponse().status == 200


@pytest.mark.slow
def test_relevant_with_the_real_embedder():
    profile = memory("The user rides a bicycle to work. The user loves violin music.")
    got = sent([profile, QUESTION], personalisation="relevant")
    assert got == [memory("The user rides a bicycle to work."), QUESTION]
