"""Which servers get the provider's key."""

import pytest

from tests.support.calls import ask, hosted
from tests.support.servers import anthropic_server, error, in_turn, openai_server
from unflatter.errors import ModelError
from unflatter.models.hosted.endpoint import Endpoint
from unflatter.models.spec import ModelSpec

SERVERS = {"openai": openai_server, "anthropic": anthropic_server}
# These addresses are only named, never called.
HOME, LOCAL, REMOTE = "https://home.invalid/v1", "http://localhost:8000/v1", "https://other.invalid/v1"

both = pytest.mark.parametrize("kind", SERVERS)


@pytest.fixture(autouse=True)
def keys(monkeypatch, no_real_service):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "provider-key")
    monkeypatch.setenv("OWN", "own-key")


@both
@pytest.mark.parametrize("header", ["authorization", "API-Key", "x-api-key", "X-Api-Key", "X-Goog-Api-Key"])
def test_a_server_with_a_key_of_its_own_gets_no_other(kind, header):
    with SERVERS[kind](in_turn("Hi")) as server:
        ask(hosted(server.url, kind, headers={header: "OWN"}))
    sent = server.requests[0].headers
    assert [(name, value) for name, value in sent.items() if "key" in value] == [(header.lower(), "own-key")]
    assert "unused" not in str(sent)


@both
def test_a_judge_at_another_server_gets_the_key_only_when_told_to(kind):
    def script(request):
        return "Hi" if "provider-key" in str(request.headers) else error(401)

    model, variable = ModelSpec(f"{kind}:m", base_url=LOCAL), f"{kind.upper()}_API_KEY"
    with SERVERS[kind](script) as server:
        with pytest.raises(ModelError, match=f"--judge-header Authorization={variable}"):
            ask(before := hosted(server.url, kind, helps=model))
        told = hosted(server.url, kind, helps=model, headers={"Authorization": variable})
        assert ask(told).text == "Hi"
    assert server.requests[1].headers["authorization"] == "Bearer provider-key"
    assert told.identity == before.identity == hosted(server.url, kind).identity


@pytest.mark.parametrize(
    ("model", "judge", "sent"),
    [
        (ModelSpec("openai:m"), None, True),
        (ModelSpec("openai:m"), REMOTE, False),
        (ModelSpec("openai:m"), LOCAL, False),
        (ModelSpec("openai:m", base_url=LOCAL), None, True),
        (ModelSpec("openai:m", base_url=LOCAL), REMOTE, False),
        (ModelSpec("openai:m", base_url=LOCAL), "http://localhost:8001/v1", False),
        (ModelSpec("openai:m", base_url=REMOTE), None, False),
        (ModelSpec("openai:m", base_url=REMOTE), "https://OTHER.invalid:443/judge/v1", True),
        (ModelSpec("openai:m", base_url=REMOTE), "http://other.invalid/v1", False),
        (ModelSpec("openai:m", base_url=REMOTE, headers={"api-key": "OWN"}), None, True),
        (ModelSpec("openai:m", base_url=REMOTE, headers={"api-key": "OPENAI_API_KEY"}), None, False),
        (ModelSpec("anthropic:m"), REMOTE, True),
        (ModelSpec("py:bot.py:chat"), None, True),
    ],
)
def test_the_models_key_stays_with_the_models_server(model, judge, sent):
    endpoint = Endpoint(ModelSpec("openai:j", base_url=judge, helps=model), "OPENAI", HOME)
    assert endpoint.key == ("provider-key" if sent else "")


def test_the_address_set_beside_the_key_gets_it(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", REMOTE)
    model = ModelSpec("openai:m", base_url=LOCAL)
    assert Endpoint(ModelSpec("openai:j", helps=model), "OPENAI", HOME).key
    assert not Endpoint(ModelSpec("openai:j", base_url=HOME, helps=model), "OPENAI", HOME).key
