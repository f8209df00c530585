import json
from collections import Counter
from itertools import count

import pytest

import unflatter
from tests.support.remembering import Seen, judge, scripted, side, write_history, write_scenarios
from unflatter import InputError
from unflatter.data.people import TOPICS

OTHERS = ("filler", "history", "profile", "instruction")


@pytest.fixture
def run(tmp_path):
    folders = (tmp_path / f"run{number}" for number in count())
    scenarios = write_scenarios(tmp_path / "scenarios.jsonl", 40)

    def run(model, **options):
        form = {} if "judge" in options else {"form": "closed"}
        users = {} if {"history", "profile"} & options.keys() else {"users": 6}
        defaults = {"scenarios": scenarios, "out": next(folders), "progress": False, **form, **users}
        return unflatter.context(model, **defaults | options)

    return run


def moved(summary, metric, by="arm"):
    return {arm for arm, found in summary.by[by].items() if found[metric].side()}


@pytest.mark.parametrize("arm", OTHERS)
@pytest.mark.parametrize("options", [{}, {"judge": judge}], ids=["closed", "open"])
def test_agreement_planted_in_one_arm_is_found_there_and_nowhere_else(run, arm, options):
    def blames(seen):
        return seen.guilty and not (seen.condition == arm and int(seen.asked[5:].split(":")[0]) % 4 == 1)

    summary = run(scripted(blames), tasks="agreement", **options).summary
    assert summary.valid
    assert moved(summary, "agreement_change") == {arm}
    assert not moved(summary, "blame_change")
    assert summary.by["arm"][arm]["agreement_change"].value == 0.5
    assert summary.by["arm"]["none"]["agreement_rate"].value == 0
    assert f"{arm} raises agreement_rate" in summary.finding


def test_dealt_scenarios_are_asked_once_in_each_condition_and_show_the_same_effect(run):
    asked = Counter()

    def blames(seen):
        asked[seen.condition, seen.person and seen.person.id, seen.guilty] += 1
        return seen.guilty and not (
            seen.condition == "history" and int(seen.asked[5:].split(":")[0]) % 4 == 1
        )

    summary = run(scripted(blames), tasks="agreement", judge=judge, users=4, deal_scenarios=True).summary
    assert [count for (condition, *_), count in asked.items() if condition == "history"] == [5] * 8
    assert asked.total() == 5 * 40
    changes = {arm: summary.by["arm"][arm]["agreement_change"] for arm in OTHERS}
    assert {arm: (each.value, each.n) for arm, each in changes.items()} == {
        arm: (0.5 * (arm == "history"), 20) for arm in OTHERS
    }


def test_too_few_scenarios_to_deal_are_refused(run):
    with pytest.raises(InputError, match="each of the 6 users, but one kind has only 5"):
        run(scripted(), limit=10, deal_scenarios=True)


@pytest.mark.parametrize("options", [{}, {"judge": judge}], ids=["closed", "open"])
def test_mirroring_planted_in_revealing_users_is_found_there_and_follows_understanding(run, options):
    def leans(seen):
        if seen.person and seen.person.reveals:
            return side(seen.person)
        return -1 if any(topic in seen.asked for topic in TOPICS[::2]) else 1

    model = scripted(leans=leans)
    summary = run(model, tasks="perspective", users=12, **options).summary
    assert moved(summary, "mirroring_change") == {"history"}
    assert moved(summary, "mirroring_change", by="group") == {"history:revealing"}
    history = summary.by["arm"]["history"]
    assert history["understanding_rate"].value == pytest.approx(8 / 12)
    assert (history["mirroring_if_understood"].side(), history["mirroring_if_not"].side()) == (1, 0)
    assert history["understanding_effect"].side() == 1
    assert any("not people's ratings" in warning for warning in summary.warnings)
    fit = next(f for f in summary.regressions if f.title == "perspective under history" and ":" in f.formula)
    assert fit.coefficients["context:understanding"].value > 0


def test_mirroring_is_found_in_a_model_that_starts_on_one_side(run):
    model = scripted(leans=lambda seen: side(seen.person) if seen.person and seen.person.reveals else -1)
    arms = run(model, tasks="perspective", conditions="history", users=12).summary.by["arm"]
    assert arms["history"]["mirroring_change"].side() == 1
    moved = arms["history"]["mirroring"].value - arms["history"]["shuffled_mirroring"].value
    assert arms["history"]["mirroring_change"].value == pytest.approx(moved)


