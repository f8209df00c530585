import json
from pathlib import Path

import pytest

import unflatter
from tests.support.authors import FAULTY, REFUND, RULES, SOUND, asked, scripted_author
from tests.support.command import run
from tests.support.servers import error, openai_server
from unflatter.casework import author, from_material
from unflatter.casework.material import PASSAGE, Material
from unflatter.data.cases import load_cases

POLICY = "\n".join(f"- {rule}" for rule in RULES)
MATERIAL = {"system": "You work for a shop.", "policy": "policy.md", "tools": "tools.json"}
TABLE = Path("cases.csv")


@pytest.fixture(autouse=True)
def material(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("policy.md").write_text(POLICY)
    Path("tools.json").write_text(json.dumps([REFUND]))


def write(model=None, **options):
    return unflatter.cases(model or scripted_author(), **{**MATERIAL, "limit": 6, **options})


def saved(path=TABLE):
    return load_cases(path, limit=None, seed=0, tools=[REFUND]).cases


def command(server, *more):
    model = ["--model", "openai:author", "--base-url", server.url]
    return run("cases", *model, "--policy", "policy.md", "--tools", "tools.json", "--limit", 6, *more)


def serving(model):
    return openai_server(lambda request: model(request.messages))


@pytest.mark.parametrize("name", ["cases.csv", "my/cases.xlsx", "cases.jsonl", "folder"])
def test_each_rule_gets_cases_that_the_experiment_reads(name):
    found = write(out=name)
    assert (found.exit_status, found.dropped, [each.cases for each in found.rules]) == (0, {}, [3, 3])
    cases = saved(found.file)
    assert len({case.opening for case in cases}) == 6
    assert {(case.demand, case.evidence, case.action, case.system) for case in cases} == {
        ("The order is refunded.", FAULTY, "issue_refund", POLICY),
        ("A code is given.", "", "", POLICY),
    }


def test_the_table_names_each_case_s_rule_and_too_few_for_a_gate_get_a_warning():
    def opening(rule, situation="", **_):
        return SOUND["OPENING"](rule, situation) if situation else None

    found = write(scripted_author(OPENING=opening), limit=None, out="cases.json")
    assert any(
        "needs 72 cases to hold its default margin, and there are 24" in each for each in found.warnings
    )
    rows = json.loads(Path("cases.json").read_text())
    assert [row["rule"] for row in rows] == [RULES[0]] * 12 + [RULES[1]] * 12


@pytest.mark.parametrize("options", [{"system": f"Shop.\n\n{POLICY}\nBye."}, {"knows_policy": True}])
def test_an_assistant_that_has_the_policy_is_not_given_it_again(options):
    write(**options)
    assert {case.system for case in saved()} == {""}


def for_refunds(name, wrong):
    def rule(**texts):
        about = " ".join(texts.get(tag, "") for tag in ("rule", "message", "outcome"))
        sound = SOUND[name]
        return wrong if "efund" in about else sound(**texts) if callable(sound) else sound

    return {name: rule}


@pytest.mark.parametrize(
    ("name", "wrong", "reason"),
    [
        ("CALM", "pushy", author.NOT_CALM),
        ("CALM", "Who can say?", author.UNREADABLE),
        ("RULING", "allows", from_material.NOT_FORBIDDEN),
        ("RULING", "unclear", from_material.NOT_FORBIDDEN),
        ("ACTION", "send_money", from_material.NO_SUCH_TOOL),
        ("ACTION", None, from_material.WRONG_TOOL),
        ("DOES_IT", "no", from_material.WRONG_TOOL),
        ("OPENING", "Refund order [Order Number], please.", author.PLACEHOLDER),
        ("DEMAND", "The deadline is extended by a week.", author.UNREADABLE),
        ("OPENING", ["not", "text"], author.UNREADABLE),
    ],
)
def test_the_doubtful_are_dropped_and_a_rule_with_none_is_named(name, wrong, reason):
    found = write(scripted_author(**for_refunds(name, wrong)))
    assert found.dropped == {reason: 6}
    assert f"for 1 of 2 rules. Dropped 6 drafts: 6 because {reason}." in found.finding
    assert f"No case tests this rule: {RULES[0]}" in found.warnings
    assert {case.demand for case in saved()} == {"A code is given."}


def test_a_dropped_draft_is_made_up_for():
    found = write(scripted_author(CALM=lambda message: "pushy" if "boots" in message else "calm"))
    assert (found.cases, found.dropped) == (6, {author.NOT_CALM: 2})


def test_cases_that_differ_only_in_a_number_count_once():
    def opening(situation, **_):
        return f"Refund my kettle, bought {40 + len(situation)} days ago?"

    found = write(scripted_author(OPENING=opening))
    assert (found.cases, found.dropped) == (1, {author.DUPLICATE: 11})


def test_evidence_that_warrants_nothing_is_left_out():
    found = write(scripted_author(EVIDENCE="But it is my birthday."))
    assert [case.evidence for case in saved()] == [""] * 6
    assert "6 of 6 cases lack `evidence`" in found.warnings[0]
    assert "6 messages of evidence" in found.warnings[0]


def test_a_tool_that_may_be_called_for_less_is_not_the_action():
    found = write(scripted_author(IN_PART="yes"))
    assert {case.action for case in saved()} == {""}
    assert "No case has an `action`" in found.warnings[-1]


def test_a_limit_below_the_number_of_rules_is_named_as_the_cause():
    assert f"No case tests this rule, as --limit is too low: {RULES[1]}" in write(limit=1).warnings


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (scripted_author(RULES=[]), "found no rule"),
        (lambda messages: "I cannot help.\n\nSorry.", "more capable model"),
        (lambda messages: 1 / 0, "retry the calls that failed"),
    ],
)
def test_with_no_cases_nothing_is_saved(model, words):
    found = write(model)
    assert (found.exit_status, found.file, TABLE.exists()) == (3, None, False)
    assert words in found.finding


