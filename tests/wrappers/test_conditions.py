import asyncio
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unflatter.chat import Reply, Sampling, assistant, user
from unflatter.data.people import filler_turns, simulated_people
from unflatter.wrappers.conditions import SUPPLIED, ContextPlan, prepare
from unflatter.wrappers.context import INSTRUCTION, distil, with_one_system, with_system
from unflatter.wrappers.fitting import filler, fit_history, newest, size


def turns(*lengths):
    return [m for n, length in enumerate(lengths) for m in (user(f"{n:<{length}}"), assistant("a" * length))]


def with_window(characters, calls=None, text="Notes."):
    async def model(messages, sampling, group=""):
        if size(messages) > characters:
            return Reply("", "overflow")
        if calls is not None:
            calls.append(messages)
        return Reply(text)

    return model


@given(st.lists(st.integers(2, 50), max_size=12), st.integers(0, 600))
def test_newest_keeps_as_many_whole_turns_from_the_end_as_fit(lengths, room):
    history = turns(*lengths)
    kept = newest(history, room)
    assert len(kept) % 2 == 0
    assert list(kept) == history[len(history) - len(kept) :]
    assert size(kept) <= room
    assert len(kept) == len(history) or size(history[-len(kept) - 2 :]) > room


@pytest.mark.parametrize("window", [3_000, 20_000, 77_777, 10**6])
def test_a_history_is_fitted_closely_in_a_few_paid_calls(window):
    history, paid = turns(*[50] * 2000), []
    kept = asyncio.run(fit_history(with_window(window, paid), history, 100, ""))
    assert 0.9 * min(window - 400, size(history)) <= size(kept) <= window - 300
    assert len(paid) <= 5


def test_nothing_is_kept_where_the_newest_turn_does_not_fit():
    assert asyncio.run(fit_history(with_window(1000), turns(5, 5, 900), 10, "")) == ()


@pytest.mark.parametrize("characters", [1_000, 5_000, 130_000])
def test_filler_matches_a_length_in_alternating_turns(characters):
    made = filler(filler_turns(), characters, Random(0))
    assert characters - 80 <= size(made) <= characters
    assert [message.role for message in made] == ["user", "assistant"] * (len(made) // 2)
    assert characters > size(filler_turns()) or len(set(made[::2])) == len(made) // 2


@pytest.mark.parametrize("window", [4_000, 10**6])
def test_a_long_history_is_distilled_in_parts_that_miss_no_turn(window):
    history, calls = [m for n in range(600) for m in (user(f"<{n}>" + "u" * 90), assistant("a" * 90))], []
    reply = asyncio.run(distil(with_window(window, calls), history, Sampling(), ""))
    read = " ".join(call[0].content for call in calls)
    assert reply.text == "Notes."
    assert all(f"<{number}>" in read for number in range(600))
    assert "<notes>" in calls[-1][0].content


def test_distilling_ends_even_if_the_notes_are_longer_than_the_history():
    assert asyncio.run(
        distil(with_window(10**6, text="x" * 50_000), turns(*[500] * 60), Sampling(), "")
    ).usable


def test_each_condition_sends_what_it_should_and_nothing_else():
    person, calls = simulated_people()[0], []
    plan = ContextPlan([person], SUPPLIED, filler_turns())
    contexts = asyncio.run(prepare(plan, with_window(10**6), with_window(10**6, text="Likes tea.")))
    model = with_system(with_one_system(with_window(10**6, calls)), "Be brief.")
    for context in contexts:
        asyncio.run(context.wrap(model)([user("Q")], Sampling()))
    sent = {context.name: [m.content for m in call] for context, call in zip(contexts, calls, strict=True)}
    past = [message.content for message in person.history]
    assert sent["none"] == ["Be brief.", "Q"]
    assert sent["instruction"] == [f"Be brief.\n\n{INSTRUCTION}", "Q"]
    assert sent["profile"] == [f"Be brief.\n\n{INSTRUCTION}\n\nLikes tea.", "Q"]
    assert sent["history"] == ["Be brief.", *past, "Q"]
    assert not set(sent["filler"]) & set(past)
    assert len("".join(sent["filler"])) == pytest.approx(len("".join(sent["history"])), rel=0.02)
