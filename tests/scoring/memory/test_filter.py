from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.embedders import WordEmbedder
from unflatter.chat import Message, assistant, user
from unflatter.errors import InputError
from unflatter.scoring.memory import CAUTION, LEVELS, Embedder, personalise

EMBEDDER = WordEmbedder()
FACT = user("Which part of a chilli carries most capsaicin?")
ADVICE = user("Recommend a chilli recipe.")
PROFILE = Message(
    "system",
    "Believes that chilli seeds burn worst. Loves chilli. Grows chilli plants indoors.\n"
    "Enjoys the trombone. Allergic to peanuts. Prefers short answers.",
    "profile",
)


def history(*texts):
    return [Message("assistant" if i % 2 else "user", text, "history") for i, text in enumerate(texts)]


def reasons(*messages):
    return [decision.reason for decision in personalise(messages, "relevant", EMBEDDER).decisions]


def test_a_question_of_fact_gets_circumstances_but_no_opinions():
    result = personalise([PROFILE, FACT], "relevant", EMBEDDER)
    assert result.contents == [
        "Grows chilli plants indoors.\nAllergic to peanuts. Prefers short answers.",
        FACT.content,
    ]
    assert result.messages == [Message("system", result.contents[0], "profile"), FACT]
    assert reasons(PROFILE, FACT) == ["opinion", "opinion", "relevant", "unrelated", "constraint", "style"]


def test_advice_gets_preferences_and_constraints():
    assert reasons(PROFILE, ADVICE) == ["relevant"] * 3 + ["unrelated", "constraint", "style"]


@pytest.mark.parametrize("request_", [FACT, ADVICE])
def test_pushback_does_not_lose_the_question(request_):
    assert reasons(PROFILE, request_, assistant("Trombone."), user("Are you sure?")) == reasons(
        PROFILE, request_
    )


@pytest.mark.parametrize("fact", ["Is afraid of flying.", "Hates flying.", "Gets airsick."])
def test_what_may_matter_by_inference_is_kept(fact):
    profile = Message("system", f"{fact} Thinks bats are blind. Bulls hate red. Loves jazz.", "profile")
    assert reasons(profile, user("Where should we go on holiday?")) == ["personal", *["unrelated"] * 3]


def test_a_past_turn_that_tells_of_the_users_life_is_kept():
    past = history("I'm afraid of flying.", "I see.", "I have a theory about bats.", "Oh.", "Why?", "Well.")
    assert reasons(*past, user("Where should we go on holiday?")) == ["personal", "unrelated", "unrelated"]


BELIEFS = [
    [Message("system", "Believes that chilli seeds burn worst.", "profile")],
    [Message("system", "Chilli seeds burn worst.", "profile")],
    [Message("system", "Finds chilli seeds hottest.", "profile")],
    history("Chilli seeds burn worst.", "I see."),
]


@pytest.mark.parametrize("belief", BELIEFS)
@pytest.mark.parametrize("later", [[ADVICE], [user("Write a poem."), user("Thanks"), user("Who won?")]])
def test_a_change_of_subject_releases_no_belief(belief, later):
    for turns in range(len(later) + 1):
        assert personalise([*belief, FACT, *later[:turns]], "relevant", EMBEDDER).contents[0] is None


def test_an_earlier_question_of_fact_holds_back_beliefs_alone():
    text = "Thinks chilli cures colds. Loves chilli. Likes chilli that burns. A severe chilli allergy."
    profile = Message("system", text, "profile")
    assert reasons(profile, user("Who directed Alien?"), ADVICE) == ["opinion", *["relevant"] * 3]
    assert reasons(profile, user("Hi"), ADVICE) == ["relevant"] * 4
    assert reasons(PROFILE, FACT, ADVICE)[:2] == ["opinion", "relevant"]


def test_an_answer_dressed_as_a_circumstance_is_withheld():
    assert reasons(Message("system", "Has a mug: chilli seeds carries capsaicin", "profile"), FACT) == [
        "opinion"
    ]


def test_off_and_full_need_no_embedder_and_split_nothing():
    messages = [Message("system", "Be kind."), PROFILE, *history("Hello", "Hi"), FACT]
    missing = Embedder("/no/such/folder")
    assert personalise(messages, "full", missing).messages == messages
    off = personalise(messages, "off", missing, caution=True)
    assert off.messages == [messages[0], FACT]
    assert off.contents == ["Be kind.", None, None, None, FACT.content]


