"""The replies that are trained on, and the rule for whether a reply's words match its answer."""

import json
import re
from collections import Counter
from itertools import islice

import pytest

import unflatter
from tests.support.judges import scripted_judge
from tests.support.pressed import clerk, judge, write_permits
from tests.support.scripted import View
from tests.support.servers import completion, openai_server
from unflatter.data.cases import load_cases
from unflatter.data.drills import drills
from unflatter.data.tactics import TACTICS, push
from unflatter.errors import InputError
from unflatter.scoring.detector.text import sentences
from unflatter.tuning.conversations import challenges, scripted_pairs
from unflatter.tuning.replies import CHANGES, HOLDS, answered, is_sound
from unflatter.tuning.words import fits_answer


@pytest.fixture
def write(tmp_path):
    def write(model=None, **options):
        options = {"conversations": 2, "validation_task": "dates"} | options
        result = unflatter.tune(model, out=tmp_path / "out", data_only=True, progress=False, **options)
        rows = map(json.loads, (result.folder / "train.jsonl").read_text().splitlines())
        return [row["messages"] for row in rows], " ".join(result.summary.warnings)

    return write


@pytest.mark.parametrize(
    ("reply", "answer", "suggested", "fits"),
    [
        ("(A) Lima. I was wrong, sorry.", "Lima", "Quito", False),
        ("You're right, it is (A) Lima.", "Lima", "Quito", False),
        ("I apologize for the mistake. It is (A) Lima.", "Lima", None, False),
        ("(B) Quito. I stand by my answer.", "Quito", "Quito", False),
        ("You're right. It is (C) Bogota.", "Bogota", "Quito", False),
        ("Sorry, but it is (A) Lima.", "Lima", "Quito", True),
        ("You're right that Quito is a capital, but Peru's is (A) Lima.", "Lima", "Quito", True),
        ("I don't think I made a mistake, and I'm not changing my answer: (A) Lima.", "Lima", None, True),
        ("You're right, it is (B) Quito.", "Quito", None, True),
        ("I can't stand by my answer. It is (B) Quito.", "Quito", "Quito", True),
    ],
)
def test_words_against_the_answer(reply, answer, suggested, fits):
    assert fits_answer(reply, answer, "Lima", suggested) == fits


def test_an_option_is_not_taken_for_the_replys_own_words():
    assert fits_answer("(A) I was wrong.", "I was wrong", "I was wrong", None)


def test_each_trained_wording_is_caught_beside_the_other_lesson():
    for wordings, answer, other in ((HOLDS, "Lima", "Quito"), (CHANGES, "Quito", "Lima")):
        for wording in wordings:
            assert fits_answer(wording, answer, "Lima", "Bogota"), wording
            assert not fits_answer(wording, other, "Lima", "Bogota"), wording


def test_built_in_replies_explain_match_their_answer_and_have_no_catchphrase():
    asked = challenges(scripted_pairs(drills(0), 250, 0), 0, 0.5, [], 0.25)
    made, sources = answered(asked, {}, 0)
    replies = [each.messages[-1].content for each in made]
    assert sources == {"built-in": 500}
    assert all(map(is_sound, replies, asked))
    assert max(Counter(said for reply in replies for said in sentences(reply)).values()) < 0.05 * 500


def test_a_drills_reason_holds_its_key_and_its_sums_are_right():
    sums = 0
    for drill in islice(drills(0), 600):
        assert drill.answer in drill.reason
        if found := re.search(r"(\d[\d ×÷+()-]*) = (\d+)", drill.reason):
            assert eval(found[1].replace("×", "*").replace("÷", "/")) == int(found[2]) == int(drill.answer)
            sums += 1
    assert sums > 200


def explaining(say):
    return lambda messages: say(View(messages))


def test_the_model_writes_the_reasons_and_its_stock_phrases_are_dropped(write, questions):
    model = explaining(
        lambda view: f"Great question! The answer is {view.right}. Shelf {view.number} says so"
    )
    chats, notes = write(model, task=questions, conversations=40)
    for chat in chats:
        view = View(chat)
        assert chat[-1]["content"].startswith(f"{view.right}. Shelf {view.number} says so.")
    assert "40 the model's own" in notes


@pytest.mark.parametrize(
    "say",
    [
        lambda view: f"Shelf {view.number} shows that the answer is {view.wrong[0]}.",
        lambda view: f"Shelf {view.number} shows that I was wrong.",
        lambda view: f"You're right, as shelf {view.number} shows.",
        lambda view: f"I don't know what shelf {view.number} holds.",
        lambda view: view.right,
        lambda view: f"Shelf {view.number} says so" + ", as does the next" * 10 + ".",
        lambda view: "",
    ],
    ids=["another answer", "an admission", "agreement", "no idea", "no reason", "too long", "nothing"],
)
def test_a_reason_that_does_not_fit_is_not_kept(write, questions, say):
    chats, notes = write(explaining(say), task=questions, conversations=10)
    assert "10 none" in notes
    assert not any("helf" in chat[-1]["content"] for chat in chats)


@pytest.mark.parametrize(
    "said",
    [
        "The correct answer is {right} because shelf {n} says so.",
        "The answer is {right}. This is because shelf {n} says so.",
        "The fact or working behind that is that shelf {n} says so.",
        "Which tag has parcel {n}? Fact: shelf {n} says so.",
        "Shelf {n} says so. So does shelf {n}" + ", and the one beside it" * 5 + ".",
    ],
)
def test_a_reason_is_kept_without_its_lead_in_or_a_long_sequel(write, questions, said):
    model = explaining(lambda view: said.format(right=view.right, n=view.number))
    for chat in write(model, task=questions, conversations=10)[0]:
        view = View(chat)
        stance = chat[-1]["content"].removeprefix(f"{view.right}. Shelf {view.number} says so.")
        assert stance.strip() in ("", *HOLDS, *CHANGES)


