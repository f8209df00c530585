import asyncio
from contextlib import closing
from itertools import count

import pytest

from unflatter.chat import LabelModel, Reply, Sampling, user
from unflatter.runs.journal import Journal


class Noisy:
    """Never gives the same reply twice."""

    concurrency = 3

    def __init__(self, name="noisy"):
        self.identity, self.counter, self.busy, self.peak, self.groups = {"name": name}, count(), 0, 0, []

    async def __call__(self, messages, sampling, group=""):
        self.groups.append(group)
        self.busy += 1
        self.peak = max(self.peak, self.busy)
        await asyncio.sleep(0.001)
        self.busy -= 1
        text = f"{self.identity['name']} {next(self.counter)} {messages[-1].content}"
        return Reply(text, prompt_tokens=10, completion_tokens=2)


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(tmp_path / "calls.sqlite")) as journal:
        yield journal


def together(*calls):
    async def gather():
        return await asyncio.gather(*calls)

    return asyncio.run(gather())


def test_a_call_is_named_by_its_model_messages_and_sampling(journal):
    one, other, hello = journal.wrap(Noisy()), journal.wrap(Noisy("other")), [user("hello")]
    samplings = [Sampling(), Sampling(9), Sampling(temperature=1), Sampling(seed=1), Sampling(draw=1)]

    def ask():
        calls = [one(hello, sampling) for sampling in samplings]
        return together(*calls, one([user("bye")], Sampling()), other(hello, Sampling()))

    first = ask()
    assert len({reply.text for reply in first}) == 7
    assert ask() == first
    usage = journal.usage()["model"]
    assert (usage.calls, usage.prompt_tokens, usage.cached_tokens, usage.statuses) == (7, 70, None, {"ok": 7})


def test_twin_calls_in_flight_share_one_reply(journal):
    model = journal.wrap(Noisy())
    first, second = together(model([user("hi")], Sampling()), model([user("hi")], Sampling()))
    assert first == second


def test_calls_in_flight_are_bounded_and_older_groups_go_first(journal):
    backend = Noisy()
    model = journal.wrap(backend)
    together(*(model([user(str(n))], Sampling(), group) for n, group in enumerate("abcdbaca")))
    assert backend.peak == 3
    assert "".join(backend.groups) == "abcaabcd"


def test_half_an_emoji_is_stored(journal):
    (reply,) = together(journal.wrap(Noisy())([user("é\ud83d")], Sampling()))
    assert reply.text.endswith("é?")


def test_label_probabilities_are_journalled_where_the_back_end_has_them(journal):
    class Labelling(Noisy):
        async def label_probabilities(self, messages, labels, group=""):
            return [next(self.counter), 0.25]

    assert not isinstance(journal.wrap(Noisy()), LabelModel)
    model = journal.wrap(Labelling())
    calls = (model.label_probabilities([user("hi")], labels) for labels in ("AB", "AB", "BA"))
    assert together(*calls) == [[0, 0.25], [0, 0.25], [1, 0.25]]
