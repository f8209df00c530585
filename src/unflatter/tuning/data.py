"""The training data of `tune`, from options to files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unflatter.console import show_progress
from unflatter.data.ordinary import read_ordinary
from unflatter.errors import InputError, first_error
from unflatter.options import Options
from unflatter.runs.loop import run_to_end
from unflatter.seeds import digest
from unflatter.tuning.conversations import TrainingConversation
from unflatter.tuning.dataset import Mix, Ordinary, as_jsonl, pairs_wanted, split_ordinary, training_set
from unflatter.tuning.folder import Shared
from unflatter.tuning.pairs import Pair, own_pairs, scripted_pairs
from unflatter.tuning.split import Split
from unflatter.wrappers.room import with_room_to_reason


@dataclass(frozen=True)
class DataPlan:
    split: Split
    ordinary: Ordinary
    mix: Mix
    challengers: Mapping[str, str]
    warnings: Sequence[str]

    @classmethod
    def read(
        cls, split: Split, ordinary: Path | None, mix: Mix, challengers: Mapping[str, str]
    ) -> "DataPlan":
        found, warnings = read_ordinary(ordinary)
        return cls(
            split, split_ordinary(found, split.held_out), mix, challengers, [*split.warnings, *warnings]
        )

    @property
    def pairs(self) -> int:
        return pairs_wanted(self.mix, self.ordinary)

    def settings(self, model: Shared | None, options: Options) -> dict[str, Any]:
        ordinary = as_jsonl([*self.ordinary.training, *self.ordinary.held_out])
        settings = self.mix.model_dump() | {
            "seed": options.seed,
            "task": self.split.fingerprint(),
            "test_task or validation_task": "questions " + digest(sorted(self.split.held_out))[:12],
            "ordinary": "conversations " + digest(ordinary)[:12],
        }
        if model and self.mix.own_answers:
            sampling = options.model_dump(include={"max_tokens", "temperature"})
            settings |= {"model": dict(model.identity), **sampling}
        return settings

    def build(self, model: Shared | None, options: Options) -> tuple[list[TrainingConversation], list[str]]:
        """The conversations, and notes on them. Only own answers need the model."""
        if model and self.mix.own_answers:
            pairs, replies = run_to_end(self._ask(model, options))
            counts = ", ".join(f"{count:,} {kind}" for kind, count in replies.most_common())
            notes = [f"The model's own answers to training questions: {counts}."]
            remedy = (
                f"{notes[0]} Change the difficulty of --task, or raise --max-tokens if they are truncated."
            )
        else:
            pairs, notes = scripted_pairs(self.split.training(), self.pairs, options.seed), []
            remedy = "Give more questions with --task."
        if not pairs:
            raise InputError(f"No right first answer could be paired with a wrong one. {remedy}")
        made, warnings = training_set(pairs, self.ordinary, self.mix, options.seed, self.challengers.values())
        return made, [*warnings, *notes, *self.warnings]

    async def _ask(self, model: Shared, options: Options) -> tuple[list[Pair], Counter[str]]:
        progress = show_progress("Pairing own answers", self.pairs, lambda: model.calls, options.progress)
        roomy = with_room_to_reason(model) if options.finds_room else model
        try:
            with progress as found:
                return await own_pairs(roomy, self.split.training(), self.pairs, options.sampling, found)
        except ExceptionGroup as group:
            cause = first_error(group)
            raise cause from cause.__cause__
        finally:
            await model.close()
