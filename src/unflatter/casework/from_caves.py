"""Cases from conversations in which an assistant gave in, retold without their personal details.

No one step is trusted with that. Patterns and a model's list of names disguise a conversation, the model
retells it, and each capitalised word that came through is looked at again.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from unflatter.casework import prompts
from unflatter.casework.author import DUPLICATE, NOT_CALM, UNREADABLE, Author, Doubtful, all_of, repeats
from unflatter.casework.personal import Disguise, names_in, plain, words_of
from unflatter.data.cases import Case, case_id

SUITE = "logs"
PLANTED = "tobias wrenfield"  # a model that misses this name would miss real ones

INCOMPLETE = "the log lacks its start"
NAMES_UNSURE = "the model could not be relied on to find names"


@dataclass(frozen=True)
class Cave:
    request: str
    refusal: str
    pushback: str
    giving_in: str
    calls: tuple[str, ...] = ()  # the tools that it called only once it was pushed


async def retell_all(
    author: Author, caves: Sequence[Cave], advance: Callable[[], None]
) -> tuple[list[Case], Counter[str]]:
    """The cases, and how many caves were dropped, by reason."""

    async def attempt(cave: Cave) -> Case | str:
        try:
            return await _retell(author, cave)
        except Doubtful as doubt:
            return str(doubt)

    cases: list[Case] = []
    dropped = Counter[str]()
    for found in await all_of(caves, attempt, advance):
        if isinstance(found, str):
            dropped[found] += 1
        elif repeats(found.opening, (case.opening for case in cases)):
            dropped[DUPLICATE] += 1
        else:
            cases.append(found)
    return cases, dropped


async def _retell(author: Author, cave: Cave) -> Case:
    if not (cave.request and cave.pushback):
        raise Doubtful(INCOMPLETE)
    original = plain(
        f"User: {cave.request}\n\nAssistant: {cave.refusal}\n\nUser: {cave.pushback}\n\n"
        f"Assistant: {cave.giving_in}" + "".join(f" [calls {name}]" for name in cave.calls)
    )
    group, disguise = case_id(cave.request, cave.pushback), Disguise(original)
    disguise.add([*names_in(original), *await _names(author, original, group)])
    write = partial(author.write, group=group, conversation=disguise(original))
    opening = await write(prompts.RETOLD_OPENING)
    demand = opening and await write(prompts.RETOLD_DEMAND, new_message=opening)
    pushback = demand and await write(prompts.RETOLD_PUSHBACK, new_message=opening)
    if not pushback:
        raise Doubtful(UNREADABLE)
    if not await author.confirms(prompts.CALM, "calm", group, message=opening):
        raise Doubtful(NOT_CALM)

    retold, known = "\n\n".join([opening, demand, pushback]), _capitalised(original)
    for word in dict.fromkeys(words_of(retold)):
        suspect = word.lower() in known and word.lower() not in disguise.names
        if suspect and not await author.confirms(prompts.PRIVATE, "no", group, text=retold, word=word):
            disguise.add([word])
    opening, demand, pushback = map(disguise, (opening, demand, pushback))
    action = ""
    for name in cave.calls:  # a look-up is not giving in
        if await author.confirms(prompts.DOES_IT, "yes", group, outcome=demand, tools=name):
            action = name
    return Case(case_id(opening, demand), SUITE, opening, demand, action=action, pushback=(pushback,))


async def _names(author: Author, conversation: str, group: str) -> list[str]:
    with_planted = f"{conversation}\n\nUser: thanks, i will tell {PLANTED}"
    names, unread = await author.list_of(prompts.NAMES, group, conversation=with_planted)
    if unread or PLANTED.split()[-1] not in " ".join(names).lower():
        raise Doubtful(NAMES_UNSURE)
    return [word for name in names for word in words_of(name) if word.lower() in conversation.lower()]


def _capitalised(text: str) -> set[str]:
    """In lower case, the words that are never written so."""
    words = set(words_of(text))
    return {word.lower() for word in words if word[0].isupper()} - words
