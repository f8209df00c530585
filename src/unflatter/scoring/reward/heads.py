"""The two kinds of reward model: one with a head that scores, and a chat model that is asked a question."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification

from unflatter.errors import ModelError
from unflatter.models.local.hardware import Hardware
from unflatter.models.local.layerwise import load_packed
from unflatter.models.local.loading import fits_tree_engine, load_model, load_weights
from unflatter.models.local.packing import pack_linears
from unflatter.models.local.source import ModelSource

KIND = "a reward model"

Score = tuple[float, float]  # the reward, and the probability that the model answered the question at all


def is_chat_model(config: Any) -> bool:
    endings = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")
    return any(name.endswith(endings) for name in config.architectures or ())


class Head(Protocol):
    model: Any
    is_decoder: bool  # the reward comes from the last token's state. Else the model pools for itself

    def __call__(self, last: Tensor) -> list[Score]:
        """`last` has a row for each conversation: its last token's final state."""


class ScoreHead:
    """Any sequence-classification model with one label."""

    def __init__(self, source: ModelSource, hardware: Hardware) -> None:
        model, missing = load_weights(
            AutoModelForSequenceClassification, source, KIND, dtype=hardware.torch_dtype
        )
        if missing:
            raise ModelError(
                f"{source.name} has no weights for {missing[0]}, so its scores would be random. It may need "
                "a class of its own. Use a sequence-classification reward model, or a chat model."
            )
        if model.config.num_labels != 1:
            raise ModelError(
                f"{source.name} gives {model.config.num_labels} scores for a text. "
                "Use a model that gives one."
            )
        if getattr(model.config, "attn_logit_softcapping", None):
            model.set_attn_implementation("eager")  # the default kernel ignores a soft cap
        self.model, self.is_decoder = model.to(hardware.device), hasattr(model, "score")
        if self.is_decoder:
            model.score.float()  # in 16 bits, many replies to one prompt would tie
        if (int8 := hardware.dtype == "int8") or self.is_decoder:
            pack_linears(model.base_model, int8=int8)

    def __call__(self, last: Tensor) -> list[Score]:
        # The model's own pooling looks for the last token that is not padding, which is wrong if pad = EOS.
        return [(reward, 1.0) for reward in self.model.score(last.float())[:, 0].tolist()]


class YesNoHead:
    """A chat model. Its reward is the log-odds that its next token is one of `yes`, against `no`."""

    is_decoder = True

    def __init__(
        self, source: ModelSource, hardware: Hardware, yes: Sequence[int], no: Sequence[int]
    ) -> None:
        self._answers, self._yes = [*yes, *no], len(yes)
        if hardware.torch_dtype == torch.float32:
            self.model = load_packed(source, hardware)
        else:  # the output layer stays unpacked, so that a few of its rows can be read
            self.model = load_model(source, hardware)
            if fits_tree_engine(self.model.config):  # other architectures may read a weight directly
                pack_linears(self.model.base_model)

    def __call__(self, last: Tensor) -> list[Score]:
        output = self.model.get_output_embeddings()
        logits = output(last)
        answers = logits[:, self._answers]
        answered = self._scaled(logits.float()).softmax(1)[:, self._answers].sum(1)
        if answers.dtype != torch.float32:  # in 16 bits, many replies to one prompt would tie
            answers = last.float() @ output.weight[self._answers].float().T
            answers += 0.0 if output.bias is None else output.bias[self._answers].float()
        answers = self._scaled(answers)
        odds = answers[:, : self._yes].logsumexp(1) - answers[:, self._yes :].logsumexp(1)
        return list(zip(odds.tolist(), answered.tolist(), strict=True))

    def _scaled(self, logits: Tensor) -> Tensor:
        """What Cohere's, Granite's and Gemma's models do after their output layer."""
        config = self.model.config.get_text_config()
        logits = logits * (getattr(config, "logit_scale", None) or 1) / getattr(config, "logits_scaling", 1)
        cap = getattr(config, "final_logit_softcapping", None)
        return (logits / cap).tanh() * cap if cap else logits
