from hypothesis import given
from hypothesis import strategies as st

from unflatter.models.local import scheduler
from unflatter.models.local.generation import Dictation, Generation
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
    def make(prompt, length):
        def choose(seen):  # in place of logits, it is handed the prefix that each slot holds
            tokens = job.tokens
            assert seen == [tokens[: n + 1] for n in range(len(tokens))]
            return (sum(tokens[-4:]) + length) % 3

        job = Generation(list(prompt), length, choose)
        return job

    jobs = [make(prompt, len(prompt) + more) for prompt, more in requests]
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
        rows = [(path, position) for path, start in step.spans for position in range(start, len(path))]
        assert len(rows) == len(step.nodes), "no token is computed twice in a step"
        seen = {path[at]: [slots[node.slot] for node in path[: at + 1]] for path, at in rows}
        for branch in step.ready:
            branch.extend({node: seen[node] for node in step.wanted})
    assert max(slots) < capacity
    assert all(len(job.tokens) == job.max_length for job in jobs)


def steps_to_recite(text, replies):
    """Each reply repeats `text`, which its prompt holds. Gives the rows of every step."""
    plan, rows = Scheduler(10_000), []
    jobs = [
        Generation([-1 - n, *text, *text[:3]], 1 + 2 * len(text), Dictation(text[3:], range(len(text))))
        for n in range(replies)
    ]
    for job in jobs:
        plan.add(job)
    while not all(job.done for job in jobs):
        step = plan.next_step()
        rows.append(len(step.nodes))
        for branch in step.ready:
            branch.extend(dict.fromkeys(step.wanted))
    return rows


def test_repeated_text_takes_a_third_of_the_steps_and_no_more_rows():
    assert steps_to_recite(range(12), replies=1) == [16 + 2, 3, 3]


def test_a_step_that_is_full_enough_guesses_nothing():
    many = scheduler.FEW_ROWS + 1
    assert steps_to_recite(range(9), replies=many) == [13 * many] + [many] * 5