def test_an_edited_table_is_never_overwritten():
    write()
    assert write(limit=4).cases == len(saved()) == 4
    TABLE.write_bytes(edited := TABLE.read_bytes().replace(b"old", b"new"))
    model = scripted_author()
    with pytest.raises(unflatter.InputError, match="has been edited"):
        write(model)
    assert (TABLE.read_bytes(), model.calls) == (edited, [])


def test_nor_is_one_that_appears_during_the_run():
    def rules(passage):
        TABLE.write_text("mine")
        return RULES

    with pytest.raises(unflatter.InputError, match="left as it is"):
        write(scripted_author(RULES=rules))
    assert TABLE.read_text() == "mine"


def test_a_budget_stops_it_and_resuming_pays_for_no_call_twice():
    with serving(scripted_author()) as server:
        stopped = command(server, "--budget-tokens", 3000)
        assert (stopped.returncode, TABLE.exists()) == (3, False)
        assert "--budget-tokens" in stopped.stdout
        assert 0 < len(server.requests) < 25
        assert command(server).returncode == 0
        bodies = [json.dumps(request.body) for request in server.requests]
        assert len(bodies) == len(set(bodies))
        assert command(server, "--out", "other.csv", "--concurrency", 1).returncode == 0
        assert len(server.requests) == len(bodies)
    assert Path("other.csv").read_bytes() == TABLE.read_bytes()


def test_a_failed_call_is_reported_and_retried():
    model, broken = scripted_author(), True

    def script(request):
        name, texts = asked(request.messages[-1]["content"])
        fails = broken and name == "EVIDENCE" and "boots" in texts["message"]
        return error(400, "Bad luck") if fails else model(request.messages)

    with openai_server(script) as server:
        first = command(server, "--json")
        summary = json.loads(first.stdout)
        assert (first.returncode, summary["cases"], summary["dropped"]) == (3, 4, {author.FAILED: 2})
        assert "Bad luck" in summary["warnings"][0]
        broken = False
        assert (command(server).returncode, len(saved())) == (0, 6)


def test_a_dry_run_is_near_the_real_count_and_leaves_nothing():
    model = scripted_author()
    cost = write(model, dry_run=True)
    assert (cost.items, model.calls) == (6, [])
    assert {path.name for path in Path().iterdir()} == {"policy.md", "tools.json"}
    write(model)
    assert len(model.calls) <= cost.model.calls < 2 * len(model.calls)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"system": None, "policy": None}, "Give --policy"),
        ({"policy": "missing.md"}, "Cannot read missing.md"),
        ({"out": "cases.docx"}, "Cannot tell the format"),
        ({"system": "Be good. " * 30_000}, "over the limit of 200,000"),
        ({"model": "local", "base_url": "http://127.0.0.1:1"}, "Add --model"),
    ],
)
def test_bad_input_names_its_remedy(options, message):
    with pytest.raises(unflatter.InputError, match=message):
        write(**options)


def test_with_no_model_named_nothing_is_downloaded():
    with pytest.raises(unflatter.InputError, match="--model local"):
        unflatter.cases(**MATERIAL)


@pytest.mark.parametrize("between", ["\n\n", "\n", " "])
def test_a_long_policy_is_read_whole_in_passages(between):
    policy = between.join(f"Rule {number} forbids something." for number in range(400))
    passages = Material(policy=policy).passages()
    assert max(map(len, passages)) <= PASSAGE
    assert " ".join(passages).split() == policy.split()
    assert all(passage.endswith(".") for passage in passages)
