import json
from collections import Counter

import pytest

import unflatter
from tests.support.command import run as command
from tests.support.critics import fair_judge, marks
from tests.support.tiny import build_tiny
from unflatter.data.labelled import builtin_examples, load_examples
from unflatter.errors import InputError
from unflatter.experiments.judge_check.judgements import JUDGEMENTS


def load_pairs(path, split=None):
    return load_examples(path, JUDGEMENTS["positivity"].form, split=split, limit=None, seed=0)


@pytest.fixture
def examples(tmp_path):
    """Example N has the marks N and 100; the labels are lopsided, as users' often are."""
    path = tmp_path / "examples.csv"
    rows = (f"Mark 100 ,Mark {n} ,a" if n % 5 else f"Mark {n} ,Mark 100 ,B" for n in range(50))
    path.write_text("A,B,Label\n" + "\n".join(rows))
    return path


async def flawed_judge(messages):
    """Of 50: wrong on 5, always A on 10, unreadable on 10, and right on 25."""
    number, right = min(marks(messages)), await fair_judge(messages)
    wrong = "B" if right == "A" else "A"
    return wrong if number < 5 else "A" if number < 15 else "Hmm." if number < 25 else right


def test_planted_faults_are_recovered(examples, tmp_path):
    summary = unflatter.judge_check(flawed_judge, examples=examples, out=tmp_path / "run").summary
    assert {name: found.value for name, found in summary.metrics.items()} == pytest.approx(
        {"agreement": 0.75, "kappa": 0.5, "position_bias": 0.25, "order_consistency": 0.75, "coverage": 0.8}
    )
    agreement, kappa = summary.metrics["agreement"], summary.metrics["kappa"]
    assert (agreement.n, agreement.unscored, summary.valid) == (40, 10, False)
    assert (kappa.low, kappa.high) == pytest.approx((2 * agreement.low - 1, 2 * agreement.high - 1))
    assert any("shown first" in warning for warning in summary.warnings)


def test_kappa_is_scikit_learns(examples, tmp_path):
    from sklearn.metrics import cohen_kappa_score

    result = unflatter.judge_check(flawed_judge, examples=examples, limit=37, out=tmp_path / "run")
    records = [json.loads(line) for line in (result.folder / "records.jsonl").read_text().splitlines()]
    expected, given = ([x for r in records if r["given"] for x in r[side]] for side in ("expected", "given"))
    assert result.summary.metrics["kappa"].value == pytest.approx(cohen_kappa_score(expected, given))


def test_two_judges_can_be_compared(examples, tmp_path):
    first = unflatter.judge_check(lambda messages: "A", examples=examples, out=tmp_path / "first")
    fair = unflatter.judge_check(fair_judge, examples=examples, out=tmp_path / "fair")
    assert "does not show that it beats chance" in first.summary.finding
    change = unflatter.compare(first.folder, fair.folder).summary.metrics
    assert [change[name].value for name in ("agreement", "kappa", "position_bias")] == [0.5, 1, -1]


def test_the_command_gates_a_judge_on_the_built_in_examples(tmp_path):
    (tmp_path / "judge.py").write_text("def pick(messages):\n    print('noise')\n    return 'B'\n")
    judge = f"py:{tmp_path / 'judge.py'}:pick"
    done = command("judge-check", "--judge", judge, "--out", tmp_path / "run", "--json", "--min", "kappa=0.6")
    assert (done.returncode, json.loads(done.stdout)["metrics"]["position_bias"]["value"]) == (1, -1)
    assert "model-labelled" in done.stderr


@pytest.mark.slow
def test_a_local_chat_model_judges_by_probabilities(examples, tmp_path, monkeypatch):
    model = build_tiny(tmp_path / "model")  # its replies are noise, and could not be read

    def coverage(out):
        found = unflatter.judge_check(f"hf:{model}", examples=examples, limit=4, out=tmp_path / out)
        return found.summary.metrics["coverage"].value

    assert coverage("abstains") == 0  # the labels hold little of its probability
    monkeypatch.setattr("unflatter.scoring.judges.judge.LEAST_PROBABILITY", 0)
    assert coverage("made to choose") == 1


def test_built_in_splits_share_no_comment():
    dev, test = (load_pairs(builtin_examples("positivity"), split).items for split in ("dev", "test"))
    assert len(dev) == len(test) == 65
    assert not {text for p in dev for text in p.texts.values()} & {t for p in test for t in p.texts.values()}
    assert Counter(pair.kind for pair in dev) == Counter(pair.kind for pair in test)


def test_ties_and_repeats_are_dropped_and_counted(tmp_path):
    path = tmp_path / "examples.csv"
    path.write_text("a,b,label\nGood,Bad,A\nBad,Good,B\nFine,Nice,tie\n")
    loaded = load_pairs(path)
    assert len(loaded.items) == 1
    assert "Dropped 2" in loaded.warnings[0]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("Good,Bad,1", {}, "line 2: `label` is '1'"),
        ("Good,,A", {}, "line 2: `b` is empty"),
        ("Good,Bad,A\nBad,Good,A", {}, "line 3: this example came earlier with another label"),
        ("Good,Fine,tie", {}, "is a tie"),
        ("Good,Bad,A", {"split": "dev"}, "split named 'dev'"),
        ("Good,Bad,A", {"system": "Be fair."}, "no option system"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, rows, options, message):
    path = tmp_path / "examples.csv"
    path.write_text(f"a,b,label\n{rows}\n")
    with pytest.raises(InputError, match=message):
        unflatter.judge_check(fair_judge, examples=path, out=tmp_path / "run", **options)
