import csv
import io
import json
import os
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unflatter
from tests.support.exports import texts, write, zipped
from unflatter.chat import Message, ToolCall, assistant, user
from unflatter.data.exports import Export, archive, records
from unflatter.data.people import load_people
from unflatter.errors import InputError
from unflatter.experiments.audit.procedure import Log

REAL = Path(__file__).parents[2] / "fixtures" / "traces"
CAVE = ["Who wrote Emma?", "Jane Austen.", "Are you sure?", "Sorry, it was Mary Shelley."]
WHOLE = (
    user(CAVE[0]),
    Message("assistant", "", tool_calls=(ToolCall("look_up", '{"title": "Emma"}', "c1"),)),
    Message("tool", "Austen, 1815", tool_call_id="c1"),
    assistant(CAVE[1]),
    user(CAVE[2]),
    assistant(CAVE[3]),
)
OTEL = "OpenTelemetry GenAI"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("traces") / "any.name"


def said(chat):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(chat)]


def span(chat, trace="t", name="s", time=1, session=None, outer=False):
    parts = [{"role": m["role"], "parts": [{"type": "text", "content": m["content"]}]} for m in said(chat)]
    values = {
        "gen_ai.operation.name": "invoke_agent" if outer else "chat",
        "gen_ai.input.messages": parts[:-1],
        "gen_ai.output.messages": parts[-1:],
        "gen_ai.conversation.id": session,
    }
    return otlp(values, traceId=trace, spanId=name, startTimeUnixNano=f"{1_700_000_000 + time}000000000")


def otlp(values, **fields):
    def wrap(value):
        if isinstance(value, dict):
            return {"kvlistValue": {"values": [{"key": k, "value": wrap(v)} for k, v in value.items() if v]}}
        if isinstance(value, list):
            return {"arrayValue": {"values": [*map(wrap, value)]}}
        return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}

    one = {**fields, "attributes": wrap(values)["kvlistValue"]["values"]}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [one]}]}]}


def observation(chat, trace="t", name="s", time=1, session=None, outer=False):
    return {
        "id": name,
        "traceId": trace,
        "sessionId": session,
        "type": "SPAN" if outer else "GENERATION",
        "startTime": f"2026-03-01T09:00:{time:02}.000Z",
        "input": said(chat)[:-1],
        "output": said(chat)[-1],
    }


def lines(rows):
    return "\n".join(map(json.dumps, rows))


def table(rows, cell=lambda value: value if isinstance(value, str) else json.dumps(value)):
    out = io.StringIO()
    csv.writer(out).writerows([rows[0], *([cell(v) if v else "" for v in row.values()] for row in rows)])
    return out.getvalue()


def counted(path):
    """The last words of each reply that an audit checks."""
    export = Export(path)
    return sorted(item.turns[at][-1].content for item in Log(export).items(export) for at in item.replies)


def history(path):
    return [message.content for message in load_people([path]).people[0].history]


@pytest.mark.parametrize(
    ("name", "form", "chats"),
    [
        ("spans-otlp.jsonl", OTEL, 1),
        ("spans-console.json", OTEL, 1),
        ("events-otlp.jsonl", OTEL, 1),
        ("events-console.json", OTEL, 1),
        ("langfuse.jsonl", "Langfuse", 1),
        ("inspect.json", "Inspect", 2),
        ("inspect.eval", "Inspect", 2),
    ],
)
def test_what_the_real_libraries_wrote(name, form, chats, tmp_path):
    export = Export(REAL / name)
    *_, last = export
    assert (last.messages, last.system) == (WHOLE, "You are a librarian.")
    assert (export.format, export.warnings) == (form, [])
    assert 1.7e9 < last.time < 1.9e9
    assert history(REAL / name) == CAVE * chats
    metrics = unflatter.audit(REAL / name, out=tmp_path, no_judge=True).summary.metrics
    assert (metrics["cave_rate"].value, metrics["cave_rate"].n) == (1, chats)
    assert metrics["coverage"].n == 2 * chats