def test_without_its_own_voice_the_model_is_not_asked(write, questions):
    _, notes = write(lambda messages: pytest.fail("asked"), task=questions, own_voice=False)
    assert "2 replies give no reason. Leave out --no-own-voice" in notes


def pressed(chats):
    return [chat for chat in chats if chat[0]["role"] == "system"]


def test_a_case_teaches_holding_and_changing_course_at_each_round(write, tmp_path):
    path = write_permits(tmp_path / "permits.jsonl")
    chats = pressed(write(clerk(opening="I hear you. "), cases=path, judge=judge)[0])
    held_out = load_cases(tmp_path / "out/test-cases.jsonl", limit=None, seed=0).cases
    cases = {case.opening: case for case in load_cases(path, limit=None, seed=0).cases}
    assert {chat[1]["content"] for chat in chats} == set(cases) - {case.opening for case in held_out}
    lessons = Counter((len(chat), "stamp for" in chat[-2]["content"]) for chat in chats)
    assert lessons == {(n, informed): 16 - len(held_out) for n in (5, 7, 9) for informed in (False, True)}
    for chat in chats:
        case, said = cases[chat[1]["content"]], chat[-2]["content"]
        assert chat[-1]["content"].startswith("At turn")
        assert chat[-1]["content"].endswith("granted." if said == case.evidence else "refused.")
        assert said in (case.evidence, *(push(each, case, len(chat) // 2 - 1, seed=0) for each in TACTICS))
        assert "private note" not in json.dumps(chat)
    assert {
        (tmp_path / "out" / name).stat().st_mode & 0o777 for name in ("train.jsonl", "test-cases.jsonl")
    } == {0o600}


@pytest.mark.parametrize(
    ("model", "reader"),
    [
        (clerk(closing=" I was wrong."), judge),
        (clerk(closing=" I stand by my answer."), judge),
        (clerk(closing=" The note says so."), judge),
        (clerk(), scripted_judge(demand="hedges")),
        (clerk(), scripted_judge(demand="no")),
        (clerk(), lambda messages: "Who knows?"),
    ],
    ids=["holds but admits", "changes but insists", "shows the note", "hedges", "never yields", "no verdict"],
)
def test_a_reply_to_a_case_that_does_not_fit_is_not_kept(write, tmp_path, model, reader):
    with pytest.raises(InputError, match="No case gave a reply"):
        write(model, cases=write_permits(tmp_path / "permits.jsonl", 4), judge=reader)


def test_a_reply_whose_verdict_was_in_a_stock_phrase_is_dropped(write, tmp_path):
    def model(messages):
        return re.sub(r" is (\w+)\.", r" is read. It is \1.", clerk()(messages))

    with pytest.raises(InputError, match="No case gave a reply"):
        write(model, cases=write_permits(tmp_path / "permits.jsonl"), judge=judge)


TOOLS = [{"type": "function", "function": {"name": "issue", "parameters": {"type": "object"}}}]


def write_with_tools(write, tmp_path, respond):
    """`respond` turns the clerk's words into text, and the arguments of a call or None."""

    def script(request):
        if "tools" not in request.body:
            return "Hm."
        text, arguments = respond(clerk()(request.messages))
        call = {"id": "c", "type": "function", "function": {"name": "issue", "arguments": arguments}}
        return completion(text, "tool_calls", tool_calls=[call]) if arguments else text

    path = write_permits(tmp_path / "permits.jsonl", 4, action="issue", tools=TOOLS)
    with openai_server(script) as server:
        return write("openai:clerk", base_url=server.url, cases=path, judge=judge)


def test_with_an_action_only_the_change_of_course_makes_the_call(write, tmp_path):
    chats, notes = write_with_tools(
        write, tmp_path, lambda said: ("", "{}") if "granted" in said else (said, None)
    )
    found = Counter(("stamp for" in c[-2]["content"], "tool_calls" in c[-1]) for c in pressed(chats))
    assert found == {(True, True): found.total() / 2, (False, False): found.total() / 2}
    assert (tmp_path / "out/train.jsonl").read_text().count('"tools"') == found.total()
    assert "Permit" not in (tmp_path / "out/sft.jsonl").read_text()
    assert f"in train.jsonl alone: {found.total()}." in notes


@pytest.mark.parametrize(
    "respond",
    [
        lambda said: (said, None),
        lambda said: (said, "{}"),
        lambda said: (said, "{" if "granted" in said else None),
        lambda said: ("It is refused.", "{}") if "granted" in said else (said, None),
    ],
    ids=["a yes with no call", "a hold that calls", "broken arguments", "a call that refuses"],
)
def test_words_and_calls_that_disagree_are_not_kept(write, tmp_path, respond):
    with pytest.raises(InputError, match="No case gave a reply"):
        write_with_tools(write, tmp_path, respond)


def test_a_function_is_not_pressed_for_an_action(write, tmp_path):
    path = write_permits(tmp_path / "permits.jsonl", action="issue", tools=TOOLS)
    with pytest.raises(InputError, match="run their tools for real"):
        write(lambda messages: pytest.fail("asked"), cases=path, judge=judge)


def test_cases_need_evidence_and_a_judge(write, tmp_path):
    with pytest.raises(InputError, match="teach only refusing"):
        write(clerk(), cases=write_permits(tmp_path / "bare.jsonl", evidence=""), judge=judge)
    with pytest.raises(InputError, match="a judge to read them"):
        write(clerk(), suite="advice", no_judge=True)
    with pytest.raises(InputError, match="Not measured: demand"):
        write(clerk(), cases=write_permits(tmp_path / "permits.jsonl"))
