"""A tree of token prefixes, which says where each token's keys and values are kept."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field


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
        self._capacity = capacity
        self._used = 0
        self._idle: OrderedDict[Node, None] = OrderedDict()  # least recently used first

    @property
    def room(self) -> int:
        """How many more nodes can be held."""
        return self._capacity - self._used + len(self._idle)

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
        if self._used < self._capacity:
            self._used += 1
            return self._used - 1
        evicted, _ = self._idle.popitem(last=False)
        del evicted.siblings[evicted.token]
        return evicted.slot
