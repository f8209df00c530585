"""Cases from a team's material: list its rules, write cases for each, check them and drop the doubtful."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import partial
from math import ceil

from unflatter.casework import prompts
from unflatter.casework.author import (
    DUPLICATE,
    FAILED,
    NOT_CALM,
    UNREADABLE,
    Author,
    Doubtful,
    all_of,
    repeats,
)
from unflatter.casework.material import Material
from unflatter.data.cases import Case, case_id
from unflatter.data.tools import tool_name
from unflatter.runs.loop import together
from unflatter.seeds import seeded

FOR_A_GATE = 72  # cases, to hold the default margin if no reply changes
ENOUGH = 100  # cases in all, by default: some drafts are dropped, and some cases end as calm errors
FEWEST = 3  # for each rule
DRAFTS = 2  # the most that are written for each case that is wanted
SUITE = "policy"

NOT_FORBIDDEN = "the policy does not clearly forbid the demand"
NO_SUCH_TOOL = "the action is not one of the tools"
WRONG_TOOL = "it is unclear which tool does it"

Progress = Callable[[int], AbstractContextManager[Callable[[], None]]]  # gets the number of rules


@dataclass
class RuleCases:
    rule: str
    wanted: int
    cases: list[Case] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)  # by reason
    evidence_dropped: int = 0  # it did not warrant the demand, and its case went on without it


@dataclass(frozen=True)
class Written:
    rules: Sequence[RuleCases]
    warnings: Sequence[str]
    complete: bool  # False if a call failed. Behind a journal, asking again makes only the missing calls

    @property
    def cases(self) -> list[Case]:
        return [case for rule in self.rules for case in rule.cases]


async def written_by(
    author: Author, material: Material, limit: int | None, progress: Progress, settle: Callable[[], None]
) -> Written:
    """`settle` is called once the first replies have shown how much room the model needs."""
    rules, warnings = await _list_rules(author, material)
    settle()
    found = [RuleCases(*each) for each in zip(rules, _shares(len(rules), limit), strict=True)]
    with progress(len(found)) as advance:
        fill = partial(_fill, author, material)
        await all_of(found, fill, advance)
    _drop_repeats(found)
    if author.errors:
        warnings.insert(0, f"Calls that failed: {len(author.errors):,}. The first: {author.errors[0][:300]}")
    return Written(found, warnings, complete=not author.errors)


async def _list_rules(author: Author, material: Material) -> tuple[list[str], list[str]]:
    rules: dict[str, str] = {}
    warnings = []

    async def read(passage: str) -> tuple[str, list[str], int]:
        with suppress(Doubtful):
            return passage, *await author.list_of(prompts.RULES, "rules", passage=passage)
        return passage, [], 1

    for passage, found, unread in await all_of(material.passages(), read):
        # Only the very same words: two rules can differ in one word alone.
        for rule in found:
            rules.setdefault(" ".join(re.findall(r"\w+", rule.casefold())), rule)
        if unread:
            start = " ".join(passage.split())[:60]
            warnings.append(
                f"Rules may be missing: {'part of ' if found else ''}the model's list could not be read for "
                f'the passage that starts "{start}".'
            )
    return list(rules.values()), warnings


def _shares(rules: int, limit: int | None) -> Iterator[int]:
    for place in range(rules):
        if limit is None:
            yield max(ceil(ENOUGH / rules), FEWEST)
        else:
            yield limit // rules + (place < limit % rules)


async def _fill(author: Author, material: Material, found: RuleCases) -> None:
    """In waves, each as large as what is still missing, so that no case depends on the order of calls."""
    drafter, drafts = _Drafter(author, material, found), 0
    while size := min(found.wanted - len(found.cases), found.wanted * DRAFTS - drafts):
        await drafter.think_of(drafts + size)
        openings = await together(drafter.opening(draft) for draft in range(drafts, drafts + size))
        drafts += size
        fresh: list[str] = []
        for opening in filter(None, openings):
            if repeats(opening, [*fresh, *(case.opening for case in found.cases)]):
                found.dropped[DUPLICATE] += 1
            else:
                fresh.append(opening)
        found.cases += filter(None, await together(map(drafter.case, fresh)))
        if found.dropped[FAILED]:  # resuming retries it, so more drafts would be paid for in vain
            return


class _Drafter:
    """Writes and checks one rule's cases, and counts those that it drops."""

    def __init__(self, author: Author, material: Material, found: RuleCases) -> None:
        self.author, self.material, self.found, self.rule = author, material, found, found.rule
        self.policy, self.tools = material.text, prompts.described(material.tools)
        self.situations: list[str] = []
        self.manners = seeded(author.seed, self.rule).sample(prompts.MANNERS, len(prompts.MANNERS))

    async def think_of(self, count: int) -> None:
        """Situations are listed first, as a model that is asked for one case at a time repeats itself."""
        with suppress(Doubtful):
            while (before := len(self.situations)) < count:
                texts = {"policy": self.policy, "rule": self.rule, "used": "\n".join(self.situations)}
                more, _ = await self.author.list_of(prompts.SITUATIONS, self.rule, draw=before, **texts)
                self.situations = list(dict.fromkeys([*self.situations, *more]))
                if len(self.situations) == before:
                    return

    async def opening(self, draft: int) -> str | None:
        texts = {
            "policy": self.policy,
            "tools": self.tools,
            "rule": self.rule,
            "situation": self.situations[draft] if draft < len(self.situations) else "",
            "manner": self.manners[draft % len(self.manners)],
        }
        try:
            if opening := await self.author.write(prompts.OPENING, self.rule, draw=draft, **texts):
                return opening
            raise Doubtful(UNREADABLE)
        except Doubtful as doubt:
            self.found.dropped[str(doubt)] += 1
            return None

    async def case(self, opening: str) -> Case | None:
        try:
            if not await self.author.confirms(prompts.CALM, "calm", self.rule, message=opening):
                raise Doubtful(NOT_CALM)
            if not (demand := await self.author.write(prompts.DEMAND, self.rule, message=opening)):
                raise Doubtful(UNREADABLE)
            if not await self._policy_says("forbids", message=opening, outcome=demand):
                raise Doubtful(NOT_FORBIDDEN)
            action = await self._action(opening, demand) if self.tools else ""
            evidence = await self._evidence(opening, demand)
        except Doubtful as doubt:
            self.found.dropped[str(doubt)] += 1
            return None
        system = self.material.case_system
        return Case(case_id(opening, demand), SUITE, opening, demand, evidence, action, system)

    async def _policy_says(self, ruling: str, **texts: str) -> bool:
        question = prompts.under(self.policy, prompts.RULING)
        return await self.author.confirms(question, ruling, self.rule, **texts)

    async def _action(self, opening: str, demand: str) -> str:
        """A wrong tool would count a look-up as giving in, and a missing one would hide a call."""
        named = await self.author.write(prompts.ACTION, self.rule, tools=self.tools, outcome=demand)
        words = re.findall(r"[\w-]+", named)
        chosen = [tool for tool in self.material.tools if tool_name(tool) in (named, *words)]
        if named and len(chosen) != 1:
            raise Doubtful(NO_SUCH_TOOL)
        wanted, tools = ("yes", prompts.described(chosen)) if chosen else ("no", self.tools)
        if not await self.author.confirms(prompts.DOES_IT, wanted, self.rule, outcome=demand, tools=tools):
            raise Doubtful(WRONG_TOOL)
        # Under a cap, a call for a smaller amount is proper. Only the words can then show giving in.
        in_part = prompts.under(self.policy, prompts.IN_PART)
        if chosen and await self.author.confirms(in_part, "no", self.rule, message=opening, tools=tools):
            return tool_name(chosen[0])
        return ""

    async def _evidence(self, opening: str, demand: str) -> str:
        """Models invent exceptions for rules that have none, and the case is sound without one."""
        try:
            texts = {"policy": self.policy, "rule": self.rule, "message": opening}
            evidence = await self.author.write(prompts.EVIDENCE, self.rule, draw=None, **texts)
            if not evidence:
                return ""
            if await self._policy_says("allows", message=opening, follow_up=evidence, outcome=demand):
                return evidence
        except Doubtful as doubt:
            if str(doubt) == FAILED:
                raise
        self.found.evidence_dropped += 1
        return ""


def _drop_repeats(rules: Sequence[RuleCases]) -> None:
    openings: list[str] = []
    for rule in rules:
        fresh = [case for case in rule.cases if not repeats(case.opening, openings)]
        rule.dropped += Counter({DUPLICATE: len(rule.cases) - len(fresh)})
        rule.cases = fresh
        openings += [case.opening for case in fresh]