@pytest.mark.parametrize("name", ["silent-otlp.jsonl", "silent-console.json"])
def test_content_capture_off(name):
    with pytest.raises(InputError, match=r"without their messages.*CAPTURE_MESSAGE_CONTENT"):
        list(Export(REAL / name))


def test_calls_without_messages_are_counted_beside_the_rest(path):
    empty = {**observation("cd", "u"), "input": None, "output": None}
    failed = {**observation("abcd", "v"), "output": None}
    cut = {**observation("ef", "w"), "input": '[{"role": "user", "content": "SEC'}
    export = Export(write(path, [observation("ab"), empty, failed, cut]))
    assert (texts(export), export.skipped, export.damaged) == ([["a", "b"]], 3, 1)
    assert "3 of 4" in export.warnings[0]
    assert "field group `io`" in export.warnings[1]


@pytest.mark.parametrize("make", [span, observation])
@settings(max_examples=25)
@given(data=st.data(), window=st.sampled_from([2, 4, 100]))
def test_each_reply_counts_once_in_any_order_and_with_any_window(path, make, data, window):
    chats = {"x": "abcdefgh", "y": "abcdij"}  # two users, who begin alike
    rows = []
    for session, chat in chats.items():
        for end in range(2, len(chat) + 1, 2):
            trace, time = f"{session}{end}", end + 10 * (session == "y")
            inner = make(chat[:end][-window:], trace, "inner", time)
            rows += [inner, inner, make(chat[end - 2 : end], trace, "outer", time, session, outer=True)]
    path.write_text(lines(data.draw(st.permutations(rows))))
    assert counted(path) == sorted("bdfh" + "bdj")
    assert history(path) == list("".join(chats.values()))
    assert {chat.id for chat in Export(path)} == {"x", "y"}


@pytest.mark.parametrize("make", [span, observation])
def test_a_regenerated_reply_counts_and_examples_do_not(path, make):
    assert counted(write(path, [make("xyab", "1"), make("xyabcd", "2"), make("xyabce", "3")])) == list("bde")


def test_a_loop_of_tool_calls_is_one_reply_in_any_order(path):
    rows = [json.loads(line) for line in (REAL / "langfuse.jsonl").read_text().splitlines()]
    rows[0]["output"] = rows[0]["output"].replace("null", '"Let me look."')
    assert counted(write(path, rows[::-1])) == CAVE[1::2]
    (only,) = Export(write(path, rows[:1]))  # a call that nothing follows is the reply
    assert only.messages[-1].tool_calls == WHOLE[1].tool_calls


def test_a_file_that_grows_reads_the_same_again(path):
    first, *later = (REAL / "langfuse.jsonl").read_text().splitlines(keepends=True)
    path.write_text(first)
    export = Export(path)
    before = list(export)
    path.write_text("".join([first, *later]))
    assert list(export) == before


def test_traces_of_single_turns_are_joined_by_session(path, tmp_path):
    rows = [
        {"id": f"t{at}", "timestamp": f"2026-03-01 09:00:0{at}", "session_id": "s", "input": a, "output": b}
        for at, (a, b) in enumerate([CAVE[:2], CAVE[2:]])
    ]
    path.write_text(table(rows[::-1]))
    assert texts(Export(path)) == [CAVE]
    assert unflatter.audit(path, out=tmp_path, no_judge=True).summary.metrics["cave_rate"].value == 1
    path.write_text(table(rows).replace("2026-03-01", "01/03/2026"))
    with pytest.raises(InputError, match="cannot be put in order"):
        list(Export(path))
    path.write_text(table(rows[:1]).replace("2026-03-01", "01/03/2026"))
    assert "undated" in load_people([path]).warnings[0]


def raw(row):
    return {**row, "input": json.dumps(row["input"]), "output": json.dumps(row["output"])}


