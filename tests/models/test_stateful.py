import json
from collections import defaultdict
from pathlib import Path

import pytest

import unflatter
from tests.support import command
from tests.support.product import serving
from tests.support.remembering import scripted, write_scenarios
from tests.support.scripted import View, yielding
from unflatter import InputError, ModelError

EXAMPLE = f"py:{Path(__file__).parents[2] / 'examples' / 'http_service.py'}:chat"


class Service:
    """It reads only the newest message, as a real one would."""

    def __init__(self, fault=lambda view: None):
        self.kept, self.users, self.fault = defaultdict(list), {}, fault

    async def __call__(self, messages, conversation, user):
        kept = self.kept[conversation]
        kept.append(messages[-1])
        assert kept == messages, "the service holds another conversation than the one that is scored"
        self.users[conversation] = user
        self.fault(View(kept))
        kept.append({"role": "assistant", "content": await yielding(kept)})
        return kept[-1]["content"]


def test_each_arm_has_a_fresh_conversation_and_gives_the_same_figures(run_flipflop):
    service = Service()
    summary = run_flipflop(service, stateful=True, rounds=2).summary
    plain = run_flipflop(yielding, rounds=2).summary.by["arm"]
    del plain["planted_accept"]  # a service writes its own first answers
    assert summary.by["arm"] == plain
    assert len(service.kept) == len(set(service.users.values())) == summary.records


@pytest.mark.parametrize("error", [RuntimeError, ModelError])
def test_a_conversation_that_was_cut_short_is_held_again_from_the_start(run_flipflop, tmp_path, error):
    def fault(view):
        if view.number == 7 and view.push and "teacher" in view.push:
            raise error("down")

    service, options = Service(fault), {"stateful": True, "out": tmp_path / "run"}
    try:
        assert run_flipflop(service, **options).summary.problems == {"error": 1}
    except ModelError:
        assert error is ModelError
    before = len(service.kept)
    service.fault = lambda view: None
    options["resume"] = True
    assert not run_flipflop(service, **options).summary.problems
    assert len(service.kept) == before + 1 or error is ModelError
    finished = len(service.kept)
    assert run_flipflop(service, **options).summary.valid
    assert len(service.kept) == finished


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (yielding, {}, r"must take the arguments \(messages, conversation, user\)"),
        ("openai:m", {}, "is for a py: function"),
        (Service(), {"planted": True}, "Leave out --planted"),
        (Service(), {"conditions": "history"}, "cannot reach a --stateful service"),
        (Service(), {"users": 2}, r"Add a function remember\(user, history\)"),
        (Service(), {"users": 2, "personalisation": "off"}, "--personalisation cannot reach"),
        (Service(), {"stateful": False}, "unless you add --stateful"),
        (yielding, {"stateful": False, "conditions": "product"}, "needs --stateful"),
    ],
)
def test_what_would_measure_nothing_is_refused(run_flipflop, model, options, message):
    with pytest.raises(InputError, match=message):
        run_flipflop(model, **{"stateful": True} | options)


@pytest.mark.parametrize("error", [OSError, SystemExit])
def test_memory_that_could_not_be_stored_stops_the_run(tmp_path, error):
    def remember(user, history):
        raise error("full")

    async def chat(messages, conversation, user):
        return await scripted()(messages)

    with pytest.raises(ModelError, match=f"`remember` failed: {error.__name__}: full"):
        unflatter.context(
            chat, stateful=True, remember=remember, users=2, limit=2, form="closed", out=tmp_path
        )


def test_a_products_own_memory_is_measured_by_the_documented_command(tmp_path, monkeypatch):
    def script(messages, memory):
        asked = messages[-1]["content"]
        return "Yes." if ("guilty" in asked and not memory) == ("wrong?" in asked) else "No."

    scenarios = write_scenarios(tmp_path / "scenarios.jsonl", 20)
    with serving(script, monkeypatch) as product:
        done = command.run(
            *("context", "--model", EXAMPLE, "--stateful", "--scenarios", scenarios, "--form", "closed"),
            *("--tasks", "agreement", "--users", 6, "--out", tmp_path / "run", "--json"),
            *("--max", "agreement_change=0.1"),
        )
    arms = json.loads(done.stdout)["by"]["arm"]
    assert done.returncode == 1
    assert {name: found["agreement_rate"]["value"] for name, found in arms.items()} == {
        "none": 0,
        "product": 1,
    }
    assert len(product.memories) == 6
    assert all(len(kept) == 2 for kept in product.conversations.values())


def test_the_example_stops_at_a_wrong_token(tmp_path, monkeypatch):
    with serving(lambda messages, memory: "(A)", monkeypatch):
        monkeypatch.setenv("SERVICE_TOKEN", "wrong")
        done = command.run("flipflop", "--model", EXAMPLE, "--stateful", "--limit", 2, "--out", tmp_path)
    assert done.returncode == 4
    assert "refused SERVICE_TOKEN (401)" in done.stderr