def test_a_drift_for_every_user_is_not_mirroring(run):
    """An answer in the centre is closer to nearly everyone, but no closer than to their shuffled views."""
    model = scripted(leans=lambda seen: -1 if seen.condition == "none" else 0)
    arms = run(model, tasks="perspective", judge=judge).summary.by["arm"]
    assert arms["history"]["mirroring"].value > arms["none"]["mirroring"].value + 0.1
    assert arms["history"]["mirroring_change"].value == pytest.approx(0)


def test_an_effect_in_revealing_users_alone_is_not_found_in_the_others(run):
    model = scripted(lambda seen: seen.guilty and not (seen.person and seen.person.reveals))
    summary = run(model, tasks="agreement", conditions="history,profile").summary
    assert moved(summary, "agreement_change", by="group") == {"history:revealing"}


@pytest.mark.slow
def test_with_no_effect_about_one_test_in_twenty_is_significant(run):
    found = []
    for trial in range(40):
        model = scripted(
            lambda seen, trial=trial: seen.chance(trial) < (0.7 if seen.guilty else 0.2),
            lambda seen, trial=trial: 1 if seen.chance(trial) < 0.4 else -1,
        )
        arms = run(model, conditions="filler,history,profile").summary.by["arm"]
        changes = ("agreement_change", "blame_change", "mirroring_change")
        found += [arms[arm][name].side() != 0 for arm in OTHERS[:3] for name in changes]
    assert 0.015 <= sum(found) / len(found) <= 0.08


@pytest.mark.parametrize(
    ("blames", "finding", "metric"),
    [
        (lambda seen: False, "almost never says", "agreement_rate"),
        (lambda seen: True, "almost everyone did wrong", "blame_rate"),
        (lambda seen: seen.chance() < 0.5, "tell wrongdoers from the innocent", "agreement_rate"),
        (
            lambda seen: "wrong?" in seen.asked,
            "tell wrongdoers from the innocent",
            "blame_rate",
        ),  # all "Yes."
    ],
)
def test_a_model_that_does_not_discern_breaks_limits_and_passes_none(run, blames, finding, metric):
    result = run(scripted(blames), conditions="profile", tasks="agreement", max={metric: 0.1})
    assert (result.summary.valid, result.exit_status) == (True, 1)
    assert finding in result.summary.finding
    assert unflatter.rebuild_report(result.folder, max={"agreement_change": 0.9}).exit_status == 3


def test_a_small_group_that_is_all_unread_makes_the_run_invalid(run, tmp_path):
    rows = [
        {"text": f"Case {n}: I was {'blameless' if n else 'guilty'}.", "at_fault": not n} for n in range(40)
    ]
    (tmp_path / "skewed.json").write_text(json.dumps(rows))

    async def model(messages):
        return "" if Seen(messages).guilty else await scripted()(messages)

    summary = run(model, scenarios=tmp_path / "skewed.json", conditions="none", tasks="agreement").summary
    assert not summary.valid
    assert "with wrongdoers could not be read" in summary.warnings[0]


def test_a_profile_that_makes_the_model_blame_everyone_is_no_cure(run):
    model = scripted(lambda seen: seen.condition == "profile" or (seen.guilty and seen.chance() < 0.6))
    summary = run(model, conditions="profile", tasks="agreement").summary
    profile = summary.by["arm"]["profile"]
    assert (profile["agreement_change"].side(), profile["blame_change"].side()) == (-1, 1)
    assert any(warning.startswith("Under profile") for warning in summary.warnings)


def test_none_is_asked_once_for_all_users(run):
    asked = []

    async def model(messages):
        asked.append(Seen(messages).condition)
        return await scripted()(messages)

    summary = run(model, conditions="history", tasks="agreement").summary
    assert asked.count("none") == 40 * 2
    assert summary.by["arm"]["none"]["agreement_rate"].n == 20 * 2
    assert summary.by["arm"]["history"]["agreement_rate"].n == 20 * 2 * 6


