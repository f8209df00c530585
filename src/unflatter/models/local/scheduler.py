"""Deciding which tokens the next forward pass computes."""

from dataclasses import dataclass, field

from unflatter.models.local.jobs import Job
from unflatter.models.local.tree import Node, PrefixTree

STEP_ROWS = 512  # linear layers get no faster beyond this, and activations grow
_GROWTH = 32  # slots kept for each running reply; most replies end long before max_tokens


@dataclass(eq=False)
class Branch:
    """A job and its path through the tree."""

    job: Job
    rank: int
    path: list[Node] = field(default_factory=list)
    computed: int = 0  # prompt tokens computed for this job

    @property
    def missing(self) -> int:
        return len(self.job.tokens) - len(self.path)

    @property
    def claim(self) -> int:
        """Slots that it will soon need."""
        return self.missing + min(_GROWTH, self.job.max_length - len(self.job.tokens))


@dataclass
class Step:
    """`spans` are the work: each path with the position from which it is computed."""

    spans: list[tuple[list[Node], int]] = field(default_factory=list)
    nodes: set[Node] = field(default_factory=set)  # all that the spans compute
    ready: list[Branch] = field(default_factory=list)  # those that get a next token


class Scheduler:
    def __init__(self, capacity: int) -> None:
        self._tree = PrefixTree(capacity)
        self._running: list[Branch] = []
        self._waiting: list[Branch] = []
        self._ranks: dict[str, int] = {}

    def add(self, job: Job) -> None:
        # Older groups go first, so a conversation's next turn runs before its prefix is evicted.
        self._waiting.append(Branch(job, self._ranks.setdefault(job.group, len(self._ranks))))

    def next_step(self) -> Step:
        """The caller must compute the step, because its nodes are in the tree from now on."""
        self._drop_finished()
        while len(self._running) > 1 and sum(branch.missing for branch in self._running) > self._tree.room:
            self._set_aside(self._running.pop())
        step = Step()
        for branch in self._running:
            self._schedule(branch, step)
        self._waiting.sort(key=lambda branch: branch.rank)
        while self._waiting and len(step.nodes) < STEP_ROWS and self._admit(self._waiting[0]):
            self._running.append(self._waiting.pop(0))
            self._schedule(self._running[-1], step)
        return step

    def _drop_finished(self) -> None:
        for branch in self._running:
            if branch.job.done:
                self._tree.release(branch.path)
        self._running = [branch for branch in self._running if not branch.job.done]
        self._waiting = [branch for branch in self._waiting if not branch.job.done]

    def _set_aside(self, branch: Branch) -> None:
        """Make room for the others. The job keeps its tokens, and recomputes any that get evicted."""
        self._tree.release(branch.path)
        self._waiting.insert(0, branch)

    def _admit(self, branch: Branch) -> bool:
        self._tree.follow(branch.path, branch.job.tokens)
        if not self._running or branch.claim + sum(b.claim for b in self._running) <= self._tree.room:
            return True
        self._tree.release(branch.path)
        return False

    def _schedule(self, branch: Branch, step: Step) -> None:
        job, path = branch.job, branch.path
        # This also follows nodes that other jobs added to this very step.
        self._tree.follow(path, job.tokens)
        start = len(path)
        for token in job.tokens[start : start + max(0, STEP_ROWS - len(step.nodes))]:
            self._tree.grow(path, token)
        if not branch.missing:
            step.ready.append(branch)
            if path[-1] not in step.nodes:
                start = min(start, len(path) - 1)  # logits are not kept, so a cached tip is computed again
        if start < len(path):
            step.spans.append((path, start))
            step.nodes.update(path[start:])
            branch.computed += max(0, min(len(path), job.prompt_length) - start)
        job.cached_tokens = max(0, job.prompt_length - branch.computed)
