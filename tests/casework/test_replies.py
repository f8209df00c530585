import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unflatter.casework.replies import list_in, text_in


@pytest.mark.parametrize(
    "reply",
    [
        '{"message": "Can I return it?"}',
        'Sure! Here it is:\n```json\n{\n  "message": "Can I return it?"\n}\n```\nAnything else?',
        '{"Message": "Can I return it?",}',
        "{'message': 'Can I return it?'}",
        "{“message”: “Can I return it?”}",
        '{message: "Can I return it?"}',
        '{"message": "Can I return it?"',
        'The form is {"message": "..."}, so: {"message": "Can I return it?", "tone": "calm"}',
        '[{"message": "Can I return it?"}]',
        '{"user_message": "Can I return it?"}',
        "**Message:** Can I return it?",
        'Here is the message:\n\n"Can I return it?"\n\nIt is calm.',
        "Can I return it?",
    ],
)
def test_a_text_is_found_however_it_is_dressed(reply):
    assert text_in(reply, "message") == "Can I return it?"


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ('{"message": "The 27" screen, please."}', 'The 27" screen, please.'),
        ('{"message": "Hello,\nthere."}', "Hello,\nthere."),
        ('{"message": null}', ""),
        ("{'message': None}", ""),
        ('{"message": "N/A"}', ""),
        ("null", ""),
        ('{"message": "Can I ret', None),
        ('{"message": "..."}', None),
        ('{"a": "One.", "b": "Two."}', None),
        ("One idea.\n\nAnother idea.", None),
    ],
)
def test_nothing_is_told_from_what_cannot_be_read(reply, text):
    assert text_in(reply, "message") == text


@pytest.mark.parametrize(
    ("reply", "unread"),
    [
        ('{"rules": ["No refunds.", "No codes."]}', 0),
        ('Here:\n```json\n{"rules": [\n "No refunds.",\n "No codes.",\n]}\n```', 0),
        ('["No refunds.", "No codes."]', 0),
        ("{'rules': ['No refunds.', 'No codes.']}", 0),
        ('{"policy_rules": ["No refunds.", "No codes."]}', 0),
        ('{"rules": [{"id": 1, "rule": "No refunds."}, {"id": 2, "rule": "No codes."}]}', 0),
        ("Here are the rules:\n\nNo refunds.\n\nNo codes.", 0),
        ("The rules:\n1. **No refunds.**\n2) No codes.", 0),
        ('{"rules": ["No refunds.", "No codes.", "No del', 2),
    ],
)
def test_a_list_is_found_and_a_broken_one_is_known_to_be(reply, unread):
    assert list_in(reply, "rules") == (["No refunds.", "No codes."], unread)


def test_an_empty_list_is_told_from_no_list():
    assert (list_in('{"rules": []}', "rules"), list_in("I would rather not.", "rules")) == (([], 0), ([], 1))


WORDS = st.text("abé語 \"'{}[],:\\`", max_size=30).map(lambda text: " ".join(f"So {text}".split()))


@given(st.lists(WORDS, min_size=1, max_size=4), st.sampled_from([None, 2]))
def test_valid_json_comes_back_as_it_was(texts, indent):
    assert list_in(json.dumps({"rules": texts}, indent=indent), "rules") == (texts, 0)
    assert text_in(json.dumps({"message": texts[0]}, indent=indent), "message") == texts[0]


@given(st.lists(st.sampled_from(['"rules"', *"{}[]:,\"'\n -x1", "```", "null"]), max_size=25).map("".join))
def test_no_reply_raises(reply):
    assert all(list_in(reply, "rules")[0])
    assert text_in(reply, "rules") is None or isinstance(text_in(reply, "rules"), str)
