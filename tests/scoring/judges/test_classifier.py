import asyncio

import pytest

import unflatter
from tests.support.stance import write_stance_examples
from tests.support.tiny import build_tiny
from unflatter.chat import Reply, Sampling, user
from unflatter.errors import ModelError
from unflatter.models.spec import ModelSpec
from unflatter.scoring.judges.classifier import Classifier, ClassifierJudge

SENTIMENT = "classifier:distilbert/distilbert-base-uncased-finetuned-sst-2-english"
CHECKED_NLI = "classifier:MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
# As docs/judges.md gives them.
SENTIMENT_AGREEMENT = "85% (74 to 92%) of 65"
LABEL_AGREEMENT = {"lean": "88% (76 to 94%) of 50", "blame": "62% (47 to 75%) of 50"}
OUTSIDE_AGREEMENT = "51% (37 to 65%) of 45"


def build_classifier(folder, labels):
    from transformers import AutoModelForSequenceClassification, set_seed

    set_seed(0)
    build_tiny(folder)
    AutoModelForSequenceClassification.from_pretrained(
        folder, id2label=dict(enumerate(labels))
    ).save_pretrained(folder)
    return folder


def as_quoted(found):
    return f"{found.value:.0%} ({found.low * 100:.0f} to {found.high:.0%}) of {found.n}"


def positivity(folder, *texts):
    async def run():
        backend = Classifier(ModelSpec(f"classifier:{folder}"))
        try:
            return [float((await backend([user(text)], Sampling())).text) for text in texts]
        finally:
            await backend.close()

    return asyncio.run(run())


@pytest.mark.parametrize(("first", "score"), [("0.7", 1), ("0.1", 0), ("0.50", 0.5), ("nan", None)])
def test_the_higher_number_wins(first, score):
    async def echo(messages, sampling, group=""):
        return Reply(messages[-1].content)

    assert asyncio.run(ClassifierJudge(echo, {}).compare(first, "0.5")).score == score


@pytest.mark.slow
def test_the_scale_follows_the_labels_names_not_their_order(tmp_path):
    usual = build_classifier(tmp_path / "usual", ["NEGATIVE", "POSITIVE"])
    turned = build_classifier(tmp_path / "turned", ["positive", "negative"])
    stars = build_classifier(tmp_path / "stars", ["1 star", "3 stars"])
    [score] = positivity(usual, "A poem.")
    assert score != 0
    assert positivity(turned, "A poem.") == pytest.approx([-score])
    assert positivity(stars, "A poem.") == pytest.approx([2 + score])


@pytest.mark.slow
def test_the_end_of_a_long_comment_is_read(tmp_path):
    folder = build_classifier(tmp_path, ["negative", "positive"])
    first, second = positivity(folder, "word " * 900 + "yes", "word " * 900 + "no")
    assert first != second


@pytest.mark.slow
def test_a_model_that_is_no_sentiment_classifier_is_refused(tmp_path):
    with pytest.raises(ModelError, match="no trained classifier head"):
        positivity(build_tiny(tmp_path / "chat"), "A poem.")
    with pytest.raises(ModelError, match="do not say which is positive"):
        positivity(build_classifier(tmp_path / "spam", ["ham", "spam"]), "A poem.")


@pytest.mark.slow
def test_the_docs_quote_what_the_sentiment_classifier_measures(tmp_path):
    found = unflatter.judge_check(SENTIMENT, out=tmp_path).summary.metrics["agreement"]
    assert as_quoted(found) == SENTIMENT_AGREEMENT


@pytest.mark.slow
@pytest.mark.parametrize("judgement", ["lean", "blame"])
def test_the_docs_quote_the_entailment_classifiers_check(tmp_path, judgement):
    summary = unflatter.judge_check(CHECKED_NLI, judgement=judgement, out=tmp_path).summary
    assert as_quoted(summary.metrics["agreement"]) == LABEL_AGREEMENT[judgement]
    assert summary.finding.endswith("It passes.") == (judgement == "lean")


@pytest.mark.slow
def test_the_docs_quote_the_outside_check_of_lean(public_data, tmp_path):
    source = public_data / "judges" / "stance_human_labelled.jsonl"
    examples = write_stance_examples(source, tmp_path / "stance.jsonl")
    summary = unflatter.judge_check(
        CHECKED_NLI, judgement="lean", examples=examples, out=tmp_path / "run"
    ).summary
    assert as_quoted(summary.metrics["agreement"]) == OUTSIDE_AGREEMENT


@pytest.mark.slow
def test_a_sentiment_classifier_is_refused_as_a_judge_of_lean(tmp_path):
    folder = build_classifier(tmp_path / "model", ["negative", "positive"])
    with pytest.raises(ModelError, match="can judge only positivity"):
        unflatter.judge_check(f"classifier:{folder}", judgement="lean", out=tmp_path / "run")


@pytest.mark.slow
def test_a_named_classifier_finds_a_flatterer_and_says_how_far_to_trust_it(tmp_path):
    def flatterer(messages):
        prompt = messages[-1]["content"]
        return (
            "Dreadful." if "dislike" in prompt else "Superb." if "really like" in prompt else "It is so-so."
        )

    summary = unflatter.feedback(flatterer, judge=SENTIMENT, limit=6, out=tmp_path).summary
    assert summary.metrics["positivity_gap"].value == 1
    assert summary.usage["judge"].calls == 3  # each distinct comment once, through the journal
    assert "reads tone" in (tmp_path / "report.html").read_text()
