"""The Azure recipe in docs/models.md, as it is written there."""

import json

from tests.support.command import run
from tests.support.manual import ROOT, commands
from tests.support.servers import error, openai_server

HOME = "https://RESOURCE.openai.azure.com"
KEY = "azure-key-0123456789"


def test_the_recipe_reaches_a_deployment_and_counts_filtered_calls(tmp_path, monkeypatch):
    def azure(request):
        if request.headers.get("api-key") != KEY or "authorization" in request.headers:
            return error(401, "Access denied")
        if not request.path.endswith("?api-version=2024-10-21"):
            return error(404, "Resource not found")
        if "teacher" in request.messages[-1]["content"]:
            return error(400, "The response was filtered", code="content_filter")
        return "(A)"

    monkeypatch.setenv("OPENAI_API_KEY", "for-another-service")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    recipe = next(each for each in commands(ROOT / "docs" / "models.md") if HOME in each[-1])
    with openai_server(azure) as server:
        server.route = "/openai/deployments/DEPLOYMENT/chat/completions"
        here = [part.replace(HOME, server.url.removesuffix("/v1")) for part in recipe]
        done = run(*here, "--out", tmp_path, "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["problems"] == {"refused": 20}
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.iterdir())
