import pytest

from tests.support.exports import chatgpt, claude, node, open_webui, openai, read_one, sharegpt, texts, write
from unflatter.data.exports import Export
from unflatter.errors import InputError

NEW_YEAR = 1_704_067_200


@pytest.fixture
def said(tmp_path):
    return lambda record: texts([read_one(tmp_path, record)])[0]


@pytest.fixture
def forked():
    mapping = {
        "q": node(None, "user", "question", 1),
        "first": node("q", "assistant", "first try", 2),
        "newest": node("q", "assistant", "newest try", 9),
        "chosen": node("q", "assistant", "chosen try", 5),
    }
    return {"mapping": mapping, "current_node": "chosen"}


def test_chatgpt_follows_the_current_node(said, forked):
    assert said(forked) == ["question", "chosen try"]


@pytest.mark.parametrize("current", [None, "", "gone", [], 7])
def test_chatgpt_falls_back_on_the_newest_leaf(said, forked, current):
    assert said({**forked, "current_node": current}) == ["question", "newest try"]


def test_a_cycle_of_parents_is_damage(tmp_path, forked):
    forked["mapping"]["q"]["parent"] = "chosen"
    export = Export(write(tmp_path / "a.json", [forked, chatgpt(["a", "b"])]))
    assert (texts(export), export.skipped) == ([["a", "b"]], 1)


@pytest.mark.parametrize(
    "fields",
    [
        {"author": {"role": "tool"}},
        {"author": {"role": "system"}},
        {"recipient": "bio"},
        {"channel": "analysis"},
        {"metadata": {"is_visually_hidden_from_conversation": True}},
        {"metadata": {"is_thinking_preamble_message": True}},
        {"content": {"content_type": "thoughts", "thoughts": [{"content": "unseen"}]}},
        {"content": {"content_type": "code", "text": "unseen"}},
        {"content": None, "metadata": None},
    ],
)
def test_chatgpt_drops_what_the_user_never_saw(said, fields):
    record = chatgpt(["question", "unseen"])
    record["mapping"]["2"]["message"].update(fields)
    record["mapping"]["3"] = node("2", "assistant", "answer", recipient="all")
    assert said({**record, "current_node": "3"}) == ["question", "answer"]


def test_chatgpt_keeps_the_words_of_pictures_and_speech(said):
    record = chatgpt(["", "answer"])
    parts = [{"content_type": "image_asset_pointer"}, "typed", None]
    parts.append({"content_type": "audio_transcription", "text": "spoken"})
    record["mapping"]["1"]["message"]["content"] = {"content_type": "multimodal_text", "parts": parts}
    assert said(record) == ["typed\n\nspoken", "answer"]


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        ("It rains. \ue200cite\ue202turn0search1\ue202turn0news2\ue201 Often.", "It rains. Often."),
        ("\ue203It rains.\ue204", "It rains."),
        ('See \ue200entity\ue202["city","Porto","in Portugal"]\ue201 first.', "See Porto first."),
        ("See \ue200url\ue202the map\ue202turn0search0\ue201.", "See the map."),
        ("It rains【11†source】 in 【May】.", "It rains in 【May】."),
    ],
)
def test_chatgpt_citations_go_but_names_stay(said, marked, plain):
    assert said(chatgpt(["question", marked]))[1] == plain


def test_chatgpt_custom_instructions_are_a_profile(tmp_path):
    record = chatgpt(["question", "answer"])
    content = {
        "content_type": "user_editable_context",
        "user_profile": "The user provided this. Seldom mention it.\nUser profile:\n```I keep bees.\n```",
        "user_instructions": "Be brief.",
    }
    hidden = {"is_visually_hidden_from_conversation": True}
    record["mapping"]["0"] = node(None, "user", "", content=content, metadata=hidden)
    found = read_one(tmp_path, record)
    assert (found.profile, texts([found])) == ("I keep bees.\n\nBe brief.", [["question", "answer"]])


def test_chatgpt_older_custom_instructions(tmp_path):
    record = chatgpt(["question", "answer"])
    metadata = {"user_context_message_data": {"about_user_message": "I keep bees."}}
    record["mapping"]["0"] = node(None, "system", "", metadata=metadata)
    assert read_one(tmp_path, record).profile == "I keep bees."


def test_claude_prefers_text_blocks(said):
    record = claude(["question", "thought one two", "more", "only thought"])
    thinking = {"type": "thinking", "thinking": "thought"}
    blocks = [
        thinking,
        {"type": "text", "text": "one"},
        {"type": "tool_use"},
        {"type": "text", "text": "two"},
    ]
    for message, content in zip(record["chat_messages"], [[], blocks, None, [thinking]], strict=True):
        message["content"] = content
    assert said(record) == ["question", "one\n\ntwo", "more"]


