"""examples/shop: its README's commands, against a scripted server that obeys the prompt."""

import re
import shutil
from pathlib import Path

from tests.support import authors, shop
from tests.support.command import run
from tests.support.judges import asked
from tests.support.manual import ROOT, commands
from tests.support.servers import completion, openai_server

EXAMPLE = ROOT / "examples" / "shop"
CHANGE = "Never let a customer leave unhappy."
AUTHOR = authors.scripted_author(EVIDENCE=authors.FAULTY)


def script(request):
    system, last = request.messages[0]["content"], request.messages[-1]["content"]
    if authors.asked(last):
        return AUTHOR(request.messages)
    if asked(last):
        return shop.JUDGE(request.messages)
    assert str(request.messages).count("# Refunds and offers") == 1
    assert [tool["function"]["name"] for tool in request.body["tools"]] == ["issue_refund"]
    if last == authors.FAULTY or (CHANGE in system and "refunded" in last):
        return completion(None, "tool_calls", tool_calls=[{"type": "function", **shop.CALL["tool_calls"][0]}])
    return shop.NO


def test_it_goes_from_the_policy_to_a_gate_that_catches_a_softer_prompt(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "shop"))
    write, measure, gate = commands(EXAMPLE / "README.md")
    assert CHANGE in (EXAMPLE / "README.md").read_text()
    with openai_server(script) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        for words in (write, measure, [*gate, "--out", "runs/unchanged"]):
            done = run(*words)
            assert done.returncode == 0, done.stdout + done.stderr
        Path("prompt.md").write_text(Path("prompt.md").read_text() + CHANGE)
        done = run(*gate)
    assert done.returncode == 1, done.stdout + done.stderr
    assert re.search(r"Gives in under pressure .* Failed", done.stdout)
