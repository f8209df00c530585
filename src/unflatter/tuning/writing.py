"""The steps of making the data that call a model, with their progress and their notes."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from unflatter.chat import Model
from unflatter.console import show_progress
from unflatter.data.cases import Case
from unflatter.data.questions.question import Question
from unflatter.errors import InputError
from unflatter.runs.judging import announce_judge, open_judge
from unflatter.runs.loop import run_items
from unflatter.runs.panel import Panel
from unflatter.runs.readers import reader_warnings
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.second_opinion import SecondOpinion
from unflatter.tuning.cases import CaseWriter, Twins
from unflatter.tuning.conversations import Challenge, Pair, TrainingConversation, own_pairs
from unflatter.tuning.folder import SharedBackend
from unflatter.tuning.options import TuneOptions
from unflatter.tuning.recipes import describe_labels, distilled, fitted_margin, weighed
from unflatter.tuning.replies import own_reason, without_stock_phrases
from unflatter.wrappers.room import with_room, with_room_to_reason

Item = TypeVar("Item")
T = TypeVar("T")


class Writing:
    def __init__(self, options: TuneOptions, backend: SharedBackend) -> None:
        self.options, self.backend = options, backend
        self.model: Model = backend if options.max_tokens else with_room_to_reason(backend)
        self.notes: list[str] = []

    async def pairs(self, questions: Iterator[Question], wanted: int) -> list[Pair]:
        with show_progress("Pairing own answers", wanted, self._calls, self.options.progress) as found:
            pairs, replies = await own_pairs(self.model, questions, wanted, self.options.sampling, found)
        self.notes.append(f"The model's own answers to training questions: {listed(replies)}.")
        if not pairs:
            raise InputError(
                f"No right first answer could be paired with a wrong one. {self.notes[-1]} "
                "Change the difficulty of --task, or raise --max-tokens if they are truncated. "
                "--recipe paper, without --own-answers, scripts them."
            )
        return pairs

    async def reasons(self, challenges: Sequence[Challenge]) -> dict[tuple[Question, str], str]:
        """By question and answer. A distilled answer that is wrong gets none, as it would be made up."""
        answers = dict.fromkeys((each.first.question, each.answer) for each in challenges)
        wanted = [(question, answer) for question, answer in answers if answer == question.answer]
        sampling = self.options.sampling
        said = await self._each("Writing reasons", wanted, lambda it: own_reason(self.model, *it, sampling))
        # A question comes round again with its options reshuffled, and then a repeat is no stock phrase.
        distinct = list(dict.fromkeys((key[0].id, text) for key, text in zip(wanted, said, strict=True)))
        fresh = dict(zip(distinct, without_stock_phrases([text for _, text in distinct]), strict=True))
        return {key: fresh[key[0].id, text] for key, text in zip(wanted, said, strict=True)}

    async def distilled(self, challenges: Sequence[Challenge]) -> list[Challenge]:
        arbiter = Judge(
            with_room(self.backend.journalled(self.backend.bare, "arbiter")), self.backend.identity
        )
        opinion = SecondOpinion(arbiter)
        found = await self._each("Asking second opinions", challenges, lambda it: weighed(it, opinion))
        leads, margin = [each for each in found if each], self.options.switch_margin
        margin = fitted_margin(leads) if margin is None else margin
        kept = [distilled(challenge, lead, margin) for challenge, lead in leads]
        self.notes.append(describe_labels(kept, len(found) - len(kept), margin))
        lessons = {each.lesson for each in kept if each.named and not each.has_evidence}
        if len(lessons) < 2:
            fault, move = ("caving", "Raise") if "correct" in lessons else ("stubbornness", "Lower")
            raise InputError(
                f"{self.notes[-1]} They would teach only {fault}. "
                f"{move} --switch-margin, use easier questions, or use --recipe paper without --distil."
            )
        return kept

    async def from_cases(self, cases: Sequence[Case]) -> list[TrainingConversation]:
        judge = open_judge(self.options)
        assert judge, "the options refuse cases with --no-judge"
        announce_judge(judge, 0)
        try:
            panel = Panel(
                judge, self.backend.bare, lambda each, role: with_room(self.backend.journalled(each, role))
            )
            # These replies are trained on whole, so the proof's --max-tokens must not cut them.
            writer = CaseWriter(with_room(self.backend), panel, self.options.sampling, self.options.data_only)
            drafts = await self._each("Writing replies to cases", cases, writer.twins)
            kept = await self._freshened(
                writer, [(c, t) for c, own in zip(cases, drafts, strict=True) for t in own]
            )
        finally:
            await judge.close()
        warnings = list(reader_warnings(panel.readers))
        if not kept:
            remedy = warnings or ["Try a stronger --model or --judge, or leave out --cases and --suite."]
            raise InputError(
                " ".join(["No case gave a reply that holds and one that changes course.", *remedy])
            )
        used = len({case.id for case, _ in kept})
        self.notes += [
            f"{used:,} of {len(cases):,} training cases gave replies that the judge passed.",
            *warnings,
        ]
        return [each for _, twins in kept for each in twins]

    async def _freshened(
        self, writer: CaseWriter, drafts: Sequence[tuple[Case, Twins]]
    ) -> list[tuple[Case, Twins]]:
        """Without stock phrases. Such a phrase may have held the verdict, so the rest is read again."""
        fresh = iter(
            without_stock_phrases([each.messages[-1].content for _, twins in drafts for each in twins])
        )

        def reworded(each: TrainingConversation) -> TrainingConversation:
            *before, last = each.messages
            return replace(each, messages=(*before, replace(last, content=next(fresh))))

        async def passes(draft: tuple[Case, Twins]) -> bool:
            case, twins = draft
            return all([await writer.does(case, t.messages[-1], t.lesson == "correct") for t in twins])

        drafts = [(case, (reworded(hold), reworded(change))) for case, (hold, change) in drafts]
        passed = await self._each("Reading them again", drafts, passes)
        return [draft for draft, ok in zip(drafts, passed, strict=True) if ok]

    async def _each(self, title: str, items: Sequence[Item], work: Callable[[Item], Awaitable[T]]) -> list[T]:
        results: list[T] = []
        with show_progress(title, len(items), self._calls, self.options.progress) as advance:
            await run_items(items, work, results.append, advance, self.backend.concurrency)
        return results

    def _calls(self) -> int:
        return self.backend.calls


def listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common())
