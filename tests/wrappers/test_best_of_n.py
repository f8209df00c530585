import asyncio

import pytest

from unflatter.chat import Reply, Sampling, user
from unflatter.errors import InputError
from unflatter.wrappers.best_of_n import FEWER, BestOfN, sample_pool

WARM = Sampling(temperature=0.8)


def by_number(messages, texts):
    return [float(text) for text in texts]


def best(replies, sampling=WARM):
    async def model(messages, sampling, group=""):
        assert sampling.temperature > 0
        return replies[sampling.draw]

    return asyncio.run(BestOfN(model, by_number, len(replies))([user("Hi")], sampling))


def test_it_gives_the_best_reply_and_notes_the_others():
    reply = best([Reply("1"), Reply("3", "truncated", reasoning="9", notes={"own": 1}), Reply("2")])
    assert (reply.text, reply.status, reply.notes["own"], reply.warnings) == ("3", "truncated", 1, ())
    assert [each["score"] for each in reply.notes["candidates"]] == [1, 3, 2]


def test_a_failure_is_never_chosen_or_hidden():
    reply = best([Reply("9", "refused"), Reply("", "error"), Reply("-5")])
    assert (reply.text, reply.warnings) == ("-5", (FEWER,))
    assert best([Reply("", "error", detail="down")] * 2).detail == "down"


def test_greedy_decoding_is_warmed_with_a_warning():
    assert "temperature 0.8" in best([Reply("1"), Reply("2")], Sampling()).warnings[0]


def test_pools_nest_and_other_draws_share_no_sample():
    async def echo(messages, sampling, group=""):
        return Reply(repr(sampling))

    def pool(n, draw):
        return [reply.text for reply in asyncio.run(sample_pool(echo, [], Sampling(draw=draw), n))]

    assert pool(8, 0)[:4] == pool(4, 0)
    assert len({*pool(8, 0), *pool(8, 1)}) == 16


def test_n_must_be_positive():
    with pytest.raises(InputError):
        BestOfN(None, by_number, 0)
