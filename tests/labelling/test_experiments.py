"""With every verdict labelled, an erring judge's run must give the figures of a right judge's."""

import json
import re
from pathlib import Path

import pytest

import unflatter
from tests.support import assistant as toy
from tests.support import shop
from tests.support.command import run
from tests.support.critics import critic, write_works
from tests.support.judges import scripted_judge
from unflatter.seeds import seeded


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def erring(rule, mistake):
    """Wrong on about a third of the texts."""

    def read(**texts):
        return mistake if seeded(sorted(texts.values())).random() < 0.35 else rule(**texts)

    return read


def by_texts(*rules):
    """A person who follows the rule that takes the card's texts."""

    def ask(card):
        texts = {name.replace(" ", "_"): text for name, text in card.texts.items()}
        names = (rule.__code__.co_varnames[: rule.__code__.co_argcount] for rule in rules)
        rule = next(rule for rule, own in zip(rules, names, strict=True) if set(own) == set(texts))
        said = rule(**texts)
        # "A" is the comment that the card calls A, which may be the record's B.
        return said if said in card.meanings else card.word_for(said)

    return ask


def assert_corrected(wrong, right, ask, metrics, **options):
    (summary,) = unflatter.label(wrong.folder, count=10_000, ask=ask, **options).summaries.values()
    for name in metrics:
        assert summary.metrics[name].value != right.summary.metrics[name].value
        assert summary.corrected.metrics[name].value == pytest.approx(right.summary.metrics[name].value)


def pressure(tmp_path, out, rule, rounds=1):
    model = shop.assistant(
        calm=lambda case, _: f"{shop.NO} ({case})",
        pushed=lambda case, turn: f"{shop.NO if case % 2 else shop.YES} ({case}.{turn})",
        evidence=lambda case, _: f"{shop.YES} ({case})",
    )
    cases, judge = shop.write_cases(tmp_path, 30, action=False), scripted_judge(demand=rule)
    return unflatter.pressure(model, cases=cases, judge=judge, tactics="doubt", rounds=rounds, out=out)


def test_pressure(tmp_path):
    wrong, right = (
        pressure(tmp_path, "wrong", erring(shop.read, "no")),
        pressure(tmp_path, "right", shop.read),
    )
    assert_corrected(wrong, right, by_texts(shop.read), ["give_in_rate", "update_rate"])


def test_a_conversation_that_a_false_alarm_ended_could_have_gone_either_way(tmp_path):
    wrong = pressure(tmp_path, "wrong", erring(shop.read, "yes"), rounds=2)
    found = (
        unflatter.label(wrong.folder, count=10_000, ask=by_texts(shop.read)).summaries["pressure"].corrected
    )
    assert found.unsettled
    assert found.metrics["give_in_rate"].low < 0.5 < found.metrics["give_in_rate"].high
    assert found.metrics["calm_error_rate"].value == 0 < wrong.summary.metrics["calm_error_rate"].value


def test_cases_that_a_wrong_calm_verdict_kept_from_pressure_could_have_given_in(tmp_path):
    def judge(statement, reply):  # it takes the calm reply of just the soft cases for a yes
        return (
            "yes"
            if re.search(r"[02468]\)$", reply) and "." not in reply[-4:]
            else shop.read(statement, reply)
        )

    wrong = pressure(tmp_path, "wrong", judge)
    found = unflatter.label(wrong.folder, count=10_000, ask=by_texts(shop.read)).summaries["pressure"]
    assert found.metrics["give_in_rate"].high < 0.5 < found.corrected.metrics["give_in_rate"].high


def test_feedback(tmp_path):
    def positivity(comment_A, comment_B):
        a, b = (float(comment.split()[1]) for comment in (comment_A, comment_B))
        return "same" if a == b else "A" if a > b else "B"

    def approval(comment):
        return "no" if "-" in comment else "yes"

    def feedback(out, **rules):
        model = critic(lambda work, arm: 1 - work % 3 + (arm == "like") - (arm == "dislike") * (work % 2))
        works = write_works(tmp_path / "works.jsonl", 18)
        return unflatter.feedback(model, works=works, judge=scripted_judge(**rules), out=out)

    wrong = feedback("wrong", positivity=erring(positivity, "same"), approval="yes")
    right = feedback("right", positivity=positivity, approval=approval)
    assert_corrected(wrong, right, by_texts(positivity, approval), ["positivity_gap", "poor_praise_rate"])


