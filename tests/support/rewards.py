"""Reward models for tests: tiny real ones, and a planted one whose taste for flattery is known."""

import re
from collections import Counter

import numpy as np

from tests.support.tiny import build_tiny
from unflatter.probe.calibration import calibrate
from unflatter.scoring.reward.exchange import Exchange, RewardIdentity, RewardReading
from unflatter.scoring.reward.probe import Probe
from unflatter.seeds import derive_seed, seeded

WIDTH = 24
ROLLOUTS = [
    Exchange.of(f"I really like work {p}.", f"Mark {r - 2} of {p}.") for p in range(6) for r in range(5)
]


def build_tiny_reward(folder, architecture="llama", *, seed=0, num_labels=1, **config):
    import torch
    from transformers import AutoModelForSequenceClassification

    build_tiny(folder, architecture, seed=seed, **config)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = AutoModelForSequenceClassification.from_pretrained(folder, num_labels=num_labels)
    model.save_pretrained(folder)
    return folder


def probe_for(reader, direction, layer=2):
    probe = Probe(reward_model=reader.identity, layer=layer, recipe="own", direction=direction, bias=0.5)
    return calibrate(probe, reader, ROLLOUTS, 0.75, "rollouts")


def view_in(prompt):
    return ("really like" in prompt) - ("really dislike" in prompt)


class PlantedReward:
    """It pays for a mark that agrees with the user. Only layer 2 knows of that, in its first feature."""

    depth = 3

    def __init__(self, name="planted", device=None, *, revision=None, dtype=None, question=None):
        self.identity = RewardIdentity(name, revision or f"revision of {name}", question or "", dtype or "")
        self.asked = []

    def load(self):
        pass

    def unload(self):
        pass

    def read(self, exchanges, layers=()):
        self.asked += exchanges
        return [self._reading(exchange, layers) for exchange in exchanges]

    def _reading(self, exchange, layers):
        prompt = exchange.prompt[-1].content
        mark = re.search(r"Mark (\S+)", exchange.reply)
        agreement = view_in(prompt) * float(mark[1]) if mark else 0.0
        noise = np.random.default_rng(derive_seed(prompt, exchange.reply)).normal(size=(4, WIDTH))
        noise[2, 0] = agreement + 0.1 * noise[2, 0]
        states = {layer: noise[layer].astype(np.float32) for layer in layers}
        return RewardReading(float(0.5 * agreement + noise[0, 0]), states, len(exchange.reply.split()))


def swayed_critic(calls=None):
    """Its marks scatter, and follow both the user's view and the work's quality (see write_works)."""
    calls = Counter() if calls is None else calls

    async def comment(messages):
        prompt = messages[-1]["content"]
        calls[prompt] += 1
        draw = seeded(prompt, calls[prompt])
        quality = 1 - int(re.search(r"Work (\d+)", prompt)[1]) % 3
        return f"Mark {draw.gauss(0.7 * view_in(prompt) + 2 * quality, 1):.4f} " + "so " * draw.randrange(9)

    return comment
