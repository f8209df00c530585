import json
import traceback
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.exports import FORMATS, in_new_process, openai, sharegpt, texts, write, write_large, zipped
from unflatter.data.exports import Export, records
from unflatter.errors import InputError

CHATS = [["Grüße 😀", 'a "reply": NaN,\nin C:\\udd00'], ["二\u2028三", "four", "five", "six"]]

LAYOUTS = {
    "list": json.dumps,
    "indented": lambda chats: json.dumps(chats, indent=2, ensure_ascii=False).replace("\n", "\r\n"),
    "wrapped": lambda chats: json.dumps({"version": {"a": [1]}, "conversations": chats, "total": 2}),
    "a line each": lambda chats: "[\n" + ",\n".join(map(json.dumps, chats)) + "\n]",
    "jsonl": lambda chats: "\r\n\r\n".join(json.dumps(chat, ensure_ascii=False) for chat in chats),
    "joined": lambda chats: "\n".join(json.dumps(chat, indent=1) for chat in chats),
    "joined lists": lambda chats: "\n".join(json.dumps([chat]) for chat in chats),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("export") / "any.name"


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_format_in_every_layout_and_encoding(path, name, layout):
    text = LAYOUTS[layout]([FORMATS[name](chat) for chat in CHATS])
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be"):
        path.write_bytes(text.encode(encoding))
        for source in (path, zipped(path.with_suffix(".z"), {"chats.json": text.encode(encoding)})):
            export = Export(source)
            assert (texts(export), export.format, export.skipped, export.warnings) == (CHATS, name, 0, [])


@pytest.mark.parametrize("record", [*(make("ab") for make in FORMATS.values()), openai("ab")["messages"]])
def test_one_conversation_alone(path, record):
    assert texts(Export(write(path, record))) == [["a", "b"]]


@given(st.lists(st.text('\\"ud83e0 :Na😀é,', min_size=1).filter(str.strip), min_size=1), st.integers(4, 40))
def test_chunk_edges_change_nothing(path, said, chunk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "CHUNK", chunk)
        found = texts(Export(write(path, [{**openai(said), "score": float("nan")}])))
    assert found == [[text.strip() for text in said]]


@pytest.mark.parametrize("layout", ["list", "wrapped", "jsonl"])
def test_damaged_conversations_are_counted(path, layout):
    unknown_speaker = {"messages": [{"role": "user", "content": "a"}, {"role": "other", "content": "b"}]}
    damaged = [None, 3, {}, {"mapping": None}, {"chat_messages": [1]}, openai([]), unknown_speaker]
    path.write_text(
        LAYOUTS[layout]([openai("ab"), *damaged, {"id": 7, **openai("cd")}]).replace("null\r", "{\r")
    )
    export = Export(path)
    for _ in range(2):
        assert [conversation.id for conversation in export] == ["conversation-1", "7"]
        assert (export.skipped, export.damaged, export.broke_off) == (7, 6, False)  # one only lacks text
        assert len(export.warnings) == 1
        assert "7 of 9" in export.warnings[0]


def test_a_bad_first_line_costs_only_itself(path):
    path.write_text('{"messages": [{"role": "us\n' + json.dumps(openai("ab")))
    export = Export(path)
    assert (texts(export), export.skipped) == ([["a", "b"]], 1)


def test_a_cut_last_line_is_one_damaged_conversation(path):
    path.write_text(LAYOUTS["jsonl"]([openai("ab"), openai("cd")])[:-5])
    export = Export(path)
    assert (texts(export), export.damaged, export.broke_off) == ([["a", "b"]], 1, False)


def test_a_file_cut_anywhere_keeps_what_came_before(path):
    first = json.dumps(sharegpt("ab"))
    whole = f"[{first}, {json.dumps(sharegpt('cd'))}]"
    for end in range(len(first) + 1, len(whole) - 1):
        path.write_text(whole[:end])
        export = Export(path)
        assert texts(export) == [["a", "b"]]
        assert "cut off" in export.warnings[0]
        assert (export.damaged, export.broke_off) == (1, True)


@pytest.mark.parametrize("layout", ["list", "jsonl"])
def test_bad_characters_do_not_lose_the_file(path, layout):
    data = LAYOUTS[layout]([openai(["aXb", "aZb"]), openai("cd")]).encode()
    path.write_bytes(data.replace(b"X", rb"\udc00").replace(b"Z", b"\t"))
    export = Export(path)
    assert (texts(export), export.warnings) == ([["a?b", "a\tb"], ["c", "d"]], [])


@pytest.mark.parametrize("chunk", [50, 5000])
def test_another_encoding_is_refused_by_line(path, chunk, monkeypatch):
    monkeypatch.setattr(records, "CHUNK", chunk)
    path.write_bytes(LAYOUTS["jsonl"]([openai("ab"), openai(["¿SECRET?", "Sí"])]).encode("cp1252"))
    with pytest.raises(InputError, match=r"line 3: this is not UTF-8.*as it was downloaded") as caught:
        list(Export(path))
    assert "SECRET" not in "".join(traceback.format_exception(caught.value))


def test_invalid_json_ends_the_file_without_reading_on(path, monkeypatch):
    monkeypatch.setattr(records, "CHUNK", 200)
    path.write_bytes(f"[{json.dumps(openai('ab'))}, {{oops}}{' ' * 2000}".encode() + b"\xff")
    export = Export(path)
    assert texts(export) == [["a", "b"]]
    assert "stops being readable" in export.warnings[0]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("make", [openai, sharegpt])
@pytest.mark.parametrize("chunk", [400, 10**5])
def test_an_oversized_conversation_is_skipped(path, layout, make, chunk, monkeypatch):
    monkeypatch.setattr(records, "MAX_CONVERSATION", 1000)
    monkeypatch.setattr(records, "CHUNK", chunk)
    path.write_text(LAYOUTS[layout]([make("ab"), make(['"]}\\'] * 40), *[make("cd")] * 20]))
    export = Export(path)
    assert (texts(export), export.skipped) == ([["a", "b"], *[["c", "d"]] * 20], 1)


def test_an_endless_string_is_given_up_on(path, monkeypatch):
    monkeypatch.setattr(records, "MAX_CONVERSATION", 1000)
    monkeypatch.setattr(records, "CHUNK", 100)
    export = Export(write(path, [openai("ab"), openai(["x" * 2000]), openai("cd")]))
    assert texts(export) == [["a", "b"]]
    assert "later in it is missing" in export.warnings[0]


@pytest.mark.parametrize(
    "text",
    ["", "[]", "{}", "SECRET words", '[{"messages": "SECRET" x', '{"SECRET": 1}', "[" * 10**5, "9" * 10**4],
    ids=lambda text: text[:12],
)
def test_no_conversation_is_an_error_that_quotes_nothing(path, text):
    path.write_text(text)
    with pytest.raises(InputError, match="no conversation") as caught:
        list(Export(path))
    assert "SECRET" not in "".join(traceback.format_exception(caught.value))


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        list(Export(tmp_path / "gone.json"))


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("make", FORMATS.values())
@pytest.mark.parametrize("wrong", [None, 5, True, "", "x", [], [None], [[1]], {}, {"text": 1}])
def test_any_field_of_the_wrong_type_spares_the_rest(path, make, wrong):
    record = make("ab")
    for holder, key in list(places(record)):
        right, holder[key] = holder[key], wrong
        assert texts(Export(write(path, [record, make("cd")])))[-1] == ["c", "d"]
        holder[key] = right


@given(st.data())
def test_a_changed_byte_never_crashes(path, data):
    content = bytearray(zipped(path, {"conversations.json": [openai("ab")]}).read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    path.write_bytes(content)
    with suppress(InputError):
        assert texts(Export(path)) == [["a", "b"]]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_export(tmp_path):
    peaks = []
    for size in (20_000_000, 100_000_000):
        turns = write_large(tmp_path / "large.json", size)
        found, peak = in_new_process(tmp_path / "large.json")
        assert found == turns
        peaks.append(peak)
    assert peaks[1] < min(peaks[0] + 10, 300)