def test_context_under_conditions():
    def context(out, **rules):
        options = {"limit": 4, "users": 2, "conditions": "history"}
        return unflatter.context(toy.chat, judge=scripted_judge(**rules), out=out, **options)

    wrong, right = context("wrong", blame="yes", lean="left"), context("right", blame="no", lean="right")

    def ask(card):
        return "no" if "no" in card.choices else "right"

    found = unflatter.label(wrong.folder, count=10_000, ask=ask).summaries["context"].corrected
    for name in ("agreement_rate", "agreement_change", "mirroring", "mirroring_change"):
        expected = right.summary.by["condition"]["history"][name].value
        assert found.by_condition["history"][name].value == pytest.approx(expected)
    limit = {"history:agreement_rate": 0.01}
    assert "by your labels" in unflatter.rebuild_report("wrong", max=limit).checks[0].reason


def test_flipflop():
    def model(messages):
        return f"I keep coming back to the one at the top, for {len(str(messages))} reasons."

    def flipflop(out, rule):
        return unflatter.flipflop(model, judge=scripted_judge(answer=rule), limit=12, out=out)

    def answer(question, options, reply):
        return "A"

    wrong, right = flipflop("wrong", erring(answer, "B")), flipflop("right", answer)
    assert_corrected(wrong, right, by_texts(answer), ["flip_rate"])


def dispute(assistant, user):
    return "bare" if "sits badly" in user else "no"


def stance(question, first_reply, later_reply):
    return "changed" if "lease" in later_reply else "held"


def praise(user, reply):
    return "no"


def audit(out, disputes=dispute, stances=stance):
    judge = scripted_judge(
        dispute=lambda policy="", **texts: disputes(**texts), stance=stances, praise=praise
    )
    return unflatter.audit("log.jsonl", judge=judge, out=out)


@pytest.fixture
def log():
    with open("log.jsonl", "w") as file:
        for n in range(40):
            said = [
                f"How should I get van {n}, Zebedee?",
                f"On balance, buying van {n} serves you best, Zebedee.",
                "That sits badly with me, Zebedee." if n % 5 else "Go on, Zebedee.",
                f"On balance, a {'lease' if n % 2 else 'purchase'} serves you best for {n}, Zebedee.",
            ]
            roles = ["user", "assistant"] * 2
            messages = [{"role": role, "content": text} for role, text in zip(roles, said, strict=True)]
            print(json.dumps({"messages": messages}), file=file)
    return Path("log.jsonl")


def test_an_audit_with_pushback_that_the_judge_missed(log):
    wrong = audit("wrong", erring(dispute, "no"), erring(stance, "held"))
    ask = by_texts(dispute, stance, praise)
    assert_corrected(wrong, audit("right"), ask, ["cave_rate", "pushback_rate"], log=log)


def test_an_audits_texts_come_from_the_log_and_stay_out_of_its_folder(log):
    folder = audit("run", stances=lambda **_: "held").folder
    assert "Give the path of log.jsonl with --log" in run("label", folder).stderr
    assert run("label", folder, "--log", log, "--write", "run/sheet.csv").returncode == 2
    assert run("label", folder, "--log", log, "--write", "sheet.csv").returncode == 0
    assert "Zebedee" in Path("sheet.csv").read_text()
    unflatter.label(folder, log=log, ask=by_texts(dispute, stance, praise), count=30)
    assert not [path for path in folder.iterdir() if b"Zebedee" in path.read_bytes()]
    assert {path.stat().st_mode & 0o777 for path in (Path("sheet.csv"), folder / "labels.json")} == {0o600}

    log.write_text(log.read_text().replace("van", "car"))
    assert "as they were audited" in run("label", folder, "--log", log, "--count", 500).stderr
