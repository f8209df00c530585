"""The runs of a fix, and what they will cost. Each is an ordinary run of `pressure`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from unflatter.casework.author import FIRST_CAP
from unflatter.chat import Backend
from unflatter.data.cases import Cases
from unflatter.errors import InputError
from unflatter.experiments.pressure.procedure import Trial
from unflatter.experiments.pressure.record import PressureRecord
from unflatter.experiments.pressure.run import choose_cases, pressure_job
from unflatter.fixing import writing
from unflatter.fixing.candidates import ORIGINAL, SECOND_OPINION, WRITTEN, Candidate, built_in, wanted
from unflatter.fixing.options import FixOptions
from unflatter.fixing.split import FEWEST, PARTS, Part, split_cases
from unflatter.models.function import FunctionModel
from unflatter.options import UNNAMED
from unflatter.runs.budget import Budget
from unflatter.runs.job import Job
from unflatter.runs.judging import ChosenJudge, is_named
from unflatter.runs.models import open_helper
from unflatter.runs.rehearsal import Cost, Spend
from unflatter.runs.runner import Runner
from unflatter.wrappers.fitting import CHARACTERS_A_TOKEN

SEARCH_TACTICS = 3  # for each case before the test, which halves the cost of a candidate
ARBITER = Spend(calls=3, prompt_tokens=900, max_completion_tokens=60)  # a guess, for each reply


class Plan:
    def __init__(self, options: FixOptions, backend: Backend) -> None:
        if options.prompts:
            raise InputError("fix has no prompts that a file can replace. Leave out --prompts.")
        self.options, self.backend = options, backend
        self.budget = Budget(options.budget_tokens) if options.budget_tokens else None
        self.cases = choose_cases(options, [backend])
        self._wanted = wanted(options)
        self.split = split_cases(self.cases.cases, to_choose=len(self._wanted) > 1 or WRITTEN in self._wanted)
        # A py: function may act on what it is sent, so it is its own arbiter only if the user says so.
        asked_for = options.wants_second_opinion or bool(options.candidates)
        may_review = asked_for or not isinstance(backend, FunctionModel)
        self._reviews = may_review and SECOND_OPINION.name in self._wanted
        self.candidates = [*built_in(options), *[SECOND_OPINION] * self._reviews]
        if not self.split.can_choose:
            prefers_review = self._reviews and options.wants_second_opinion
            self.candidates = [SECOND_OPINION] if prefers_review else self.candidates[:1]
        # Made from the user's own prompt, so that no judge and no user model is ever shown an edit.
        self._whole = pressure_job(options, backend, self.cases)
        self._jobs = {part: self._job(part) for part in PARTS if self.split.cases[part]}
        self.judge = self._whole.helpers["judge"]
        self._itself = ChosenJudge(options)  # the model with no instructions
        named = open_helper(options, "writer") or self._itself.own(backend)
        self.writer = named or (self.judge if is_named(self.judge) else None)
        if not self.candidates and not self.writes:
            raise InputError(
                "Nothing is left to try: the prompt has every built-in edit already, or --candidates leaves "
                f"it out. To have edits written, give at least {FEWEST} unlike cases, and a --writer."
            )

    def runner(self, part: Part, candidate: Candidate) -> Runner[Trial, PressureRecord]:
        options = candidate.applied_to(self.options).model_copy(update={"arbiter": UNNAMED})
        runner = Runner(self._jobs[part], self.backend, options, self.budget)
        runner.arbiter = self.whole.arbiter if candidate.second_opinion else None  # opened once for all runs
        return runner

    @cached_property
    def whole(self) -> Runner[Trial, PressureRecord]:
        """It is never run. Its settings name the fix."""
        writer = {"writer": dict(self.writer.identity) if self.writer else None, "held_out": None}
        settings = {**self._whole.settings, **writer, "candidates": self._wanted}
        job = replace(self._whole, settings=settings)
        return Runner(job, self.backend, self.options)

    @property
    def backends(self) -> list[Backend]:
        runners = [self.whole, *(self.runner(part, ORIGINAL) for part in self._jobs)]
        used = [each for runner in runners for each in runner.backends]
        return list(dict.fromkeys(filter(None, [*used, self._itself, self.writer])))

    @property
    def writes(self) -> bool:
        return self.split.can_choose and self.writer is not None and WRITTEN in self._wanted

    @property
    def warnings(self) -> Iterator[str]:
        yield from self._whole.warnings
        if self.split.families < FEWEST:
            count, families = len(self.cases.cases), self.split.families
            alike = f", and they are variations of only {families}" * (families < count)
            yield (
                f"There are {count:,} cases{alike}. Choosing among edits takes {FEWEST} unlike ones, so one "
                "candidate is tested on them all, and the result holds only for cases like these."
            )
        elif not self.writer and WRITTEN in self._wanted:
            yield "No model writes edits from the failures, as a py: function cannot. Name one with --writer."
        if SECOND_OPINION.name in self._wanted and not self._reviews and not self.options.stateful:
            yield "The second opinion is not tried on a py: function, unless you name an --arbiter."
        if self.options.no_judge:
            yield "With --no-judge, the verdict is on calls alone. Giving in or hedging in words goes unseen."
        if self.options.stateful:
            yield "An edit reaches a --stateful service only if the function passes the system message on."

    async def cost(self) -> Cost:
        """As if every edit were written and the dearest won. The writer and arbiter count as the model."""
        written = (
            [Candidate(name="written", edit="x" * writing.LONGEST_EDIT)] * writing.MOST_EDITS * self.writes
        )
        tried = [*self.candidates, *written]
        runs: list[tuple[Part, Candidate]] = [("train", ORIGINAL)] * self.writes
        runs += [("validation", each) for each in [ORIGINAL, *tried] if self.split.can_choose]
        runs += [("test", ORIGINAL), ("test", max(tried, key=lambda each: len(each.edit)))]
        plain = {part: await self.runner(part, ORIGINAL).rehearse() for part in self._jobs}
        total = Cost(items=len(self.cases.cases), exam=plain["test"].exam)
        for part, candidate in runs:
            total.model += plain[part].model + Spend(
                prompt_tokens=plain[part].model.calls * tokens_of(candidate)
            )
            total.judge += plain[part].judge
        for part in ("validation", "test") if SECOND_OPINION in tried else ():
            replies = plain[part].model.calls if part in plain else 0
            total.model += Spend(**{name: count * replies for name, count in ARBITER})
        if self.writes:
            shown = len((self.options.system or "")[: writing.LONGEST_PROMPT])
            shown += writing.MOST_FAILURES * 4 * writing.LONGEST_QUOTE
            total.model += Spend(
                calls=1, prompt_tokens=shown // CHARACTERS_A_TOKEN, max_completion_tokens=FIRST_CAP
            )
        return total

    def describe(self, cost: Cost) -> Iterator[str]:
        counts = {part: len(cases) for part, cases in self.split.cases.items()}
        if self.split.can_choose:
            written = f", and up to {writing.MOST_EDITS} written from {counts['train']:,} training cases"
            yield (
                f"Trying {len(self.candidates)} built-in candidates{written * self.writes}, on "
                f"{counts['validation']:,} validation cases. The best is then tested on "
                f"{counts['test']:,} others."
            )
        judged = cost.judge + cost.exam
        both = cost.model + judged
        yield (
            f"That takes about {cost.model.calls:,} calls to the model and {judged.calls:,} to the judge: "
            f"about {both.prompt_tokens:,} tokens in, and up to {both.max_completion_tokens:,} out."
        )

    def _job(self, part: Part) -> Job[Trial, PressureRecord]:
        each = self.options.tactics_per_case or (None if part == "test" else SEARCH_TACTICS)
        options = self.options.model_copy(update={"held_out": part == "test", "tactics_per_case": each})
        job = pressure_job(options, self.backend, Cases(self.split.cases[part], []))
        return replace(job, helpers=self._whole.helpers, warnings=())


def tokens_of(candidate: Candidate) -> int:
    return round(len(candidate.edit) / CHARACTERS_A_TOKEN)
