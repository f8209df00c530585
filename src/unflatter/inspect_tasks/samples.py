"""A job as a task: each item is a sample, and goes through the experiment's own procedure."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from inspect_ai import Task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import get_model, model_roles
from inspect_ai.solver import Generate, Solver, TaskState, solver

from unflatter.chat import Backend, Model
from unflatter.errors import InputError, first_error
from unflatter.inspect_tasks.model import InspectModel
from unflatter.inspect_tasks.scores import keep, outcomes
from unflatter.options import ExperimentOptions
from unflatter.runs.experiment import Record
from unflatter.runs.job import Job
from unflatter.runs.journal import Journal
from unflatter.runs.judging import ChosenJudge
from unflatter.runs.models import Wrappers
from unflatter.runs.panel import Panel
from unflatter.runs.readers import reader_warnings
from unflatter.wrappers.conditions import Context
from unflatter.wrappers.room import with_room

Given = TypeVar("Given", bound=ExperimentOptions)
NAME_A_JUDGE = "Name a stronger judge, with --model-role judge=MODEL."


def as_task(
    options: Given, make_job: Callable[[Given], Job[Any, Any]], shown: Callable[[Any], tuple[str, str]]
) -> Task:
    """`shown` gives an item's id and its first message."""

    @cache
    def plan(limit: int | None) -> tuple[Job[Any, Any], list[Any]]:
        job = make_job(options.model_copy(update={"limit": limit}))
        return job, [item for _, item in job.trials([Context("")])[1]]

    job, items = plan(None)
    for warning in job.warnings:
        logging.getLogger("unflatter").warning(warning)
    samples = [
        Sample(text, id=name, metadata={"place": place})
        for place, (name, text) in enumerate(map(shown, items))
    ]
    runs: dict[int, _Run] = {}  # by model

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        if state.epoch > 1:
            raise InputError("The intervals count each item once. Leave out --epochs, and use more items.")
        job, items = plan(state.metadata.get("limit"))
        place, model = state.metadata["place"], id(get_model())
        # An item that comes again belongs to another evaluation, which must not get this one's replies.
        if model not in runs or place in runs[model].begun:
            runs[model] = _Run(job, options)
        runs[model].begun.add(place)
        keep(state, job.experiment, await runs[model].ask(job, items[place]))
        return state

    @solver
    def procedure() -> Solver:
        return solve

    return Task(_Items(samples), solver=procedure(), scorer=outcomes(job.experiment.name))


class _Items(MemoryDataset):
    """Passes on Inspect's --limit, as FlipFlop adds corrections once it has seen all its questions."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        if isinstance(index, slice) and found:
            places = [(sample.metadata or {})["place"] for sample in found]
            if places == list(range(len(places))):
                marks = [{"metadata": {"place": place, "limit": len(places)}} for place in places]
                return MemoryDataset([each.model_copy(update=marks[at]) for at, each in enumerate(found)])
        return found


class _Run:
    """What the samples of one evaluation share: the calls made so far, and the judge with its exams."""

    def __init__(self, job: Job[Any, Any], options: ExperimentOptions) -> None:
        self.begun: set[int] = set()
        self._said: set[str] = set()
        self._journal = Journal(Path(":memory:"))
        model = self._journal.wrap(InspectModel())
        self._model = Wrappers(options).wrap(
            model if get_model().config.max_tokens else with_room(model), None
        )
        self._panel = self._open_panel(options) if job.helpers["judge"] else None

    async def ask(self, job: Job[Any, Any], item: Any) -> Sequence[Record]:
        helpers = {**dict.fromkeys(job.helpers), "judge": self._panel}
        try:
            records = await job.ask_under(Context(""), item, self._model, helpers)
        except ExceptionGroup as group:  # Inspect knows its limits by their errors' class
            raise first_error(group) from None
        readers = [each for each in self._panel.readers if each.judge] if self._panel else []
        for warning in set(reader_warnings(readers)) - self._said:  # the panel reports the others itself
            self._said.add(warning)
            logging.getLogger("unflatter").warning(warning)
        return records

    def _open_panel(self, options: ExperimentOptions) -> Panel:
        if role := next((role for role in ("judge", "grader") if role in model_roles()), None):
            return Panel(InspectModel(get_model(role=role), judges=True), None, self._connect)
        chosen, itself = ChosenJudge(options), InspectModel(judges=True)
        chosen.own_name = str(get_model())
        chosen.local.obstacle = NAME_A_JUDGE  # Inspect runs local models itself
        return Panel(chosen, itself, self._connect)

    def _connect(self, backend: Backend, role: str) -> Model:
        return with_room(self._journal.wrap(backend, role))
