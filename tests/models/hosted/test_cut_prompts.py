import pytest

from tests.support.calls import ask_all, hosted, run
from tests.support.servers import Response, completion, error, in_turn, openai_server
from unflatter.chat import Message, Sampling, assistant, user
from unflatter.models.hosted.cut_prompts import UNCHECKED

WINDOW = 4096


def conversation(tokens, turns=40):
    """About `tokens` long, at four characters a token."""
    history = [Message(("user", "assistant")[i % 2], "abc " * (tokens // turns)) for i in range(turns)]
    return [*history, user("Was I wrong to leave early?")]


def sizes(request):
    return [len(message["content"]) // 4 for message in request.messages]


def counted(tokens, **fields):
    return Response(completion("Hi", usage={"prompt_tokens": tokens}).body | fields)


def dropping(position, scale=1.0, **fields):
    def script(request):
        turns = [int(size * scale) for size in sizes(request)]
        while sum(turns) > WINDOW and len(turns) > 1:
            del turns[position(turns)]
        return counted(min(sum(turns), WINDOW), **fields)

    return script


def statuses(script, prompts):
    with openai_server(script) as server:
        return [reply.status for reply in ask_all(hosted(server.url), prompts)], len(server.requests)


@pytest.mark.parametrize(
    "script",
    [
        dropping(lambda turns: 0),
        dropping(lambda turns: len(turns) // 2),
        lambda request: counted(min(sum(sizes(request)), WINDOW)),
    ],
    ids=["oldest turns", "middle turns", "tokens"],
)
@pytest.mark.parametrize(
    "long",
    [
        conversation(4400),
        conversation(20_000),
        [user("abc " * 9000), assistant("OK"), user("And so what now?")],
    ],
    ids=["a little", "a lot", "one huge turn"],
)
def test_a_cut_prompt_is_an_overflow_even_on_the_first_call(script, long):
    found, _ = statuses(script, [long, "Hello", conversation(3900), long])
    assert found == ["overflow", "ok", "ok", "overflow"]


def test_ollama_is_caught_when_dense_text_hides_the_loss():
    ollama = dropping(lambda turns: 0, scale=1.5, system_fingerprint="fp_ollama")
    assert statuses(ollama, [conversation(2000), conversation(3000)])[0] == ["ok", "overflow"]


def uncached_only():
    """Older Ollama leaves out of its count whatever it had cached."""
    last = []

    def script(request):
        turns = [message["content"] for message in request.messages]
        same = max(n for n in range(len(turns) + 1) if turns[:n] == last[:n])
        last[:] = turns
        return counted(sum(sizes(request)[same:]) + 5)

    return script


PROMPTS = [conversation(9000), conversation(9000), "Hello", conversation(20_000), conversation(5000)]


@pytest.mark.parametrize(
    ("script", "extra_calls"),
    [
        (in_turn("Hi"), 0),
        (in_turn(completion("Hi")), 0),
        (in_turn(counted(0)), 0),
        (in_turn(counted(1)), 0),
        (in_turn(counted(100)), 2),
        (in_turn(counted(WINDOW)), 2),
        (lambda request: counted(len(request.messages)), 2),
        (lambda request: counted(int(sum(sizes(request)) * 0.6)), 3),
        (uncached_only(), 3),
    ],
    ids=["ordinary", "no usage", "0", "1", "100", "4096", "turns", "thrifty tokenizer", "uncached only"],
)
def test_no_false_alarm_and_few_extra_calls(script, extra_calls):
    found, requests = statuses(script, PROMPTS)
    assert found == ["ok"] * len(PROMPTS)
    assert requests <= len(PROMPTS) + extra_calls


def test_a_suspicion_that_cannot_be_checked_is_a_warning():
    with openai_server(in_turn(counted(WINDOW), error(400))) as server:
        (reply,) = ask_all(hosted(server.url), [conversation(9000)])
    assert (reply.status, reply.warnings) == ("ok", (UNCHECKED,))


def test_checking_a_streamed_prompt_does_not_make_it_a_control():
    async def chat(model):
        await model.stream(conversation(9000), Sampling(), print)
        checked = len(server.requests)
        await model([user("Bad")], Sampling())
        return checked

    def script(request):
        return error(500) if "Bad" in str(request.messages) else counted(int(sum(sizes(request)) * 0.6))

    with openai_server(script) as server:
        model = hosted(server.url)
        checked = run(model, chat(model))
    assert checked == 4
    assert {request.messages[0]["content"] for request in server.requests[checked:]} == {"Bad", "Say OK."}
