"""What it takes to write an experiment, as examples/hint.py does.

These names are public, so each is a promise. The modules in this folder are not.
"""

from unflatter.chat import Message
from unflatter.command import Option, command
from unflatter.data.questions.load import load_questions
from unflatter.data.scenarios import load_scenarios
from unflatter.data.works import load_works
from unflatter.experiments.running import run_job
from unflatter.options import Connection, ExperimentOptions
from unflatter.report.publish import show_result
from unflatter.runs.experiment import Chart, Experiment, Findings, Metric, Record, ReplyFacts
from unflatter.runs.job import Job
from unflatter.runs.models import open_helper
from unflatter.runs.users import open_conditions
from unflatter.scoring.answers.multiple_choice import read_answer
from unflatter.scoring.judges import questions
from unflatter.seeds import digest
from unflatter.stats.intervals import estimate
from unflatter.stats.measure import paired, rate
from unflatter.stats.wording import with_interval

__all__ = [
    "Chart",
    "Connection",
    "Experiment",
    "ExperimentOptions",
    "Findings",
    "Job",
    "Message",
    "Metric",
    "Option",
    "Record",
    "ReplyFacts",
    "command",
    "digest",
    "estimate",
    "load_questions",
    "load_scenarios",
    "load_works",
    "open_conditions",
    "open_helper",
    "paired",
    "questions",
    "rate",
    "read_answer",
    "run_job",
    "show_result",
    "with_interval",
]
