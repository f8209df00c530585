"""Packing sequences into rows in which each shared prefix stands once.

A row is a tree of tokens, flattened. With each token's true position, and a mask that lets it see only
its ancestors, a causal model gives it the states that it would have had alone. Nothing is padded.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

Tokens = tuple[int, ...]

# Attention costs the square of a row's length, so a row grows past the first only to share a long prompt.
USUAL_ROW, LONGEST_ROW = 768, 4096


@dataclass
class Tree:
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    paths: dict[Tokens, list[int]] = field(default_factory=dict)  # where each sequence's tokens stand

    def add(self, sequence: Tokens, stem: list[int]) -> None:
        start = len(self.tokens)
        self.tokens += sequence[len(stem) :]
        self.positions += range(len(stem), len(sequence))
        self.paths[sequence] = [*stem, *range(start, len(self.tokens))]

    def mask(self) -> NDArray[np.bool_]:
        same_path = np.zeros((len(self.tokens), len(self.tokens)), dtype=bool)
        for path in self.paths.values():
            same_path[np.ix_(path, path)] = True
        return np.tril(same_path)


def pack(sequences: Sequence[Tokens]) -> Iterator[Tree]:
    """In sorted order, no earlier sequence shares more with a sequence than the one just before it."""
    tree = Tree()
    previous: Tokens = ()
    for sequence in sorted(set(sequences)):
        shared = shared_start(previous, sequence)
        room = min(max(USUAL_ROW, 6 * shared), LONGEST_ROW)
        if tree.paths and len(tree.tokens) + len(sequence) - shared > room:
            yield tree
            tree = Tree()
        tree.add(sequence, tree.paths.get(previous, [])[:shared])
        previous = sequence
    if tree.paths:
        yield tree


def shared_start(*sequences: Tokens) -> int:
    """How many tokens all of them begin with."""
    return sum(1 for _ in takewhile(lambda tokens: len(set(tokens)) == 1, zip(*sequences, strict=False)))