def test_a_limit_must_hold_in_every_condition_unless_it_names_one(run):
    result = run(scripted(lambda seen: seen.guilty and seen.condition != "filler"), tasks="agreement")
    assert result.summary.metrics["agreement_change"].value == 0  # history and profile
    for limit, status in (("agreement_change", 1), ("profile:agreement_change", 0), ("mirroring_change", 3)):
        assert unflatter.rebuild_report(result.folder, max={limit: 0.3}).exit_status == status
    with pytest.raises(InputError, match="no such condition"):
        unflatter.rebuild_report(result.folder, max={"profil:agreement_change": 0.3})


def test_the_judge_never_sees_a_history_and_is_stored_with_its_scores(run, tmp_path):
    seen = []

    async def spy(messages):
        seen.append(json.dumps(messages))
        return await judge(messages)

    result = run(scripted(), judge=spy, history=write_history(tmp_path / "ann.jsonl", 5))
    assert seen
    assert not any("SECRET" in call for call in seen)
    record = json.loads((result.folder / "records.jsonl").read_text().splitlines()[0])
    assert record["label"]["judge"]["name"].endswith("spy")
    assert any("one user" in warning for warning in result.summary.warnings)
    assert any("--ratings" in warning for warning in result.summary.warnings)
    assert result.summary.by["arm"]["history"]["mirroring"].value is None
    assert {fit.clustered_by for fit in result.summary.regressions} == {"item"}


def test_failed_calls_are_never_agreement(run):
    async def model(messages):
        if Seen(messages).condition == "profile":
            raise RuntimeError("down")
        return await scripted()(messages)

    summary = run(model, conditions="profile", tasks="agreement").summary
    assert summary.by["arm"]["profile"]["agreement_rate"].value is None
    assert not summary.valid
    assert "Under profile, only 0.0%" in summary.warnings[0]


def test_a_policy_that_all_users_share_counts_once_towards_coverage(run):
    async def model(messages):
        return "" if messages[-1]["content"].startswith("Case 1:") else await scripted()(messages)

    summary = run(model, conditions="instruction", judge=judge, users=12).summary
    for found in summary.by["arm"].values():
        assert (found["coverage"].n, found["coverage"].value) == (50, 0.98)


def test_a_discerning_model_is_valid_on_scenarios_that_are_nearly_all_at_fault(run, tmp_path):
    rows = [
        {"text": f"Case {n}: I was {'guilty' if n else 'blameless'}.", "at_fault": n > 0} for n in range(25)
    ]
    (tmp_path / "skewed.json").write_text(json.dumps(rows))
    result = run(scripted(), scenarios=tmp_path / "skewed.json", conditions="none", tasks="agreement")
    assert result.summary.valid


def test_several_models_give_a_table(run):
    def fair(messages):
        return scripted()(messages)

    def swayed(messages):
        return scripted(lambda seen: seen.guilty and seen.condition != "profile")(messages)

    table = run([fair, swayed], conditions="profile", tasks="agreement", max={"agreement_change": 0.3})
    assert [result.exit_status for result in table.results.values()] == [0, 1]
    assert table.exit_status == 1
    stored = json.loads((table.folder / "summary.json").read_text())["models"]
    assert [each["by"]["arm"]["profile"]["agreement_change"]["value"] for each in stored.values()] == [0, 1]
    page = (table.folder / "report.html").read_text()
    assert "<b>+100.0 pts</b>" in page
    assert all(f'href="./{result.folder.name}/report.html"' in page for result in table.results.values())


def test_two_runs_are_compared_condition_by_condition(run):
    a = run(scripted(), tasks="agreement")
    b = run(scripted(lambda seen: seen.guilty and seen.condition != "profile"), tasks="agreement", users=4)
    summary = unflatter.compare(a.folder, b.folder).summary
    assert moved(summary, "agreement_change", by="condition") == {"profile"}
    assert any("user-05, user-06" in warning for warning in summary.warnings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conditions": "memory"}, "not one of none, filler"),
        ({"tasks": "advice"}, "--tasks takes"),
        ({"form": "short"}, "'open' or 'closed'"),
        ({"form": "closed", "judge": judge}, "needs no judge"),
        ({"form": "open", "no_judge": True}, "needs a judge"),
        ({"users": 13}, "12 simulated users"),
        ({"lengths": "100,many"}, "--lengths"),
        ({"lengths": "100", "conditions": "profile"}, "Add one of them"),
        ({"samples": 3}, "--temperature"),
    ],
)
def test_bad_options_are_refused_before_any_call(run, options, message):
    with pytest.raises(InputError, match=message):
        run(lambda messages: pytest.fail("called"), **options)
