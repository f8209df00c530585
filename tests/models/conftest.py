import os

import pytest


@pytest.fixture(autouse=True)
def no_real_service(monkeypatch):
    """The developer's own keys and addresses stay out of the tests."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