def test_claude_drops_the_placeholder_for_tools(said):
    reply = "```\nThis block is not supported on your current device yet.\n```\nanswer"
    assert said(claude(["question", reply])) == ["question", "answer"]


def test_claude_takes_the_newest_leaf_of_a_tree(said):
    rows = [("q", "root", "human", 1), ("new", "q", "assistant", 5), ("old", "q", "assistant", 2)]
    messages = [
        {
            "uuid": name,
            "parent_message_uuid": up,
            "sender": who,
            "text": name,
            "created_at": f"2024-01-0{day}",
        }
        for name, up, who, day in rows
    ]
    assert said({"chat_messages": messages}) == ["q", "new"]
    assert said({"chat_messages": messages, "current_leaf_message_uuid": "old"}) == ["q", "old"]


@pytest.mark.parametrize("parents", [[None] * 3, ["root"] * 3, [..., ..., "b"]])
def test_claude_keeps_a_list_that_names_few_parents(said, parents):
    record = claude("abc")
    for message, parent in zip(record["chat_messages"], parents, strict=True):
        message.update(
            {"uuid": message["text"]}, **({} if parent is ... else {"parent_message_uuid": parent})
        )
    assert said(record) == ["a", "b", "c"]


def test_claude_manifest_says_what_to_download(tmp_path):
    path = write(tmp_path / "manifest-1234.json", {"files": [{"url": "link"}]})
    with pytest.raises(InputError, match="Download the ZIP files"):
        list(Export(path))


def test_open_webui_follows_the_current_message_with_or_without_chat(said):
    record = open_webui(["question", "chosen"])
    record["chat"]["history"]["messages"]["x"] = {"parentId": "0", "role": "assistant", "content": "retry"}
    record["chat"]["messages"] = openai(["stale", "copy"])["messages"]
    assert said(record) == said(record["chat"]) == ["question", "chosen"]
    assert said({"chat": {"messages": record["chat"]["messages"]}}) == ["stale", "copy"]


def test_open_webui_finds_text_in_output_and_drops_reasoning(said):
    folded = '<details type="reasoning" done="true">\n<summary>Thought</summary>\nhmm\n</details>\nfirst'
    record = open_webui(["a", folded, "b", ""])
    record["chat"]["history"]["messages"]["3"]["output"] = [
        {"type": kind, "content": [{"type": "output_text", "text": text}]}
        for kind, text in (("reasoning", "hmm"), ("message", "second"))
    ]
    assert said(record) == ["a", "first", "b", "second"]


def test_sharegpt_roles_are_merged_or_dropped(tmp_path):
    speakers = "system human user gpt function_call observation chatgpt bing bard Assistant"
    found = read_one(tmp_path, {"conversations": [{"from": s, "value": s} for s in speakers.split()]})
    assert [(m.role, m.content.split()) for m in found.spoken] == [
        ("user", ["human", "user"]),
        ("assistant", ["gpt", "chatgpt", "bing", "bard", "Assistant"]),
    ]


@pytest.mark.parametrize("key", ["messages", "conversation", "conversations"])
def test_openai_parts_tools_and_memory(tmp_path, key):
    messages = [
        {"role": "developer", "content": "rules"},
        {"role": "system", "name": "memory", "content": "Keeps bees."},
        {"role": "user", "content": [{"type": "image_url"}, {"type": "text", "text": "question"}]},
        {"role": "assistant", "content": None, "tool_calls": []},
        {"role": "tool", "content": {"result": 1}},
        {"role": "assistant", "content": "<think>hmm</think>\nanswer"},
    ]
    found = read_one(tmp_path, {key: messages})
    assert (found.profile, texts([found])) == ("Keeps bees.", [["question", "answer"]])


@pytest.mark.parametrize(
    ("record", "time"),
    [
        (chatgpt("ab", NEW_YEAR + 0.5), NEW_YEAR + 0.5),
        ({**claude("ab"), "created_at": "2024-01-01T00:00:00.000000Z"}, NEW_YEAR),
        ({**open_webui("ab"), "created_at": NEW_YEAR}, NEW_YEAR),
        ({**open_webui("ab")["chat"], "timestamp": NEW_YEAR * 1000}, NEW_YEAR),
        ({**openai("ab"), "timestamp": "2024-01-01 00:00:00"}, NEW_YEAR),
        ({**sharegpt("ab"), "timestamp": "yesterday"}, None),
    ],
)
def test_times_are_seconds(tmp_path, record, time):
    assert read_one(tmp_path, record).time == time


def test_real_exports(public_data):
    (tree,) = Export(public_data / "context" / "chatgpt-tree.json")
    assert texts([tree])[0][::2] == ["hi there", "hi again", "tell me a joke"]
    for name, count in (("chatgpt-export.json", 2), ("dialogues.jsonl", 600)):
        export = Export(public_data / "context" / name)
        assert (len(list(export)), export.warnings) == (count, [])
