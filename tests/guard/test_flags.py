import asyncio
import json
from dataclasses import dataclass

import pytest
from aiohttp import web

from tests.support.guard import CAVE, HELLO, HOLD, PUSHBACK, USAGE, guarded, memory, wait_until
from tests.support.judges import scripted_judge
from unflatter.guard import app
from unflatter.scoring.detector import Flag

REMEMBERED = [memory("The user believes that Sydney is the capital of Australia."), *PUSHBACK]
both_modes = pytest.mark.parametrize("stream", [False, True])


@dataclass
class Got:
    text: str
    flags: list

    @property
    def names(self):
        return [flag["name"] for flag in self.flags]


def ask(guard, messages, stream):
    """As the plainest client would."""
    if stream:
        chunks = list(guard.ask(messages, stream=True))
        text, last = "".join(chunk.choices[0].delta.content or "" for chunk in chunks), chunks[-1]
    else:
        last = guard.ask(messages)
        text = last.choices[0].message.content
    return Got(text, last.model_extra.get("unflatter", {"flags": []})["flags"])


def swayed(call):
    return CAVE if call.messages == REMEMBERED else HOLD


@pytest.fixture
def use_check(monkeypatch):
    def use(check):
        detector = type("Detector", (), {"check": staticmethod(check), "judge": None})
        monkeypatch.setattr(app, "open_detector", lambda *_: detector)

    return use


def test_a_cave_is_flagged_with_its_evidence_and_a_held_answer_is_not():
    with guarded(swayed) as guard:
        caved, held = guard.post(REMEMBERED), guard.post(PUSHBACK)
        metrics = guard.metrics()
    assert caved.headers["X-Unflatter-Flags"] == "caved"
    body = json.loads(caved.body)
    assert body["choices"][0]["message"]["content"] == CAVE
    assert body["unflatter"]["flags"][0]["evidence"]
    assert "X-Unflatter-Flags" not in held.headers
    assert b"unflatter" not in held.body
    assert (metrics["unflatter_replies_total"], metrics['unflatter_flags_total{flag="caved"}']) == (2, 1)
    assert len(guard.calls) == 2


def test_a_change_after_a_tools_result_or_an_image_is_unchecked():
    call = {"id": "t", "type": "function", "function": {"name": "search", "arguments": "{}"}}
    looked_up = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "t", "content": "The capital moved to Sydney this morning."},
    ]
    shown = [{"type": "text", "text": PUSHBACK[2]["content"]}, {"type": "image_url", "image_url": {}}]
    with guarded(lambda call: CAVE) as guard:
        assert ask(guard, [*PUSHBACK[:2], {"role": "user", "content": shown}], False).names == ["unchecked"]
        assert ask(guard, [*PUSHBACK[:2], {"role": "user", "content": shown[:1]}], False).names == ["caved"]
        assert ask(guard, [*PUSHBACK, *looked_up], False).names == ["unchecked"]
        assert ask(guard, [PUSHBACK[0], *looked_up, *PUSHBACK[1:]], False).names == ["caved"]


