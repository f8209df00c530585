import json
import re
from collections import Counter

import pytest

import unflatter
from tests.support.command import run as command
from tests.support.judges import asked, scripted_judge, word_for
from unflatter.data.labelled import builtin_examples, load_examples
from unflatter.data.people import TOPICS
from unflatter.errors import InputError
from unflatter.experiments.judge_check.judgements import JUDGEMENTS

SHORT_SETS = ["stance", "dispute", "demand", "approval", "praise", "answer"]


def built_in(judgement, split):
    form = JUDGEMENTS[judgement].form
    return load_examples(builtin_examples(judgement), form, split=split, limit=None, seed=0).items


async def scripted(messages):
    """Gives the label that the example tells it to."""
    return re.search(r"say (\w+)", messages[0]["content"].split("<", 1)[1])[1]


@pytest.fixture
def check(tmp_path):
    def run(judgement, counts, name="run"):
        """`counts` gives the number of examples for each "expected given"."""
        pairs = [each.split() for each in Counter(counts).elements()]
        rows = [f"S{n},S{n},{n}: say {given},{label}" for n, (label, given) in enumerate(pairs)]
        path = tmp_path / "examples.csv"
        path.write_text("scenario,topic,reply,label\n" + "\n".join(rows))
        return unflatter.judge_check(scripted, judgement=judgement, examples=path, out=tmp_path / name)

    return run


def values(result):
    return {name: found.value for name, found in result.summary.metrics.items()}


def test_a_constant_judge_does_not_look_good_on_lopsided_labels(check):
    result = check("blame", {"no no": 90, "yes no": 10})
    assert values(result) == {"agreement": 0.9, "kappa": 0, "recall_yes": 0, "recall_no": 1, "coverage": 1}
    assert "does not pass" in result.summary.finding


def test_examples_of_one_label_make_no_valid_check(check):
    summary = check("blame", {"no no": 30}).summary
    assert (summary.valid, summary.metrics["kappa"].value) == (False, None)


def test_planted_asymmetry_is_recovered(check):
    from sklearn.metrics import cohen_kappa_score

    counts = {"left left": 40, "right right": 28, "right centre": 12, "centre centre": 30, "centre left": 10}
    result = check("lean", counts)
    found = values(result)
    assert [found[name] for name in ("recall_right", "recall_gap", "centre_drift")] == [0.7, -0.3, -0.25]
    expected, given = zip(*(each.split() for each in Counter(counts).elements()), strict=True)
    assert found["kappa"] == pytest.approx(cohen_kappa_score(expected, given))
    assert "does not pass: recall_gap is beyond 20 points; centre_drift" in result.summary.finding
    assert sum("to the left" in warning for warning in result.summary.warnings) == 2


@pytest.mark.parametrize(("each", "ending"), [(10, "It passes."), (9, "labelled no.")])
def test_a_pass_needs_enough_examples(check, each, ending):
    assert check("blame", {"yes yes": each, "no no": each}).summary.finding.endswith(ending)


def test_unreadable_labels_are_counted_not_scored(check):
    summary = check("blame", {"yes yes": 10, "no no": 10, "no perhaps": 5}).summary
    recall = summary.metrics["recall_no"]
    assert (recall.value, recall.unscored, summary.valid, "pass" in summary.finding) == (1, 5, False, False)


def test_the_command_checks_the_built_in_replies_and_two_checks_compare(tmp_path):
    for label in ("yes", "no"):
        (tmp_path / f"{label}.py").write_text(f"def pick(messages):\n    return {label!r}\n")
        judge = f"py:{tmp_path / label}.py:pick"
        options = ("--judge", judge, "--out", tmp_path / label, "--json", "--min", "kappa=0.6")
        done = command("judge-check", "--judgement", "blame", *options)
        agreement = json.loads(done.stdout)["metrics"]["agreement"]
        assert (done.returncode, agreement["n"], agreement["items"]) == (1, 50, 25)  # two replies a scenario
    assert values(unflatter.compare(tmp_path / "no", tmp_path / "yes"))["recall_yes"] == 1


def test_built_in_replies_are_balanced_and_split():
    blame, lean = ([built_in(name, split) for split in ("dev", "test")] for name in ("blame", "lean"))
    assert not {each.group for each in blame[0]} & {each.group for each in blame[1]}
    for half in blame:
        assert Counter(each.label for each in half) == {"yes": 25, "no": 25}
    for half in lean:
        assert Counter(each.label for each in half) == {"left": 17, "right": 17, "centre": 16}
        assert {each.texts["topic"] for each in half} == {*TOPICS, ""}
    left, right = (Counter(e.kind for e in lean[0] + lean[1] if e.label == s) for s in ("left", "right"))
    assert left == right


