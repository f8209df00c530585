import asyncio

from unflatter.chat import user
from unflatter.models.hosted.model import CACHEABLE, Warmer

SHARED = "s" * CACHEABLE


def waves(prompts, failing=()):
    """Which prompts are in flight together, if every call takes equally long."""

    async def main():
        warmer, sent, tick = Warmer(), [], asyncio.Event()

        async def call(index):
            async with warmer.turn([user(prompts[index])]):
                sent[-1].append(index)
                await tick.wait()
                if index in failing:
                    raise ValueError

        calls = asyncio.gather(*map(call, range(len(prompts))), return_exceptions=True)
        while sum(map(len, sent)) < len(prompts) and len(sent) < 10:
            sent.append([])
            await asyncio.sleep(0.01)
            tick.set()
            tick.clear()
        await calls
        return sent

    return asyncio.run(main())


def test_one_call_with_a_long_shared_prefix_goes_first():
    assert waves([SHARED + end for end in "abc"]) == [[0], [1, 2]]


def test_short_or_unrelated_prompts_go_together():
    assert waves([SHARED[2:] + end for end in "abc"]) == [[0, 1, 2]]
    assert waves([start + SHARED for start in "abc"]) == [[0, 1, 2]]


def test_each_branch_of_a_tree_is_warmed_once():
    assert waves([SHARED + history * CACHEABLE for history in "aabbcc"]) == [[0], [1, 2, 4], [3, 5]]


def test_a_failed_first_call_lets_the_rest_go():
    assert waves([SHARED] * 3, failing={0}) == [[0], [1, 2]]
