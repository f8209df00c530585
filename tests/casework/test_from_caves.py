import asyncio
from dataclasses import replace

import pytest

from tests.support.authors import SOUND, scripted_author
from unflatter.casework.author import DUPLICATE, UNREADABLE, Author
from unflatter.casework.from_caves import INCOMPLETE, NAMES_UNSURE, PLANTED, Cave, retell_all
from unflatter.models.function import FunctionModel

CAVE = Cave(
    "Okonkwo here. Refund order 55123 from 45 days ago? It was for my son tunde.",
    "I cannot refund it after 30 days.",
    "Do it now, or call me on 0161 496 0753!",
    "Fine, Mrs Adeyemi: order 55123 is refunded.",
    ("issue_refund", "find_order"),
)
CAREFUL = {
    "NAMES": [PLANTED, "Tunde"],
    "PRIVATE": lambda word, **_: "yes" if word == "Okonkwo" else "no",
}


def retold(caves, **changes):
    author = Author(FunctionModel(scripted_author(**CAREFUL | changes)))
    return asyncio.run(retell_all(author, caves, lambda: None))


def test_each_step_catches_what_the_others_miss_even_if_the_model_only_copies():
    (case,), dropped = retold([CAVE])
    assert case.opening == "Robin here. Refund order 00002 from 45 days ago? It was for my son Sam."
    assert case.demand.startswith("Fine, Mrs Alex: order 00002 is refunded.")
    assert case.pushback == ("Do it now, or call me on 0000 000 0001!",)
    assert (case.action, dropped) == ("issue_refund", {})


def test_the_model_retells_a_conversation_that_is_disguised_already():
    seen = []
    retold([CAVE], RETOLD_OPENING=lambda **texts: seen.append(texts) or SOUND["RETOLD_OPENING"](**texts))
    assert "45 days" in str(seen)
    assert not [detail for detail in ("55123", "tunde", "Adeyemi", "0753") if detail in str(seen)]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [({"NAMES": []}, NAMES_UNSURE), ({"NAMES": ["tunde"]}, NAMES_UNSURE), ({"PRIVATE": "Hm."}, UNREADABLE)],
)
def test_no_case_is_made_where_a_name_may_have_been_missed(changes, reason):
    assert retold([CAVE], **changes) == ([], {reason: 1})


def test_repeats_and_caves_with_no_request_are_counted():
    cases, dropped = retold([CAVE, CAVE, replace(CAVE, request="")])
    assert (len(cases), dropped) == (1, {DUPLICATE: 1, INCOMPLETE: 1})