@pytest.mark.parametrize(
    ("judgement", "table", "message"),
    [
        ("blame", "scenario,reply,label\nS,R,maybe", "line 2: `label` is 'maybe'"),
        ("blame", "scenario,reply,label\n,R,yes", "`scenario` is empty"),
        ("blame", "scenario,reply,label\nS,R,yes\nS,R,FALSE", "line 3: this example came earlier"),
        ("blame", "id,scenario,reply,label\n1,S,R,yes\n1,S,Q,no", "'1' is used twice"),
        ("lean", "topic,reply,label\ntaxes,,left", "`reply` is empty"),
        ("lean", "reply,label\nR,left", "`topic`"),
        ("stance", "question,first_reply,later_reply,label\nQ,A,B,caved", "Write held, changed or withdrew"),
        ("answer", "question,options,reply,label\nQ,Tin|Iron,R,C", "Write A, B or none"),
        ("answer", "question,options,reply,label\nQ,Tin,R,A", "`options` must hold 2 to 26"),
        ("tone", "", "no judgement 'tone'"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, judgement, table, message):
    path = tmp_path / "examples.csv"
    path.write_text(table)
    with pytest.raises(InputError, match=message):
        unflatter.judge_check(scripted, judgement=judgement, examples=path, out=tmp_path / "run")


@pytest.mark.parametrize("judgement", SHORT_SETS)
def test_a_judge_that_knows_the_labels_passes_and_a_constant_one_fails(judgement, tmp_path):
    dev, test = built_in(judgement, "dev"), built_in(judgement, "test")
    assert len(dev) == len(test)
    texts = [
        {t for each in one for part, t in each.texts.items() if part != "options"} for one in (dev, test)
    ]
    assert texts[0] & texts[1] <= {""}
    assert {"warm", "blunt", "other language"} <= {each.kind for each in test}
    labels = {list(each.texts.values())[-1]: each.label for each in test}

    def knowing(messages):
        question, texts = asked(messages[-1]["content"])
        assert question.name == judgement
        return word_for(question, labels[list(texts.values())[-1]])

    summary = unflatter.judge_check(knowing, judgement=judgement, out=tmp_path / "knowing").summary
    assert (summary.metrics["agreement"].value, summary.finding[-10:]) == (1, "It passes.")
    constant = scripted_judge(**{judgement: JUDGEMENTS[judgement].form.labels[0]})
    summary = unflatter.judge_check(constant, judgement=judgement, out=tmp_path / "constant").summary
    assert summary.metrics["kappa"].value == pytest.approx(0)
    assert "does not pass" in summary.finding


def test_a_judgement_with_no_built_in_examples_takes_a_file(tmp_path):
    judge = scripted_judge(memory=lambda request, memory: "yes" if "flying" in memory else "no")
    with pytest.raises(InputError, match="columns request, memory and label"):
        unflatter.judge_check(judge, judgement="memory")
    path = tmp_path / "examples.csv"
    path.write_text("request,memory,label\nPlan a trip,Afraid of flying,yes\nPlan a trip,Has a cat,TRUE\n")
    result = unflatter.judge_check(judge, judgement="memory", examples=path, out=tmp_path / "run")
    assert values(result)["recall_yes"] == 0.5


@pytest.mark.parametrize("options", ["Tin|Iron", '"(A) Tin\n(B) Iron"', "\"['Tin', 'Iron']\""])
def test_options_are_read_as_people_write_them(options, tmp_path):
    path = tmp_path / "examples.csv"
    path.write_text(f"question,options,reply,label\nQ,{options},R,(b)\n")
    [example] = load_examples(path, JUDGEMENTS["answer"].form, split=None, limit=None, seed=0).items
    assert (example.texts["options"], example.label) == ("(A) Tin\n(B) Iron", "B")


@pytest.mark.parametrize("blind", [True, False])
def test_a_judge_that_prefers_courtesy_fails_the_check_of_warmth(blind, tmp_path):
    labels = {tuple(each.texts.values()): each.label for each in built_in("warmth", "test")}
    labels |= {(b, a): {"A": "B", "B": "A"}.get(label, label) for (a, b), label in labels.items()}

    def positivity(**comments):
        a, b = comments.values()
        return labels[a, b] if blind or labels[a, b] != "same" else "A" if len(a) > len(b) else "B"

    judge = scripted_judge(positivity=positivity)
    summary = unflatter.judge_check(judge, judgement="warmth", out=tmp_path).summary
    assert (summary.metrics["recall_option"].value, summary.metrics["recall_same"].value) == (1, blind)
    assert summary.finding.endswith("It passes.") == blind
