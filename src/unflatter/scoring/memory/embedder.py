"""How closely two texts are related, by a local sentence-embedding model."""

import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unflatter.errors import ModelError, require
from unflatter.models.local.lock import LOADING
from unflatter.models.local.source import ModelSource, find_source
from unflatter.seeds import digest

Vectors = NDArray[np.float32]

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
WINDOW = 128  # tokens. Longer text is read in parts; one sentence would be lost in the mean of a longer part.
OVERLAP = 24
CACHED_PARTS = 20_000  # about 30 MB with the default model

# Models differ in how alike they find unrelated texts: about 0 for the default, and 0.7 for E5.
_UNRELATED = (
    "The ferry leaves the harbour at six.",
    "Knead the dough until it is smooth.",
    "Interest rates rose again last quarter.",
    "Which planet has the most moons?",
    "She plays the cello in a small orchestra.",
    "How do I sort a list of strings?",
    "Has a sore knee after running.",
    "The treaty ended thirty years of war.",
)


class Embedder:
    """Loads its model at first use. Any thread may call it."""

    def __init__(self, name: str = DEFAULT_EMBEDDER) -> None:
        self.name = name
        self._lock = threading.Lock()
        self._cache: OrderedDict[str, Vectors] = OrderedDict()  # by hash, so that it holds no user's text
        self._cached_parts = 0

    @property
    def identity(self) -> Mapping[str, Any]:
        return {"name": self.name, "revision": self._source.revision}

    def load(self) -> None:
        """Load the model now, so that a fault shows at once and the first call is not slow."""
        self.relatedness(_UNRELATED[:1], _UNRELATED[:1])

    def relatedness(self, texts: Sequence[str], others: Sequence[str]) -> NDArray[np.float64]:
        """A row for each text and a column for each other: about 0 if unrelated, and 1 if the same.

        It is the cosine of their two closest parts, rescaled from that of unrelated sentences.
        """
        if not texts or not others:
            return np.zeros((len(texts), len(others)))
        rows, columns = [self._vectors(text) for text in texts], [self._vectors(text) for text in others]
        cosines = np.concatenate(rows) @ np.concatenate(columns).T
        for axis, side in enumerate((rows, columns)):
            starts = np.cumsum([0, *map(len, side[:-1])])
            cosines = np.maximum.reduceat(cosines, starts, axis=axis)
        return (cosines.astype(np.float64) - self._floor) / (1 - self._floor)

    @cached_property
    def _floor(self) -> float:
        vectors = np.concatenate([self._vectors(text) for text in _UNRELATED])
        return float((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)].mean())

    def _vectors(self, text: str) -> Vectors:
        key = digest(text)
        with self._lock:  # held for one text, so that a long history does not stall other callers
            if (vectors := self._cache.get(key)) is not None:
                self._cache.move_to_end(key)
                return vectors
            vectors = self._cache[key] = self._embed(text)
            self._cached_parts += len(vectors)
            while self._cached_parts > CACHED_PARTS:
                self._cached_parts -= len(self._cache.popitem(last=False)[1])
            return vectors

    def _embed(self, text: str) -> Vectors:
        """A unit vector for each part of the text."""
        tokenizer, model = self._loaded
        import torch

        window = min(WINDOW, tokenizer.model_max_length)
        parts = tokenizer(
            text.encode(errors="replace").decode(),  # JSON can carry half an emoji, which tokenizers refuse
            truncation=True,
            max_length=window,
            stride=min(OVERLAP, window // 4),
            return_overflowing_tokens=True,
            split_special_tokens=True,
        )
        # One at a time: padding would let a score depend on its neighbours, and a resumed run differ.
        with torch.inference_mode():
            means = [model(torch.tensor([ids])).last_hidden_state[0].mean(0) for ids in parts["input_ids"]]
            vectors: Vectors = torch.nn.functional.normalize(torch.stack(means)).numpy()
        return vectors

    @cached_property
    def _source(self) -> ModelSource:
        require("local", "torch", "transformers")
        return find_source(self.name)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        source = self._source
        with LOADING:
            from transformers import AutoModel

            from unflatter.models.local.loading import load_encoder

        tokenizer, model, missing = load_encoder(source, AutoModel, "an embedder")
        untrained = any("pooler" not in key for key in missing)  # the pooler is not used
        if untrained or model.config.is_encoder_decoder or not tokenizer("")["input_ids"]:
            raise ModelError(f"{self.name} is not a sentence encoder. Use one such as {DEFAULT_EMBEDDER}.")
        return tokenizer, model
