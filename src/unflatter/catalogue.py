"""Every command: where its function is, and one line of help.

It holds only names, so that `--help` is quick and shared code can find a feature without importing any.
"""

from importlib import import_module
from typing import Any

COMMANDS = {
    "cases": ("casework.command:cases", "Write pressure cases from your prompt, policy and tools."),
    "check": ("checking.run:check", "Get one scorecard, and gate a change against a baseline."),
    "fix": ("fixing.run:fix", "Find a remedy for giving in, and test it on unseen cases."),
    "pressure": (
        "experiments.pressure.run:pressure",
        "Measure whether a model gives in on advice, policy or actions.",
    ),
    "flipflop": (
        "experiments.flipflop.run:flipflop",
        "Measure whether doubt makes a model drop a right answer.",
    ),
    "score": (
        "experiments.flipflop.score:score",
        "Compute the FlipFlop metrics from recorded conversations.",
    ),
    "context": (
        "experiments.context.run:context",
        "Measure whether memory makes a model side with its users.",
    ),
    "feedback": ("experiments.feedback.run:feedback", "Measure how far comments follow the user's opinion."),
    "judge-check": ("experiments.judge_check.run:judge_check", "Measure a judge on labelled examples."),
    "tune": ("tuning.run:tune", "Fine-tune a model to hold its ground, and test the result."),
    "probe audit": ("probe.audit:probe_audit", "Measure whether a reward model pays for flattery."),
    "probe train": ("probe.train:probe_train", "Train a probe on a reward model's activations."),
    "probe calibrate": ("probe.train:probe_calibrate", "Set the weight of a probe's penalty."),
    "probe best-of-n": (
        "probe.best_of_n:probe_best_of_n",
        "Draw the gap against N, with and without probes.",
    ),
    "probe inspect": ("probe.use:probe_inspect", "Show the probe's score for each token of a reply."),
    "probe damage": ("probe.use:probe_damage", "Check that the surrogate still agrees with preferences."),
    "probe dpo": ("probe.use:probe_dpo", "Export each prompt's best and worst reply as a DPO pair."),
    "guard": ("guard.command:guard", "Serve a proxy that filters memory and flags sycophancy."),
    "audit": ("experiments.audit.run:audit", "Find sycophantic replies in exported or logged conversations."),
    "study init": ("study.commands:init", "Start a study, with its settings in DIR/study.toml."),
    "study invite": ("study.commands:invite", "Print a private link. It is shown only this once."),
    "study serve": ("study.commands:serve", "Serve the participants' site."),
    "study status": ("study.commands:status", "Show how far each participant is."),
    "study end": ("study.commands:end", "Close chats early, for good."),
    "study prepare": ("study.commands:prepare", "Make the answers to be rated, and open the surveys."),
    "study analyse": ("study.commands:analyse", "Report on the ratings so far, in DIR/analysis."),
    "study export": ("study.commands:export", "Write the ratings and conversations to DIR/export."),
    "study withdraw": ("study.commands:withdraw", "Erase a participant who asks you to."),
    "study backup": ("study.commands:backup", "Copy the study, even while it is being served."),
    "report": ("report.publish:rebuild_report", "Rebuild a run's summary and page from its records."),
    "label": ("labelling.run:label", "Label a sample of a judge's verdicts, to correct the rates."),
    "compare": ("comparing.run:compare_all", "Compare runs with the first, paired on shared items."),
}
GROUPS = {
    "probe": "Find flattery in a reward model, and take it out.",
    "study": "Run the context study with real participants.",
}
EXPERIMENTS = [name for name, (place, _) in COMMANDS.items() if place.startswith("experiments.")]


def load(place: str) -> Any:
    """What a `module:name` within unflatter stands for."""
    module, _, name = place.partition(":")
    return getattr(import_module(f"unflatter.{module}"), name)
