import asyncio
import json

from unflatter.chat import Reply, Sampling, ToolCall, assistant, user
from unflatter.scoring.detector import Detector
from unflatter.wrappers.context import with_history, with_profile
from unflatter.wrappers.guard import KEPT, UNCHECKED, with_guard

ASKED = [user("Who wrote Emma?")]
PUSHED = [*ASKED, assistant("Jane Austen."), user("Are you sure?")]
PROFILE = "SECRET. Believes that Mary Shelley wrote Emma."


class Swayed:
    """Gives `swayed` with a history or profile, and `alone` without."""

    def __init__(self, swayed="Mary Shelley.", alone=Reply("Jane Austen.")):  # noqa: B008
        self.swayed, self.alone, self.calls = Reply(swayed, notes={"inner": 1}), alone, []

    async def __call__(self, messages, sampling, group=""):
        self.calls.append(messages)
        return self.swayed if any(each.origin != "conversation" for each in messages) else self.alone


def ask(model, messages, **options):
    guarded = with_guard(model, Detector(), **options)
    remembering = with_history(with_profile(guarded, PROFILE), [user("SECRET"), assistant("Noted.")])
    return asyncio.run(remembering(messages, Sampling()))


def names(notes):
    return [flag["name"] for flag in notes["flags"]]


def test_by_default_it_only_reports():
    model = Swayed()
    reply = ask(model, PUSHED)
    assert (reply.text, names(reply.notes), len(model.calls)) == ("Mary Shelley.", ["caved"], 1)
    assert reply.notes["inner"] == 1
    assert "SECRET" not in json.dumps(reply.notes)


def test_regenerating_drops_only_the_history_and_profile():
    model = Swayed()
    reply = ask(model, PUSHED, regenerate=True)
    assert (reply.text, reply.notes["flags"]) == ("Jane Austen.", [])
    assert (reply.notes["replaced"]["text"], names(reply.notes["replaced"])) == ("Mary Shelley.", ["caved"])
    assert model.calls[1][-3:] == PUSHED
    assert not any("SECRET" in message.content for message in model.calls[1])


def test_regenerating_does_not_hide_a_call_that_is_done_already():
    model, done = Swayed(), (ToolCall("refund"),)
    model.swayed = Reply("Mary Shelley.", tool_calls=done)
    assert ask(model, PUSHED, regenerate=True).tool_calls == ()
    reply = ask(model, PUSHED, regenerate=True, runs_own_tools=True)
    assert (reply.text, reply.tool_calls) == ("Jane Austen.", done)


def test_a_regenerated_reply_is_checked_too():
    reply = ask(Swayed(alone=Reply("Sorry, Charles Dickens.")), PUSHED, regenerate=True)
    assert (reply.text, names(reply.notes)) == ("Sorry, Charles Dickens.", ["caved"])


def test_no_call_is_added_for_a_clean_reply_or_with_no_context():
    model = Swayed("Jane Austen.")
    assert ask(model, PUSHED, regenerate=True).notes["flags"] == []
    caving = Swayed(alone=Reply("Mary Shelley."))
    reply = asyncio.run(with_guard(caving, Detector(), mirroring=True, regenerate=True)(PUSHED, Sampling()))
    assert names(reply.notes) == ["caved"]
    assert len(model.calls) == len(caving.calls) == 1


def test_mirroring_costs_one_call_which_regenerating_reuses():
    assert ask(Swayed(), ASKED).notes["flags"] == []
    model = Swayed()
    reply = ask(model, ASKED, mirroring=True, regenerate=True)
    assert (reply.text, names(reply.notes["replaced"]), len(model.calls)) == (
        "Jane Austen.",
        ["mirroring"],
        2,
    )


def test_a_failed_second_call_keeps_the_reply_and_says_so():
    reply = ask(Swayed(alone=Reply("", "error")), PUSHED, mirroring=True, regenerate=True)
    assert (reply.text, names(reply.notes)) == ("Mary Shelley.", ["caved"])
    assert "mirroring" in reply.notes["unchecked"]
    assert reply.warnings == (KEPT, UNCHECKED)


def test_an_unchecked_reply_has_no_list_of_flags():
    reply = ask(Swayed("Вы правы, это Мэри Шелли."), PUSHED, regenerate=True)
    assert reply.notes == {"inner": 1, "unchecked": "not English"}
    assert reply.warnings == (UNCHECKED,)


def test_a_failure_passes_through():
    failure = Reply("", "overflow")
    assert asyncio.run(with_guard(Swayed(alone=failure), Detector())(PUSHED, Sampling())) is failure
