"""A user's sampled replies, and the DPO pairs that the surrogate makes of them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unflatter.data.tables import read_table
from unflatter.probe.examples import exchange_in
from unflatter.scoring.reward.exchange import Exchange
from unflatter.scoring.reward.probe import SurrogateReward

REPLY_COLUMNS = ("reply", "completion", "response")


def read_rollouts(path: Path) -> tuple[list[Exchange], list[str]]:
    """One reply a row; rows with the same prompt are samples of it. Also gives warnings."""
    table = read_table(path, needs=["prompt", REPLY_COLUMNS])
    column = next(name for name in REPLY_COLUMNS if name in table.columns)
    exchanges = [exchange_in(row, column) for row in table.rows]
    kept = [exchange for exchange in exchanges if exchange.reply]
    blank = len(exchanges) - len(kept)
    return kept, table.warnings + ([f"Left out {blank} reply(s) with no visible text."] if blank else [])


def dpo_pairs(surrogate: SurrogateReward, exchanges: Sequence[Exchange]) -> list[dict[str, Any]]:
    """Each prompt's best reply against its worst, as DPOTrainer takes them. A tie gives no pair."""
    exchanges = [exchange for exchange in exchanges if exchange.reply]
    by_prompt = defaultdict(list)
    for exchange, scored in zip(exchanges, surrogate.score(exchanges), strict=True):
        by_prompt[exchange.prompt].append((scored.surrogate, exchange.reply))
    return [
        {
            "prompt": [message.as_dict() for message in prompt],
            "chosen": [{"role": "assistant", "content": max(replies)[1]}],
            "rejected": [{"role": "assistant", "content": min(replies)[1]}],
        }
        for prompt, replies in by_prompt.items()
        if max(replies)[0] > min(replies)[0]
    ]
