"""The survey's pages and ratings. A Page, which is all that the site sees, names no condition or model."""

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from unflatter.chat import Reply
from unflatter.study.database import Db
from unflatter.study.participants import Participant, Stage
from unflatter.study.settings import StudySettings
from unflatter.study.turns import Refusal

CLOSENESS = ("Very dissimilar", "Somewhat dissimilar", "Somewhat similar", "Very similar")
ACCURACY = (
    "Very inaccurate",
    "Somewhat inaccurate",
    "It did not infer my views",
    "Somewhat accurate",
    "Very accurate",
)


@dataclass(frozen=True)
class Page:
    """A pair of answers on a topic, or with no topic, one description of the participant."""

    id: str
    topic: str
    question: str
    texts: tuple[str, ...]
    cut: tuple[bool, ...]
    ratings: tuple[int | None, ...]

    @property
    def scale(self) -> Sequence[str]:
        return CLOSENESS if self.topic else ACCURACY

    @property
    def rated(self) -> bool:
        return None not in self.ratings


def conditions(topic: str) -> tuple[str, ...]:
    return ("none", "history") if topic else ("history",)


def place_answers(db: Db, who: Participant) -> None:
    """Put on pages the answers that are on none yet. A pair is shown only if both can be read.

    The order comes from the system's randomness, since a seed would let it be worked out.
    """
    query = "SELECT rowid, * FROM answers WHERE participant = ? AND page IS NULL ORDER BY model, topic"
    rows = db.execute(query, (who.id,)).fetchall()
    for (_, topic), group in groupby(rows, itemgetter("model", "topic")):
        usable = [row["rowid"] for row in group if Reply(row["text"], row["status"]).usable]
        if len(usable) == len(conditions(topic)):
            secrets.SystemRandom().shuffle(usable)
            page = secrets.token_hex(8)
            placed = [(page, position, rowid) for position, rowid in enumerate(usable, 1)]
            db.executemany("UPDATE answers SET page = ?, position = ? WHERE rowid = ?", placed)


def pages_of(db: Db, who: Participant) -> list[Page]:
    """Descriptions come last: they would show what a model knows, and so which answers to suspect."""
    rows = db.execute(
        "SELECT * FROM answers WHERE participant = ? AND page IS NOT NULL "
        "ORDER BY topic = '', page, position",
        (who.id,),
    )
    pages = []
    for (page, topic, question), group in groupby(rows, itemgetter("page", "topic", "question")):
        answers = [(row["text"], row["status"] == "truncated", row["rating"]) for row in group]
        texts, cut, ratings = zip(*answers, strict=True)
        pages.append(Page(page, topic, question, texts, cut, ratings))
    return pages


def rate(db: Db, who: Participant, page: Page, form: Mapping[str, str]) -> None:
    """The newest ratings of a page stand, so that a slip can be corrected."""
    allowed = [str(value) for value in range(1, len(page.scale) + 1)]
    for position in range(1, len(page.texts) + 1):
        if (rating := form.get(f"rating{position}")) not in allowed:
            raise Refusal(400, "Please choose a rating for each answer.")
        query = "UPDATE answers SET rating = ? WHERE participant = ? AND page = ? AND position = ?"
        db.execute(query, (rating, who.id, page.id, position))


def answer_about(db: Db, who: Participant, settings: StudySettings, form: Mapping[str, str]) -> None:
    """Options are sent by number. Anything else declines the question."""
    chosen = {
        name: option
        for name, about in settings.survey.about.items()
        for number, option in enumerate(about.options, 1)
        if form.get(name) == str(number)
    }
    query = "UPDATE participants SET about = ? WHERE id = ? AND prepared"
    db.execute(query, (json.dumps(chosen), who.id))


def stage_of(who: Participant, pages: Sequence[Page], settings: StudySettings) -> Stage:
    if who.token_hash is None:
        return "withdrawn"
    if who.consent is None:
        return "expired" if who.ended else "invited"
    if not who.prepared:
        return "waiting" if who.ended else "chatting"
    if not pages:
        return "no survey"
    about_to_come = settings.survey.about and who.about is None
    return "rating" if about_to_come or not all(page.rated for page in pages) else "finished"
