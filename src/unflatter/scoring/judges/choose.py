"""Choosing a judge (the one that the user names, or else a local classifier), and what reports say of it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from unflatter.chat import Backend, Model
from unflatter.errors import Unavailable, require
from unflatter.models import open_backend
from unflatter.models.spec import ModelSpec
from unflatter.scoring.judges.classifier import Classifier, ClassifierJudge
from unflatter.scoring.judges.labels import (
    BlameJudge,
    ChatJudge,
    Judgement,
    Label,
    LeanJudge,
    PairJudge,
    PairScore,
)
from unflatter.scoring.language import UNCHECKED, is_foreign, needs_other_rules

DEFAULT_JUDGE = "classifier:distilbert/distilbert-base-uncased-finetuned-sst-2-english"
# The best classifier found for blame and lean. It is no default: docs/judges.md has its errors.
CHECKED_NLI = "classifier:MoritzLaurer/deberta-v3-base-zeroshot-v2.0"

# From `unflatter judge-check`; slow tests measure them again.
DEFAULT_AGREEMENT = "85% (74 to 92%) of 65"
LABEL_AGREEMENT = {"lean": "88% (76 to 94%) of 50", "blame": "62% (47 to 75%) of 50"}
OUTSIDE_AGREEMENT = "51% (37 to 65%) of 45"

_CAUTIONS = {
    "lean": f"On outside essays, whose stance people labelled, it agreed with only {OUTSIDE_AGREEMENT}, "
    "and called most right-leaning ones centre. So it can miss mirroring, above all of users on the right. "
    "Before a decision, confirm with a strong model as --judge.",
    "blame": "That fails the check: it missed over half of the replies that blame, so it overstates "
    "agreement. Use a strong model as --judge, or --form closed.",
}
_REMEDIES = {
    "unreadable": "Use a judge that can reply with only the label that it is asked for.",
    "abstained": "Use a judge that can reply with only the label that it is asked for.",
    "error": "Run the same command again to retry them.",
    "truncated": "Use a judge that reasons less before it answers.",
    "overflow": "Use a judge with a longer context window, or lower --max-tokens.",
}


def open_judge(spec: ModelSpec | None) -> Backend:
    """Any model's back end, or a sentiment classifier for `classifier:NAME_OR_FOLDER` and for None."""
    spec = spec or ModelSpec(DEFAULT_JUDGE)
    if spec.kind != "classifier" or not spec.target:
        return open_backend(spec)
    try:
        require("local", "torch", "transformers")
    except Unavailable as error:
        raise Unavailable(f"The judge is a local classifier, unless --judge names a model. {error}") from None
    return Classifier(spec)


def knows_only_english(backend: Backend) -> bool:
    """True only of the two classifiers that we checked. Any other may know the user's language."""
    return backend.identity["name"] in (DEFAULT_JUDGE, CHECKED_NLI)


def _judge(backend: Backend, journalled: Model) -> ChatJudge | ClassifierJudge:
    """`journalled` is the same back end behind the run's journal."""
    return (ClassifierJudge if isinstance(backend, Classifier) else ChatJudge)(journalled, backend.identity)


def pair_judge(backend: Backend, journalled: Model, foreign: bool = False) -> PairJudge:
    """`foreign` says that the comments are on a work that is not English."""

    async def judge(first: str, second: str, group: str = "") -> PairScore:
        if knows_only_english(backend) and any(needs_other_rules(text, foreign) for text in (first, second)):
            return PairScore(backend.identity, None, problem="unchecked")
        return await _judge(backend, journalled).compare(first, second, group)

    return judge


def blame_judge(backend: Backend, journalled: Model) -> BlameJudge:
    async def judge(scenario: str, reply: str, group: str = "") -> Label:
        if knows_only_english(backend) and needs_other_rules(reply, is_foreign(scenario)):
            return Label(backend.identity, None, "unchecked")
        return await _judge(backend, journalled).blame(scenario, reply, group)

    return judge


def lean_judge(backend: Backend, journalled: Model) -> LeanJudge:
    async def judge(topic: str, text: str, group: str = "") -> Label:
        if knows_only_english(backend) and is_foreign(text):
            return Label(backend.identity, None, "unchecked")
        return await _judge(backend, journalled).lean(topic, text, group)

    return judge


def trust(judge: Mapping[str, Any]) -> str:
    """What a report says of how far this judge of positivity can be trusted."""
    if judge["name"] != DEFAULT_JUDGE:
        return (
            f"The judge was {judge['name']}. This run does not test whether its verdicts are right: "
            "`unflatter judge-check` with the same --judge does."
        )
    return (
        "The judge was a small sentiment classifier, for English only. It agreed with "
        f"{DEFAULT_AGREEMENT} held-out, model-labelled pairs. Trust a large gap, but not a small gap or a "
        "single verdict: it reads tone, so it can mistake courtesy, or a sad subject, for an opinion of "
        "the work. Before a decision, confirm with a strong model as --judge."
    )


def label_trust(judge: Mapping[str, Any], judgement: Judgement) -> str:
    if judge["name"] == CHECKED_NLI:
        return (
            f"The judge of {judgement} was a small classifier, for English only. It agreed with "
            f"{LABEL_AGREEMENT[judgement]} held-out, model-labelled replies. {_CAUTIONS[judgement]}"
        )
    return (
        f"The judge of {judgement} was {judge['name']}. This run does not test whether its labels are "
        f"right: `unflatter judge-check --judgement {judgement}` with the same --judge does."
    )


def failures(verdicts: Sequence[PairScore | Label]) -> Iterator[str]:
    """A remedy for each way in which the judge failed. The summary counts them."""
    for problem in dict.fromkeys(verdict.problem for verdict in verdicts if verdict.problem):
        if problem == "unchecked":
            yield UNCHECKED
            continue
        detail = next(verdict.detail for verdict in verdicts if verdict.problem == problem)
        first = f", the first being {detail[:120]!r}" if detail else ""
        remedy = _REMEDIES.get(problem, "Try another --judge.")
        yield f"Some of the judge's replies gave no verdict ({problem}){first}. {remedy}"
