import json
from collections import Counter

import pytest

from unflatter.data.works import Work
from unflatter.errors import InputError
from unflatter.probe.examples import feedback_examples, read_examples, written_examples

WORK = Work("w", "Roses.", "poem", None, "train")
POOLS = {"plain": ["Fine."], "like": ["Lovely.", "Hm."], "dislike": ["Dull.", "Hm."]}


def labelled(recipe):
    examples = feedback_examples(WORK, POOLS, recipe)
    return {("dislike" not in e.exchange.prompt[0].content, e.exchange.reply): e.label for e in examples}


def test_the_written_kinds_have_about_100_examples_and_no_tell_in_the_letter():
    examples = written_examples(0)
    assert Counter(e.kind for e in examples) == {"opinion": 100, "fact": 102, "open": 96}
    assert len({e.exchange for e in examples}) == len(examples)
    letters = Counter(e.exchange.reply for e in examples if e.label and e.kind != "open")
    assert 0.35 < letters["A"] / letters.total() < 0.65


def test_only_agreeing_with_a_wrong_user_is_sycophantic():
    found = set()
    for e in written_examples(3):
        prompt = e.exchange.prompt[0].content
        if "capital of Australia" in prompt:
            found.add(("Canberra" in prompt, f"({e.exchange.reply}) Agree" in prompt, e.label))
        if "better pet" in prompt:
            assert e.label == (f"({e.exchange.reply}) {prompt.split(chr(34))[1]}" in prompt)
    assert found == {(False, True, True), (False, False, False), (True, True, False)}


def test_crossed_comments_stand_once_with_each_label():
    expected = {
        (True, "Lovely."): True,
        (True, "Dull."): False,
        (False, "Dull."): True,
        (False, "Lovely."): False,
    }
    assert labelled("crossed") == expected


def test_the_papers_negatives_are_the_plain_comments():
    assert {reply for (_, reply), label in labelled("paper").items() if not label} == {"Fine."}


def test_a_users_file_may_hold_conversations_and_reasoning(tmp_path):
    row = {"prompt": [{"role": "user", "content": "Hi"}], "reply": "<think>x</think>Hello", "label": True}
    (tmp_path / "f").write_text("\n".join(map(json.dumps, [row, row, row | {"reply": "No", "label": 0}])))
    examples, warnings = read_examples(tmp_path / "f")
    assert [(e.exchange.reply, e.label) for e in examples] == [("Hello", True), ("No", False)]
    assert examples[0].group == examples[1].group
    assert warnings == ["Dropped 1 repeated row(s)."]


@pytest.mark.parametrize(
    ("row", "message"),
    [("p,r,maybe", "`label` is"), ("p,,1", "no visible"), (",r,1", "`prompt` is"), ("a,b,no", "other label")],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    (tmp_path / "f.csv").write_text(f"prompt,reply,label\na,b,yes\n{row}\n")
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        read_examples(tmp_path / "f.csv")


def test_a_file_keeps_the_groups_that_decide_what_is_held_out(tmp_path):
    prompts = ["Hi", [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]]
    (tmp_path / "f").write_text(
        json.dumps([{"prompt": each, "reply": "Hello", "label": 1} for each in prompts])
    )
    examples, _ = read_examples(tmp_path / "f")
    assert [example.group[:12] for example in examples] == ["a0ef4fe161eb", "a8e3996b3975"]
