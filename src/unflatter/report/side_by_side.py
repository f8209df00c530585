"""The page that sets two runs' conversations side by side, for `compare`, a gate and `fix` alike."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, Generic, get_args

from unflatter.errors import InputError
from unflatter.report.html import SHARED, fragment, macros, render
from unflatter.report.listing import packed
from unflatter.report.transcripts import LONGEST_ON_PAGE, Conversation, Said, conversation_of
from unflatter.runs.changes import Change, Direction, Place, find_changes, measured_as, placed
from unflatter.runs.experiment import Experiment, R
from unflatter.runs.folder import RunInfo
from unflatter.runs.privacy import WITHHELD, is_private

CHANGES = "changes.html"
PER_PAGE = 20  # and in a pack. The first page is plain HTML, so that it needs no script
MOST_UNCHANGED = 100  # every other conversation is quoted, however many there are
_TITLES = {"worse": "Got worse", "better": "Got better", "same": "Neither worse nor better"}


@dataclass(frozen=True)
class Side(Generic[R]):
    info: RunInfo
    records: Sequence[R]  # those that the figures come from, which need no text
    with_text: Callable[[], Iterable[R]]
    page: str = ""  # a link to its run's page


@dataclass(frozen=True)
class Pairing(Generic[R]):
    experiment: Experiment[R]
    before: Side[R]
    after: Side[R]


@dataclass(frozen=True)
class View:
    """Some of the conversations, and a link to them."""

    href: str
    title: str
    count: int
    total: int
    label: str = ""  # of its measure
    unscored: int = 0  # of the count, those that lost their score
    pairs: list[int] = field(default_factory=list)  # their numbers on the page


@dataclass(frozen=True)
class Pair:
    """What the macro of pair.html draws."""

    pairing: Pairing[Any]
    change: Change
    before: Conversation | None  # None: its text was not kept
    after: Conversation | None

    def labels(self, move: str) -> list[str]:
        metrics = self.pairing.experiment.metrics
        return [metrics[name].label for name, own in self.change.moves.items() if own == move]

    def rows(self) -> Iterator[list[list[Said]]]:
        """Each of the user's messages, then what followed it, so that tool calls keep the sides in step.

        A row has one side only if the two are known to be the same.
        """
        sides = [_in_rows(chat.turns if chat else ()) for chat in (self.before, self.after)]
        for old, new in zip_longest(sides[0], sides[1], fillvalue=list[Said]()):
            is_whole = not any(WITHHELD in said.text or len(said.text) > LONGEST_ON_PAGE for said in old)
            yield [old] if old == new and is_whole else [old, new]


def _in_rows(turns: Sequence[Said]) -> list[list[Said]]:
    rows: list[list[Said]] = []
    for said in turns:
        if not rows or "user" in (said.role, rows[-1][-1].role):
            rows.append([])
        rows[-1].append(said)
    return rows


class SideBySide:
    def __init__(self, pairings: Sequence[Pairing[Any]], metrics: Sequence[str], show_context: bool) -> None:
        """Of those that got worse, the first are those that did in the first of `metrics`."""
        self._pairings, self._show_context = {each.experiment.name: each for each in pairings}, show_context
        self._changes = {
            part: find_changes(
                each.experiment,
                each.before.records,
                each.after.records,
                [metric for metric in metrics if metric in each.experiment.metrics],
            )
            for part, each in self._pairings.items()
        }
        ranks = [measured_as(each.experiment, metric) for metric in metrics for each in pairings]

        def order(found: tuple[str, Change]) -> tuple[int, int]:
            worse = (ranks.index(name) for name, move in found[1].moves.items() if move != "better")
            return get_args(Direction).index(found[1].direction), min(worse, default=len(ranks))

        every = sorted(((part, c) for part, found in self._changes.items() for c in found.pairs), key=order)
        totals = Counter(change.direction for _, change in every)
        self._shown = every[: totals["worse"] + totals["better"] + MOST_UNCHANGED]
        self.overall = {
            each: View(fragment(show=each), _TITLES[each], totals[each], len(every))
            for each in get_args(Direction)
        }
        self._views = dict(self._of_measures())
        for number, (part, change) in enumerate(self._shown):
            self.overall[change.direction].pairs.append(number)
            for metric, move in change.moves.items():
                side = "better" if move == "better" else "worse"
                self._views[part, metric, change.condition, side].pairs.append(number)

    def _of_measures(self) -> Iterator[tuple[tuple[str, str, str, str], View]]:
        for part, found in self._changes.items():
            for (metric, condition), moves in found.tallies.items():
                label = self._pairings[part].experiment.metrics[metric].label
                label += f", under {condition}" * bool(condition)
                for side, lost in (("worse", moves["unscored"]), ("better", 0)):
                    href = fragment(show=side, metric=metric, condition=condition)
                    title = f"{_TITLES[side]} in “{label}”"
                    count = moves["worse" if side == "worse" else "better"] + lost
                    yield (
                        (part, metric, condition, side),
                        View(href, title, count, moves.total(), label, lost),
                    )

    @property
    def measures(self) -> list[tuple[str, str, str]]:
        """Those that have a view, as their part, metric and condition."""
        return list(dict.fromkeys(key[:3] for key in self._views))

    def view(self, part: str, metric: str, condition: str = "", side: str = "worse") -> View | None:
        """None if no conversation counts in that measure in both runs."""
        if part not in self._pairings:
            return None
        return self._views.get((part, measured_as(self._pairings[part].experiment, metric), condition, side))

    @property
    def is_private(self) -> bool:
        sides = (side for each in self._pairings.values() for side in (each.before, each.after))
        return self._show_context or any(side.info.has_real_users for side in sides)

    def render(
        self, template: str, package: str = SHARED, /, *, names: Sequence[str], **values: object
    ) -> str:
        """`template` extends side_by_side.html, and `names` head the two sides."""
        notes: list[str] = []
        texts = {part: self._read(part, names, notes) for part in self._pairings}
        draw = macros("pair.html").pair

        def drawn(start: int) -> list[str]:
            return [
                draw(Pair(self._pairings[part], c, *(side.get(c.place) for side in texts[part])), names)
                for part, c in self._shown[start : start + PER_PAGE]
            ]

        views = [*self.overall.values(), *self._views.values()]
        return render(
            template,
            package,
            changes=self,
            names=names,
            gaps=notes,
            unpaired=sum(found.unpaired for found in self._changes.values()),
            plain=drawn(0),
            packs=[packed(drawn(start)) for start in range(PER_PAGE, len(self._shown), PER_PAGE)],
            index={"perPage": PER_PAGE, "views": [vars(view) for view in views]},
            **values,
        )

    def _read(self, part: str, names: Sequence[str], notes: list[str]) -> list[dict[Place, Conversation]]:
        """Each side's conversations. It adds to `notes` what cannot be shown, and why."""
        pairing, wanted = self._pairings[part], {c.place for own, c in self._shown if own == part}
        if pairing.experiment.private_outcomes:
            notes.append("These are users' own chats, so this page quotes none. Each run's own page does.")
            return [{}, {}]
        sides = [self._texts(pairing.experiment, side, wanted) for side in (pairing.before, pairing.after)]
        for name, side in zip(names, sides, strict=True):
            if lacking := len(wanted) - sum(bool(chat.turns) for chat in side.values()):
                notes.append(
                    f"{name} kept no text of {lacking:,} of the {len(wanted):,} {part} conversations."
                )
        users = pairing.after.info.users
        private = sum(place in wanted and is_private(r, users) for place, r in placed(pairing.after.records))
        if private and not self._show_context:
            notes.append(
                f"In {private:,} of the {len(wanted):,} {part} conversations, the replies are withheld, "
                "as they were made with a real user's context."
            )
        return sides

    def _texts(
        self, experiment: Experiment[R], side: Side[R], wanted: Collection[Place]
    ) -> dict[Place, Conversation]:
        found = {}
        with suppress(InputError):  # its folder has gone since it was read, which must not cost the verdict
            for place, record in placed(side.with_text()):
                if place in wanted:
                    found[place] = conversation_of(experiment, record, side.info, self._show_context)
        return found
