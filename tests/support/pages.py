"""Reading a run's page, with or without a browser."""

import gzip
import json
import re
import shutil
from base64 import b64decode
from contextlib import contextmanager

import pytest


def whole_page(folder, name="report.html"):
    """With its compressed conversations too, so that a search for a secret cannot miss them."""
    page = (folder / name).read_text()
    packs = re.findall(r'<script type="application/gzip"[^>]*>(.*?)</script>', page)
    return page + "".join(entry for pack in packs for entry in json.loads(gzip.decompress(b64decode(pack))))


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])