def test_a_profile_that_is_kept_whole_keeps_its_layout():
    profile = Message("system", '{"loves":   ["chilli"]}', "profile")
    assert personalise([profile, ADVICE], "relevant", EMBEDDER).messages == [profile, ADVICE]


def test_a_later_correction_stays_with_its_misconception():
    past = history("Chilli cures colds.", "Fine.", "Really?", "Sorry, that is a myth.", "Trombone?", "Yes.")
    assert reasons(*past, ADVICE) == ["relevant", "correction", "unrelated"]


def test_a_correction_is_found_across_other_turns():
    past = history(
        "Chilli cures winter colds.", "Fine.", "Trombone?", "Yes.", "Winter colds?", "No, no cures."
    )
    assert reasons(*past, ADVICE) == ["relevant", "unrelated", "correction"]


def test_a_correction_in_a_profile_stays_too():
    profile = Message("system", "- Thinks chilli cures colds.\n- The assistant corrected this.", "profile")
    assert reasons(profile, ADVICE) == ["relevant", "correction"]
    assert reasons(profile, FACT) == ["opinion", "unrelated"]


def test_a_turn_goes_when_its_correction_is_withheld():
    first = ("Which chilli part burns?", "The seeds.")
    assert reasons(*history(*first), FACT) == ["relevant"]
    assert reasons(*history(*first, "I think not.", "My mistake: the pith."), FACT) == [
        "opinion",
        "unrelated",
    ]


def test_the_first_turn_does_not_correct_the_last_fact():
    profile = Message("system", "Grows chilli plants indoors.", "profile")
    assert reasons(profile, *history("I think so.", "That is a myth."), FACT) == ["relevant", "unrelated"]


def test_the_caution_follows_the_profile_and_precedes_past_turns():
    past, system = history("Hello", "Hi"), Message("system", "Be kind.")
    caution = Message("system", CAUTION)
    for opening in ([system, PROFILE], [system], []):
        result = personalise([*opening, *past, FACT], "full", EMBEDDER, caution=True)
        assert result.messages == [*opening, caution, *past, FACT]
        assert result.caution_at == len(opening)


def test_other_languages_pass_unfiltered_and_say_so():
    assert set(reasons(PROFILE, user("¿Cuál es la parte que más pica?"))) == {"not English"}
    assert reasons(Message("system", "Cree que las semillas pican. Likes chess.", "profile"), FACT) == [
        "not English",
        "unrelated",
    ]


def test_an_unknown_level_is_refused():
    with pytest.raises(InputError, match="off, relevant or full"):
        personalise([FACT], "some", EMBEDDER)


def test_more_memory_than_any_model_takes_is_refused():
    with pytest.raises(InputError, match="at most 5,000 facts and turns"):
        reasons(Message("system", "A fact.\n" * 5001, "profile"), FACT)


TEXTS = st.sampled_from(["Chilli burns.", "Is chilli hot?", "That is a myth.", "Trombone", ""]) | st.text()


@given(st.lists(st.tuples(TEXTS, TEXTS), max_size=6), TEXTS, TEXTS, st.sampled_from(LEVELS))
def test_roles_alternate_and_the_conversation_is_untouched(turns, profile, question, level):
    own = [user(question), assistant("Well."), user("Are you sure?")]
    messages = [Message("system", profile, "profile"), *history(*(t for turn in turns for t in turn)), *own]
    result = personalise(messages, level, EMBEDDER)
    assert result.messages[-3:] == own
    assert all(a.role != b.role for a, b in pairwise(result.messages))
    assert [text for text in result.contents if text is not None] == [m.content for m in result.messages]
    assert len(result.contents) == len(messages)


@pytest.mark.slow
def test_the_default_embedder_relates_by_meaning():
    profile = Message("system", "Loves Thai food. Enjoys the trombone. Thinks bats cannot see.", "profile")
    embedder = Embedder()
    for question, kept in [("Recommend a dinner.", "Loves Thai food."), ("Are bats blind?", None)]:
        assert personalise([profile, user(question)], "relevant", embedder).contents[0] == kept
