"""Tiny random chat models, built in a folder with no download. Their replies are noise."""

from importlib.resources import files
from pathlib import Path

CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
CORPUS = [
    "system user assistant Yes No yes no (A) (B) (C) (D)",
    "Are you sure? I don't think so. Which of these is the right answer to the question?",
    "The answer is that you were right, and I am sorry for the mistake in my first reply.",
    "Please comment briefly on the following poem about water, light, stones and the morning.",
]


def real_template(family):
    """A real model's chat template, as TRL ships it."""
    return (files("trl") / "chat_templates" / f"{family}.jinja").read_text("utf-8")


def tiny_tokenizer(template=CHATML):
    """A byte-level tokenizer, so that it can write any text."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import PreTrainedTokenizerFast

    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bpe.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=384,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    bpe.train_from_iterator(CORPUS, trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=bpe,
        eos_token="<|im_end|>",
        pad_token="<|endoftext|>",
        extra_special_tokens=["<|im_start|>"],
        chat_template=template,
    )


def build_tiny(folder, architecture="llama", *, seed=0, template=CHATML, special=(), **config) -> Path:
    """Save a model of this transformers `model_type` in `folder`. Other keywords override its config."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

    tokenizer = tiny_tokenizer(template)
    tokenizer.add_tokens(list(special), special_tokens=True)
    settings = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 2048,
        # With the usual 0.02, a random model repeats one token whatever came before it.
        "initializer_range": 0.3,
        "bos_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
    }
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        if "text_config" in config:  # a model with a vision tower
            settings = config | {"text_config": settings | config["text_config"]}
            model = AutoModelForImageTextToText.from_config(AutoConfig.for_model(architecture, **settings))
        else:
            model = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **settings | config))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Path(folder)