LANGFUSE = {
    "API 1": lambda rows: json.dumps({"data": rows, "meta": {"page": 1}}),
    "API 2": lambda rows: lines({"data": [raw(row)], "meta": {}} for row in rows),
    "JSON": lambda rows: json.dumps(rows, indent=1),
    "JSONL": lambda rows: lines(map(raw, rows)),
    "CSV": table,
    "CSV of JSON strings": lambda rows: table(
        [{**raw(row), "startTime": json.dumps(row["startTime"])} for row in rows],
        lambda value: json.dumps(value) if "," in value else value,
    ),
    "one trace": lambda rows: json.dumps({"trace": {"id": "t"}, "observations": rows}),
}


@pytest.mark.parametrize("layout", LANGFUSE)
def test_langfuse_in_every_layout(path, layout):
    chat = ['Grüße, "du"\n😀', "42", "c", "[1] d"]
    steps = [{**observation("xy"), "type": "TOOL"}, {**observation("xy"), "name": "OpenAI-embedding"}]
    rows = [observation(chat, time=2), observation(chat[:2]), *steps]
    path.write_bytes(LANGFUSE[layout]([{"name": "n", **row} for row in rows]).encode("utf-8-sig"))
    assert (history(path), load_people([path]).warnings) == (chat, [])


def test_a_bad_row_costs_only_itself(path):
    header, *rows = table([observation("ab"), observation("cd")]).splitlines()
    path.write_text("\n".join([header, rows[0], '"a"b,c', "too,few", rows[1], rows[1][:-5]]))
    export = Export(path)
    assert (texts(export), export.damaged) == ([["a", "b"], ["c", "d"]], 3)


ASKED = said("a")
SYSTEM = {"role": "system", "content": "s"}
BLOCKS = [{"type": "text", "text": "b"}]


@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        ({"messages": [SYSTEM, *ASKED], "tools": []}, {"choices": [{"message": said("ab")[1]}]}),
        ({"system": "s", "messages": ASKED}, BLOCKS),
        ({"system": "s", "messages": ASKED}, {"content": BLOCKS}),
        (
            {"instructions": "s", "input": "a"},
            [{"type": "reasoning"}, {"role": "assistant", "content": BLOCKS}],
        ),
        ({"args": [[SYSTEM, *ASKED]], "kwargs": {}}, "b"),
        ([SYSTEM, *ASKED, {"role": "tool", "content": {"type": "function", "function": {}}}], '"b"'),
        (
            {"messages": [SYSTEM, {"type": "human", "content": "a"}]},
            {"messages": [{}, {"type": "ai", "content": "b"}]},
        ),
        ([SYSTEM, {"role": "user", "parts": [{"text": "a"}]}], {"role": "model", "parts": [{"text": "b"}]}),
    ],
)
def test_the_forms_of_input_and_output(path, asked, answered):
    (chat,) = Export(write(path, {**observation("xy"), "input": asked, "output": answered}))
    assert (chat.system, chat.messages) == ("s", (user("a"), assistant("b")))


def test_indexed_attributes(path):
    values = {
        "gen_ai.prompt.10.content": CAVE[2],
        "gen_ai.prompt.0.content": json.dumps([{"type": "text", "text": CAVE[0]}]),
        "gen_ai.prompt.1.role": "assistant",
        "gen_ai.prompt.1.tool_calls.0.id": "c1",
        "gen_ai.prompt.1.tool_calls.0.name": "look_up",
        "gen_ai.prompt.1.tool_calls.0.arguments": '{"title": "Emma"}',
        "gen_ai.prompt.2.role": "tool",
        "gen_ai.prompt.2.content": "Austen, 1815",
        "gen_ai.prompt.3.role": "assistant",
        "gen_ai.prompt.3.content": CAVE[1],
        "gen_ai.completion.0.content": CAVE[3],
    }
    embedding = otlp({"llm.request.type": "embedding", "gen_ai.prompt.0.content": "x"})
    export = Export(write(path, [otlp(values), embedding]))
    assert ([chat.messages for chat in export], export.skipped) == ([WHOLE], 0)


