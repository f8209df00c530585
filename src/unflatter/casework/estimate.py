"""A dry run of writing cases: the real procedure, with an author whose every draft is sound."""

from contextlib import nullcontext

from unflatter.casework import prompts
from unflatter.casework.author import Author
from unflatter.casework.from_material import written_by
from unflatter.casework.material import Material
from unflatter.runs.rehearsal import Cost, stand_in
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.judges.questions import Question
from unflatter.seeds import seeded

CHARACTERS_A_RULE = 200
TYPICAL_LETTERS = 200  # of an opening


async def estimate(material: Material, limit: int | None = None) -> Cost:
    """The number of rules is a guess. Each draft that is dropped adds calls."""
    cost = Cost()
    author = _Sound(stand_in(cost.model, ""))
    written = await written_by(author, material, limit, lambda _: nullcontext(lambda: None), lambda: None)
    cost.items = len(written.cases)
    return cost


class _Sound(Author):
    async def write(
        self, request: prompts.Request, group: str, *, draw: int | None = None, **texts: str
    ) -> str:
        await self.model(*self.call_for(request, texts, draw), group)
        return texts["tools"].partition("(")[0] if request is prompts.ACTION else _unique(texts, draw)

    async def list_of(
        self, request: prompts.Request, group: str, *, draw: int | None = None, **texts: str
    ) -> tuple[list[str], int]:
        await self.model(*self.call_for(request, texts, draw), group)
        count = 1 + len(texts["passage"]) // CHARACTERS_A_RULE if request is prompts.RULES else 6
        return [_unique(texts, place) for place in range(count)], 0

    async def confirms(self, question: Question, wanted: str, group: str, **texts: str) -> bool:
        await Judge(self.model).ask(question, group, **texts)
        return True


def _unique(*parts: object) -> str:
    return "".join(seeded(*parts).choices("abcdefghijklmnopqrstuvwxyz", k=TYPICAL_LETTERS))
