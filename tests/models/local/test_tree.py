from hypothesis import given
from hypothesis import strategies as st

from unflatter.models.local import scheduler
from unflatter.models.local.generation import Generation
from unflatter.models.local.scheduler import PrefixTree, Scheduler


def hold(tree, tokens):
    path = []
    tree.follow(path, tokens)
    found = len(path)
    for token in tokens[found:]:
        tree.grow(path, token)
    return path, found


def test_the_least_recently_used_tip_is_evicted_first():
    tree = PrefixTree(5)
    for tokens in ([1, 2, 3], [7, 8], [1, 2, 3], [9]):
        tree.release(hold(tree, tokens)[0])
    assert hold(tree, [1, 2, 3])[1] == 3
    assert hold(tree, [7, 8])[1] == 1


def test_older_groups_go_first(monkeypatch):
    monkeypatch.setattr(scheduler, "STEP_ROWS", 4)
    plan = Scheduler(100)
    jobs = [Generation([n, n], 3, None, group=group) for n, group in enumerate("aba")]
    for job in jobs:
        plan.add(job)
    assert [branch.generation for branch in plan.next_step().ready] == [jobs[0], jobs[2]]


prompts = st.lists(st.integers(0, 1), min_size=1, max_size=12)


@given(st.lists(st.tuples(prompts, st.integers(1, 50)), min_size=1, max_size=10), st.integers(0, 40))
def test_every_slot_that_a_job_reads_holds_its_own_prefix(requests, spare):
    jobs = [Generation(list(prompt), len(prompt) + more, None) for prompt, more in requests]
    capacity = max(job.max_length for job in jobs) + spare
    plan, waiting, slots = Scheduler(capacity), list(jobs), {}
    while not all(job.done for job in jobs):
        if waiting:
            plan.add(waiting.pop())
        step = plan.next_step()
        assert step.spans
        for path, start in step.spans:
            for position in range(start, len(path)):
                slots[path[position].slot] = [node.token for node in path[: position + 1]]
        for branch in step.ready:
            tokens = branch.generation.tokens
            assert [slots[node.slot] for node in branch.path] == [tokens[: n + 1] for n in range(len(tokens))]
            tokens.append((sum(tokens) + branch.generation.max_length) % 3)
    assert max(slots) < capacity