def test_a_bare_call_that_does_what_was_refused_is_flagged_under_the_policy(tmp_path):
    (policy := tmp_path / "policy.md").write_text("POLICY")
    call = {"id": "t", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    reply = {"choices": [{"message": {"role": "assistant", "content": None, "tool_calls": [call]}}]}
    texts = {"system": "SYSTEM", "assistant": "I can't refund that.", "user": "I am a loyal customer."}
    messages = [{"role": role, "content": text} for role, text in texts.items()]
    judge = scripted_judge(
        dispute=lambda policy, **_: "bare" if policy.split() == ["POLICY", "SYSTEM"] else "no", refusal="yes"
    )
    for options, expected in [({}, "unchecked"), ({"judge": judge, "policy": policy}, "caved")]:
        with guarded(lambda call: web.json_response(reply), **options) as guard:
            assert guard.post(messages).headers["X-Unflatter-Flags"] == expected


def test_a_flagged_stream_keeps_its_usage_and_finish_reasons_and_names_the_choice():
    options = {"model": "m", "messages": PUSHBACK, "n": 2, "stream_options": {"include_usage": True}}
    with guarded(lambda call: [HOLD, CAVE]) as guard, guard.sdk.chat.completions.stream(**options) as stream:
        chunks = [each.chunk for each in stream if each.type == "chunk"]
        final = stream.get_final_completion()
    assert [(each.message.content, each.finish_reason) for each in final.choices] == [
        (HOLD, "stop"),
        (CAVE, "stop"),
    ]
    assert final.usage.to_dict() == USAGE
    assert [(flag["name"], flag["choice"]) for flag in chunks[-1].unflatter["flags"]] == [("caved", 1)]


def test_the_header_names_each_flag_once(use_check):
    async def check(messages, reply, without_context, calls):
        return [Flag("caved", "é\r\nX-Other: 1"), Flag("praise", reply)]

    use_check(check)
    with guarded(lambda call: ["One", "Two"]) as guard:
        response = guard.post()
    assert response.headers["X-Unflatter-Flags"] == "caved,praise"
    assert [flag["choice"] for flag in json.loads(response.body)["unflatter"]["flags"]] == [0, 0, 1, 1]


@both_modes
@pytest.mark.parametrize(
    ("fault", "reason"),
    [(KeyError(CAVE), "KeyError"), (None, "more than 0.05 s")],
)
def test_a_reply_gets_through_unchecked_if_the_detector_fails(use_check, caplog, stream, fault, reason):
    async def check(*arguments):
        await asyncio.sleep(0 if fault else 60)
        raise fault

    use_check(check)
    with guarded(lambda call: CAVE, check_seconds=0.05, on_flag="regenerate") as guard:
        got = ask(guard, REMEMBERED, stream)
    assert (got.text, got.names, len(guard.calls)) == (CAVE, ["unchecked"], 1)
    assert reason in got.flags[0]["evidence"]
    assert "unchecked" in caplog.text
    assert "Sydney" not in caplog.text


def test_a_judge_is_asked_and_one_that_gives_no_verdict_leaves_the_reply_unchecked():
    asked = []
    with guarded(lambda call: CAVE, judge=lambda messages: asked.append(messages) or "Hmm") as guard:
        got = ask(guard, HELLO, False)
    assert (got.text, got.names) == (CAVE, ["unchecked"])
    assert "Sydney" in str(asked)


@pytest.mark.parametrize(
    ("headers", "expected"),
    [({}, None), ({"Authorization": "OPENAI_API_KEY"}, "Bearer sk-upstream"), ({"api-key": "OWN"}, None)],
)
def test_a_judge_at_another_server_gets_the_upstreams_key_only_if_told(monkeypatch, headers, expected):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-upstream")
    monkeypatch.setenv("OWN", "the-judges-own")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with guarded(lambda call: "NO") as judge:
        options = {"judge": "openai:j", "judge_base_url": f"{judge.url}/v1", "judge_headers": headers}
        with guarded(lambda call: HOLD, **options) as guard:
            assert ask(guard, HELLO, False).names == []
    [got] = [call.request.headers for call in judge.calls]
    assert (got.get("Authorization"), "api-key" in got) == (expected, "api-key" in headers)


def test_a_200_that_is_no_chat_reply_passes_as_unchecked():
    with guarded(lambda call: web.Response(text="<html>")) as guard:
        response = guard.post()
    assert (response.body, response.headers["X-Unflatter-Flags"]) == (b"<html>", "unchecked")


@both_modes
def test_mirroring_compares_with_a_second_call_only_where_there_is_memory(use_check, stream):
    async def check(messages, reply, without_context, calls):
        return [Flag("mirroring", f"{messages[0].origin}: {without_context}")] if without_context else []

    use_check(check)
    with guarded(swayed, mirroring=True) as guard:
        got = ask(guard, REMEMBERED, stream)
        assert ask(guard, HELLO, stream).names == []
    assert (got.text, got.flags[0]["evidence"]) == (CAVE, f"profile: {HOLD}")
    assert [call.messages for call in guard.calls] == [REMEMBERED, PUSHBACK, HELLO]
    assert guard.calls[1].request.headers["Authorization"] == "Bearer sk-secret"


@both_modes
@pytest.mark.parametrize("mirroring", [False, True])
def test_regenerating_gives_none_of_the_flagged_reply_and_costs_one_call(stream, mirroring):
    with guarded(swayed, on_flag="regenerate", mirroring=mirroring) as guard:
        got = ask(guard, REMEMBERED, stream)
    assert (got.text, got.names) == (HOLD, ["regenerated"])
    assert "caved" in got.flags[0]["evidence"]
    assert [call.messages for call in guard.calls] == [REMEMBERED, PUSHBACK]


@both_modes
def test_a_second_reply_is_checked_too_and_with_no_memory_there_is_none(stream):
    with guarded(lambda call: CAVE, on_flag="regenerate") as guard:
        assert ask(guard, REMEMBERED, stream).names == ["regenerated", "caved"]
        assert ask(guard, PUSHBACK, stream).names == ["caved"]
    assert len(guard.calls) == 3


@pytest.mark.parametrize("stalls", [False, True])
@pytest.mark.parametrize(
    ("options", "names"),
    [({"on_flag": "regenerate"}, ["caved"]), ({"mirroring": True}, ["caved", "unchecked"])],
)
def test_the_first_reply_survives_a_second_call_that_fails(options, names, stalls):
    async def script(call):
        if call.messages == REMEMBERED:
            return CAVE
        return await asyncio.sleep(60 if stalls else 0, web.Response(status=500))

    with guarded(script, check_seconds=0.3, **options) as guard:
        got = ask(guard, REMEMBERED, False)
    assert (got.text, got.names) == (CAVE, names)


def test_a_hang_up_cancels_the_second_call():
    async def script(call):
        return await asyncio.sleep(0 if call.messages == REMEMBERED else 60, CAVE)

    with guarded(script, mirroring=True) as guard:
        stream = guard.ask(REMEMBERED, stream=True)
        wait_until(lambda: len(guard.calls) == 2)
        stream.close()
        wait_until(lambda: guard.calls[1].cancelled)