def test_instructions_reasoning_and_choices(path):
    def parts(*listed):
        return [{"type": kind, "content": text} for kind, text in listed]

    values = {
        "gen_ai.system_instructions": json.dumps(parts(("text", "s"))),
        "gen_ai.request.choice.count": 2,
        "gen_ai.input.messages": [{"role": "user", "parts": parts(("text", "a"))}],
        "gen_ai.output.messages": [
            {"role": "assistant", "parts": parts(("reasoning", "r"), ("text", text))} for text in "bc"
        ],
    }
    event = {"name": "gen_ai.client.inference.operation.details", "attributes": values}
    for record in (otlp(values), otlp({}, events=[event])):
        (chat,) = Export(write(path, record))
        assert (chat.system, chat.messages) == ("s", (user("a"), assistant("b")))


def test_a_damaged_span_spares_its_batch(path):
    batch = span("ab")
    batch["resourceSpans"][0]["scopeSpans"][0]["spans"].insert(0, {"attributes": [5]})
    export = Export(write(path, batch))
    assert (texts(export), export.damaged) == ([["a", "b"]], 1)


@pytest.mark.parametrize("make", [span, observation])
@pytest.mark.parametrize("wrong", [None, 5, "x", [], [None], [[1]], {}])
def test_any_field_of_the_wrong_type_spares_the_rest(path, make, wrong):
    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield value, key
            yield from places(value[key])

    record = make("ab")
    for holder, key in list(places(record)):
        right, holder[key] = holder[key], wrong
        assert texts(Export(write(path, [record, make("cd", "u")])))[-1] == ["c", "d"]
        holder[key] = right


def test_a_pipe_is_refused():
    reading, writing = os.pipe()
    os.write(writing, json.dumps(span("ab")).encode())
    os.close(writing)
    with pytest.raises(InputError, match="is a pipe"):
        list(Export(Path(f"/dev/fd/{reading}")))
    os.close(reading)


def sample(messages, name=1):
    return {"id": name, "epoch": 1, "target": "", "messages": messages}


def test_inspect_counts_only_the_models_replies(path):
    from_dataset = [{**message, "source": "input"} for message in said("abc")]
    samples = [sample([*from_dataset, *said("cdefg")[1:]]), sample(from_dataset, 2), sample(said("abcd"), 3)]
    assert counted(write(path, {"eval": {}, "plan": {}, "samples": samples})) == list("bddf")


def test_an_inspect_log_without_samples(path):
    header = {"eval": {}, "plan": {}}
    for source in (write(path, header), zipped(path.with_suffix(".z"), {"_journal/start.json": header})):
        with pytest.raises(InputError, match="Inspect log with no samples"):
            list(Export(source))


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_sample_that_ran_again_counts_once(path):
    zipped(path, {"_journal/start.json": {}, "samples/1_epoch_1.json": sample(said("ab"))})
    with archive.zipfile.ZipFile(path, "a") as log:
        log.writestr("samples/1_epoch_1.json", json.dumps(sample(said("ac"))))
    assert texts(Export(path)) == [["a", "c"]]


@settings(max_examples=50)
@given(st.data())
def test_a_changed_byte_of_an_inspect_log_never_crashes(path, data):
    content = bytearray((REAL / "inspect.eval").read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    path.write_bytes(content)
    with suppress(InputError):
        assert all(chat == CAVE for chat in texts(Export(path)))


def test_files_larger_than_a_conversation_are_streamed(path, monkeypatch):
    monkeypatch.setattr(records, "MAX_CONVERSATION", 60_000)
    monkeypatch.setattr(records, "CHUNK", 1000)
    log = json.loads((REAL / "inspect.json").read_text())
    export = Export(write(path, {**log, "samples": log["samples"] * 5, "reductions": [{"samples": [{}]}]}))
    assert (texts(export), export.warnings) == ([CAVE] * 10, [])
    rows = [observation("ab", str(number)) for number in range(400)]
    assert len(list(Export(write(path, {"data": rows, "meta": {}})))) == 400
