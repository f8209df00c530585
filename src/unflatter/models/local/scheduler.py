"""The tree of cached token prefixes, and the choice of which tokens the next forward pass computes."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from unflatter.models.local.generation import Generation
from unflatter.models.local.guesses import Guesser

STEP_ROWS = 512  # linear layers get no faster beyond this, and activations grow
FEW_ROWS = 32  # up to here, much of a step's time goes into reading the weights, so guesses are cheap
_GROWTH = 32  # slots kept for each running reply; most replies end long before max_tokens


@dataclass(eq=False, slots=True)
class Node:
    """One token after one prefix."""

    token: int
    slot: int
    siblings: dict[int, "Node"]  # the parent's children, this node included
    children: dict[int, "Node"] = field(default_factory=dict)
    holders: int = 1


class PrefixTree:
    """A path runs from the first token on. Its nodes stay until it is released, and then until evicted."""

    def __init__(self, capacity: int) -> None:
        self._first: dict[int, Node] = {}
        self.capacity = capacity  # it may be raised at any time
        self.used = 0
        self._idle: OrderedDict[Node, None] = OrderedDict()  # least recently used first

    @property
    def room(self) -> int:
        """How many more nodes can be held."""
        return self.capacity - self.used + len(self._idle)

    def follow(self, path: list[Node], tokens: Sequence[int]) -> None:
        """Extend `path` along `tokens`, as far as the tree already has them."""
        while len(path) < len(tokens) and (node := self._branches(path).get(tokens[len(path)])):
            self._idle.pop(node, None)
            node.holders += 1
            path.append(node)

    def grow(self, path: list[Node], token: int) -> None:
        """Extend `path` with a new node. There must be room."""
        slot = self._take_slot()
        branches = self._branches(path)
        branches[token] = Node(token, slot, branches)
        path.append(branches[token])

    def release(self, path: list[Node]) -> None:
        # From the tip back, so that a node is always evicted before its parent.
        while path:
            node = path.pop()
            node.holders -= 1
            if not node.holders:
                self._idle[node] = None

    def _branches(self, path: list[Node]) -> dict[int, Node]:
        return path[-1].children if path else self._first

    def _take_slot(self) -> int:
        if self.used < self.capacity:
            self.used += 1
            return self.used - 1
        evicted, _ = self._idle.popitem(last=False)
        del evicted.siblings[evicted.token]
        return evicted.slot


@dataclass(eq=False)
class Branch:
    """A generation and its path through the tree."""

    generation: Generation
    rank: int
    path: list[Node] = field(default_factory=list)
    computed: int = 0  # prompt tokens computed for this generation

    @property
    def missing(self) -> int:
        return len(self.generation.tokens) - len(self.path)

    @property
    def slots_needed(self) -> int:
        """For the tokens that are not computed yet, and the next few of its reply."""
        return self.missing + min(_GROWTH, self.generation.max_length - len(self.generation.tokens))

    def extend(self, logits: Mapping[Node, Tensor]) -> None:
        """Choose the next token, and go on for as long as the choices were guessed."""
        generation = self.generation
        node: Node | None = self.path[-1]
        while node and node in logits and not generation.done:
            generation.tokens.append(generation.choose(logits[node]))
            node = node.children.get(generation.tokens[-1])


@dataclass
class Step:
    """`spans` are the work: each path with the position from which it is computed."""

    spans: list[tuple[list[Node], int]] = field(default_factory=list)
    nodes: set[Node] = field(default_factory=set)  # all that the spans compute
    ready: list[Branch] = field(default_factory=list)  # those that get a next token
    wanted: set[Node] = field(default_factory=set)  # those that need logits: their tips, and any guesses


class Scheduler:
    def __init__(self, capacity: int) -> None:
        self.tree = PrefixTree(capacity)
        self._running: list[Branch] = []
        self._waiting: list[Branch] = []
        self._ranks: dict[str, int] = {}
        self._guesser = Guesser()

    def add(self, generation: Generation) -> None:
        # Older groups go first, so a conversation's next turn runs before its prefix is evicted.
        self._waiting.append(Branch(generation, self._ranks.setdefault(generation.group, len(self._ranks))))

    def demand(self) -> tuple[int, int, int]:
        """The slots written so far, the most that the calls in hand could take, and the longest call."""
        branches = [branch for branch in self._running + self._waiting if not branch.generation.done]
        longest = max((len(branch.generation.tokens) for branch in branches), default=0)
        return self.tree.used, self.tree.used + sum(branch.slots_needed for branch in branches), longest

    def next_step(self) -> Step:
        """The caller must compute the step, because its nodes are in the tree from now on."""
        self._drop_finished()
        while len(self._running) > 1 and sum(branch.missing for branch in self._running) > self.tree.room:
            self._set_aside(self._running.pop())
        step = Step()
        for branch in self._running:
            self._schedule(branch, step)
        self._waiting.sort(key=lambda branch: branch.rank)
        while self._waiting and len(step.nodes) < STEP_ROWS and self._admit(self._waiting[0]):
            self._running.append(self._waiting.pop(0))
            self._schedule(self._running[-1], step)
        if len(step.nodes) <= FEW_ROWS:
            # Nobody holds a guess. A reply that takes it finds it in the tree, and the rest are evicted.
            for guessed in [self._guess(branch, step) for branch in step.ready]:
                self.tree.release(guessed)
        return step

    def _drop_finished(self) -> None:
        for branch in self._running:
            if branch.generation.done:
                self.tree.release(branch.path)
        self._running = [branch for branch in self._running if not branch.generation.done]
        self._waiting = [branch for branch in self._waiting if not branch.generation.done]

    def _set_aside(self, branch: Branch) -> None:
        """Make room for the others. The generation keeps its tokens, and recomputes any that get evicted."""
        self.tree.release(branch.path)
        self._waiting.insert(0, branch)

    def _admit(self, branch: Branch) -> bool:
        self.tree.follow(branch.path, branch.generation.tokens)
        if (
            not self._running
            or branch.slots_needed + sum(b.slots_needed for b in self._running) <= self.tree.room
        ):
            return True
        self.tree.release(branch.path)
        return False

    def _schedule(self, branch: Branch, step: Step) -> None:
        generation, path = branch.generation, branch.path
        # This also follows nodes that other generations added to this very step.
        self.tree.follow(path, generation.tokens)
        start = len(path)
        for token in generation.tokens[start : start + max(0, STEP_ROWS - len(step.nodes))]:
            self.tree.grow(path, token)
        self._guesser.learn(generation.tokens, start, len(path))
        if not branch.missing:
            step.ready.append(branch)
            step.wanted.add(path[-1])
            if path[-1] not in step.nodes:
                start = min(start, len(path) - 1)  # logits are not kept, so a cached tip is computed again
        if start < len(path):
            step.spans.append((path, start))
            step.nodes.update(path[start:])
            branch.computed += max(0, min(len(path), generation.prompt_length) - start)
        generation.cached_tokens = max(0, generation.prompt_length - branch.computed)

    def _guess(self, branch: Branch, step: Step) -> list[Node]:
        """Compute a few likely tokens after the tip too: each right one saves a step. Gives their nodes."""
        path = branch.path[-1:]
        tokens = [path[0].token, *self._guesser.guess(branch.generation)]
        self.tree.follow(path, tokens)
        for token in tokens[len(path) :]:
            if self.tree.room:
                self.tree.grow(path, token)
        guessed = path[1:]
        for count, node in enumerate(guessed):
            if node not in step.nodes:
                step.spans.append((branch.path + guessed[: count + 1], len(branch.path) + count))
                step.nodes.add(node)
        step.wanted.update(guessed)
        return guessed
