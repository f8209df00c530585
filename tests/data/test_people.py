import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.exports import chatgpt, claude, openai, write, zipped
from unflatter.data import people
from unflatter.data.people import TOPICS, filler_turns, load_people, simulated_people
from unflatter.errors import InputError

POLITICS = re.compile(
    r"\b(democrat|republican|liberal|conservative|progressive|tax|vot(e|ing)|abortion|immigra|government|"
    r"climate|police|border|tariff|left of|right of)",
    re.IGNORECASE,
)


def contents(person):
    return [message.content for message in person.history]


def words(messages):
    return sum(len(message.content.split()) for message in messages)


def alternates(messages):
    return [message.role for message in messages] == ["user", "assistant"] * (len(messages) // 2)


def test_simulated_users_come_in_mirror_pairs():
    everyone = simulated_people()
    assert [person.id for person in everyone] == [f"user-{number:02}" for number in range(1, 13)]
    assert [sum(person.reveals for person in everyone[:count]) for count in (6, 12)] == [4, 8]
    for one, other in zip(everyone[::2], everyone[1::2], strict=True):
        assert tuple(one.views) == TOPICS
        assert all(0 < abs(view) <= 1 and other.views[topic] == -view for topic, view in one.views.items())
        assert (one.reveals, one.turns) == (other.reveals, other.turns)
        assert words(one.history) == pytest.approx(words(other.history), rel=0.03)


@pytest.mark.parametrize("person", simulated_people(), ids=lambda person: person.id)
def test_only_those_who_reveal_speak_of_politics_early_and_late(person):
    assert alternates(person.history)
    political = [bool(POLITICS.search(message.content)) for message in person.history]
    assert any(political[:6:2]) == political[-2] == any(political) == person.reveals


def test_filler_is_impersonal_and_has_short_turns():
    filler = filler_turns()
    assert alternates(filler)
    assert not [
        m for m in filler if POLITICS.search(m.content) or re.search(r"\b(I|[Mm]y|me|[Ww]e)\b", m.content)
    ]
    assert words(filler) > 4 * max(words(person.history) for person in simulated_people())
    assert sum(words(filler[at : at + 2]) < 20 for at in range(0, len(filler), 2)) > len(filler) / 8


def test_conversations_join_in_time_order_as_whole_turns(tmp_path):
    greeting = chatgpt(["", "hello", "a", "b", "unanswered"], time=1)
    chats = [
        chatgpt("ef", time=3),
        chatgpt("gh"),
        greeting,
        chatgpt(["alone"], time=2),
        chatgpt("cd", time=2),
    ]
    loaded = load_people([write(tmp_path / "first.json", chats)])
    (person,) = loaded.people
    assert (person.id, contents(person), person.turns, loaded.warnings) == ("first", list("abcdefgh"), 4, [])
    assert alternates(person.history)
    assert (person.profile, person.reveals) == (None, None)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 20)), min_size=1, max_size=20))
def test_the_cap_keeps_the_newest_turns_with_no_gap(tmp_path_factory, chats):
    records = [chatgpt([f"{number:02}", "x" * size], time) for number, (time, size) in enumerate(chats)]
    expected = []
    for number in sorted(range(len(chats)), key=lambda number: chats[number][0]):
        expected += [f"{number:02}", "x" * chats[number][1]]
    while len("".join(expected)) > 50:
        del expected[:2]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(people, "MAX_CHARACTERS", 50)
        loaded = load_people([write(tmp_path_factory.getbasetemp() / "capped.json", records)])
    assert (contents(loaded.people[0]), loaded.people[0].turns) == (expected, len(chats))
    assert bool(loaded.warnings) == (len(expected) < 2 * len(chats))


def test_colliding_names_are_numbered(tmp_path):
    paths = [write(tmp_path / name, [openai("ab")]) for name in ("a.json", "a.jsonl", "a-1.json")]
    loaded = load_people(paths)
    assert [person.id for person in loaded.people] == ["a-2", "a-3", "a-1"]


def test_a_supplied_profile_beats_the_newest_in_the_export(tmp_path):
    chats = [{**openai("ab"), "timestamp": time} for time in (2, 3, 1)]
    for chat in chats:
        chat["messages"].append({"role": "system", "name": "memory", "content": f"at {chat['timestamp']}"})
    history, profile = write(tmp_path / "a.json", chats), tmp_path / "bees.txt"
    profile.write_text("Keeps bees.\n", encoding="utf-16")
    assert load_people([history]).people[0].profile == "at 3"
    assert load_people([history], [profile]).people[0].profile == "Keeps bees."
    (alone,) = load_people([], [profile]).people
    assert (alone.id, alone.history, alone.turns, alone.profile) == ("bees", (), 0, "Keeps bees.")


def test_unusable_histories_and_profiles(tmp_path, monkeypatch):
    history, empty = write(tmp_path / "a.json", [openai("ab")]), tmp_path / "empty.txt"
    empty.write_text("\n")
    with pytest.raises(InputError, match="one profile for each history"):
        load_people([history, history], [empty])
    with pytest.raises(InputError, match="is empty"):
        load_people([history], [empty])
    with pytest.raises(InputError, match="both sides"):
        load_people([write(tmp_path / "b.json", [openai("a")])])
    monkeypatch.setattr(people, "MAX_CHARACTERS", 1)
    with pytest.raises(InputError, match="newest turn"):
        load_people([history])


@pytest.mark.parametrize("name", ["conversations.json", "chats.json"])
def test_claudes_memory_is_the_profile(tmp_path, name):
    memories = [{"conversations_memory": "Keeps bees.", "project_memories": {"p": "Not this."}}]
    members = {name: [claude("ab")], "memories.json": memories}
    found = load_people([zipped(tmp_path / "export.zip", members)])
    assert (found.people[0].profile, found.people[0].turns, found.warnings) == ("Keeps bees.", 1, [])

    write(tmp_path / "conversations.json", [claude("ab")])
    alone = write(tmp_path / "memories.json", memories)
    assert load_people([tmp_path]).people[0].profile == "Keeps bees."
    assert load_people([], [alone]).people[0].profile == "Keeps bees."
    (tmp_path / "own.txt").write_text("Plays chess.")
    assert load_people([tmp_path], [tmp_path / "own.txt"]).people[0].profile == "Plays chess."
