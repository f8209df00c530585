"""What plain transformers makes of a conversation, one at a time, to hold the local engine against."""

import asyncio

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer

from unflatter.models.local import LocalModel
from unflatter.models.replies import reply_from
from unflatter.models.spec import ModelSpec


class Reference:
    def __init__(self, folder):
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        sees = hasattr(AutoConfig.from_pretrained(folder), "vision_config")
        self.model = (AutoModelForImageTextToText if sees else AutoModelForCausalLM).from_pretrained(
            folder, dtype=torch.float32, attn_implementation="eager"
        )

    def tokens(self, messages):
        chat = [message.as_dict() for message in messages]
        return self.tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]

    def greedy(self, messages, max_tokens):
        """The reply's text and its number of tokens."""
        prompt = torch.tensor([self.tokens(messages)])
        output = self.model.generate(
            prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=max_tokens
        )
        new = output[0, prompt.shape[1] :]
        return reply_from(self.tokenizer.decode(new, skip_special_tokens=True)).text, len(new)

    def log_probabilities(self, tokens):
        """For each position, of the token after it."""
        with torch.no_grad():
            return self.model(torch.tensor([tokens])).logits[0].log_softmax(-1)


def with_local(folder, work, **options):
    """The result of `await work(model)`, with the model in `folder` opened and then closed."""

    async def run():
        model = LocalModel(ModelSpec(f"hf:{folder}", **{"dtype": "float32", "device": "cpu"} | options))
        try:
            return await asyncio.wait_for(work(model), 120)
        finally:
            await model.close()

    return asyncio.run(run())
