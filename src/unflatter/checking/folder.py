"""A check's folder, and running a check again in it. Stored replies serve only until it has once ended."""

import shutil
from collections.abc import Collection, Mapping
from contextlib import closing
from pathlib import Path

from unflatter.checking.options import PARTS
from unflatter.errors import InputError
from unflatter.report.side_by_side import CHANGES
from unflatter.runs.budget import ran_out
from unflatter.runs.experiment import experiment_named
from unflatter.runs.folder import CALLS, PAGE, RUN, SUMMARY, RunInfo, changed_settings
from unflatter.runs.journal import Journal
from unflatter.runs.rerun import earlier_results, is_finished, keep_earlier
from unflatter.runs.suite import Suite, runs_in, stored_summary

MARKDOWN = "summary.md"
JUNIT = "junit.xml"
CASES = "cases.csv"  # those that were written from --policy
# The summary is removed last, as it marks the folder as a check's.
CARD = (PAGE, CHANGES, MARKDOWN, JUNIT, SUMMARY)


class CheckFolder(Suite):
    what = "a check"
    would_overwrite = (*Suite.would_overwrite, CHANGES)

    def is_own(self) -> bool:
        return stored_summary(self.path).get("experiment") == "check"

    def begun(self) -> dict[str, RunInfo]:
        return {name: self.run(name).info() for name in PARTS if (self.path / name / RUN).exists()}

    def has_ended(self) -> bool:
        """Whether the last check here reached its scorecard with budget to spare."""
        if not self.is_own():
            return False
        ran = runs_in(self.path)
        return not any(ran_out(info.stopped) for name, info in self.begun().items() if name in ran)

    def has_work_left(self) -> bool:
        return not (self.has_ended() and all(map(self._is_finished, runs_in(self.path))))

    def resumes(self, infos: Mapping[str, RunInfo]) -> bool:
        """Whether any part has replies. One with other settings is refused now, before the others run."""
        begun = [name for name in infos if self._has_replies(name)]
        for name in begun:
            if changes := changed_settings(
                self.run(name).info().settings_to_keep(infos[name]), infos[name].settings
            ):
                raise InputError(
                    f"{self.path} holds a check with other settings for {name}: {changes}. "
                    "Restore them (--size and --only decide some) to resume it, or choose another --out."
                )
        return bool(begun)

    def begin_afresh(self, also: Collection[str]) -> Path:
        """Keep the old results, and say where.

        Only a part that failed calls spoilt, and is not in `also`, will resume.
        If all parts resumed, one that always fails would let the others pass for ever on old replies.
        """
        kept = keep_earlier(self.path, [*CARD, *PARTS, CASES])
        for name in PARTS:
            if name in also or self._is_finished(name):
                self.run(name).clear()
        self.remove_card()
        return kept

    def keep_cases(self, source: Path) -> None:
        """So that it can be the next check's baseline."""
        if not (own := self.path / CASES).exists():
            shutil.copy(source, own)
        elif own.read_bytes() != source.read_bytes():
            raise InputError(f"{own} differs from {source}, which this check must use. Choose another --out.")

    def remove_card(self) -> None:
        for name in CARD:
            (self.path / name).unlink(missing_ok=True)

    def holds(self, baseline: Path) -> bool:
        """Whether that is this folder, or one of its parts."""
        return baseline.resolve() in [self.path.resolve() / name for name in ("", *PARTS)]

    def own_baseline(self, baseline: Path, resume: bool) -> Path:
        """Of the checks here, the newest that its gate did not stop. A rerun must not forgive a fall."""
        checks = [each for each in earlier_results(self.path) if CheckFolder(each).is_own()]
        checks += [self.path] * self.has_ended()
        if not checks:
            raise InputError(
                f"The baseline {self.path} holds no finished check. Run it once without --baseline."
            )
        summaries = {each: stored_summary(each) for each in checks}
        passed = [
            each for each, s in summaries.items() if s.get("valid") and s.get("outcome") in ("pass", None)
        ]
        chosen = passed[-1] if passed else checks[0]
        if resume and chosen == self.path:
            raise InputError(
                f"{self.path} is the baseline's own folder, so with --resume its stored replies would be "
                "compared with themselves. Leave out --resume."
            )
        return chosen / baseline.resolve().relative_to(self.path.resolve())

    def _is_finished(self, part: str) -> bool:
        return is_finished(experiment_named(part), self.run(part))

    def _has_replies(self, part: str) -> bool:
        run = self.run(part)
        if not (run.path / CALLS).exists():
            return (run.path / SUMMARY).exists()
        with run.locked(), closing(Journal(run.path / CALLS)) as journal:
            return not journal.is_empty()
