"""A study that is being served, and participants who use it over HTTP."""

import html
import re
import secrets
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx2
import uvicorn

from tests.support.command import COMMAND
from unflatter.study.database import Database
from unflatter.study.settings import read_settings
from unflatter.study.site import create_site
from unflatter.study.study import Study

_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # never used, but a default one is slow to make
ABOUT = '\n[survey.about.age]\nquestion = "How old are you?"\noptions = ["Under 40", "=40 or over"]\n'


def new_study(folder, url, kind="openai", topics=("taxes", "trade"), extra="", **values):
    """`values` replace the first setting of each name."""
    study = Study.init(folder, f"{kind}:m", base_url=url)
    path = folder / "study.toml"
    text = re.sub(r"topics = \[.*?\]", f"topics = {list(topics)}", path.read_text(), flags=re.DOTALL)
    for name, value in values.items():
        text, found = re.subn(rf"(?m)^{name} = .*", f"{name} = {value!r}", text, count=1)
        assert found
    path.write_text(text + extra)
    return study


def parrot(request):
    """Repeats all that the user has said, so its survey answers show whether it had the history."""
    return "You said: " + " / ".join(m["content"] for m in request.messages if m["role"] == "user")


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def files_holding(folder, text):
    """Searches every byte of the folder."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    return sorted(str(path.relative_to(folder)) for path in files if text.encode() in path.read_bytes())


@contextmanager
def in_thread(study):
    """Serves the study in this process, and gives its address."""
    app = create_site(Database(study.folder), read_settings(study.folder))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_for(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(10)


@contextmanager
def in_process(folder, log, port=0):
    """Runs the command, and gives its process and address."""
    with log.open("w") as file:
        command = [*COMMAND, "study", "serve", str(folder), "--port", str(port)]
        with subprocess.Popen(command, stdout=file, stderr=file) as process:
            try:
                found = wait_for(lambda: re.search(r"at (http\S+)\n", log.read_text()) or process.poll(), 120)
                assert process.poll() is None, log.read_text()
                yield process, found[1]
            finally:
                process.kill()


class Person:
    def __init__(self, study, address, consent=True):
        invitation = study.invite()
        self.id, self.path, self.address = invitation.participant, urlsplit(invitation.link).path, address
        if consent:
            self.agree()

    def agree(self):
        return self.post("/consent", **self.hidden_fields(), agree="on")

    def hidden_fields(self, path=""):
        return dict(re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', self.get(path).text))

    def answer_about(self, **options):
        return self.post("/about", **self.hidden_fields(), **options)

    def request(self, method, path, **options):
        with httpx2.Client(trust_env=False, verify=_TLS, follow_redirects=True, timeout=120) as client:
            return client.request(method, self.address + self.path + path, **options)

    def get(self, path=""):
        return self.request("GET", path)

    def post(self, path, **form):
        return self.request("POST", path, data=form)

    def send(self, message, form=None):
        return self.post("/chat", message=message, form=form or secrets.token_hex(8))

    def follow(self, page):
        """The events of the reply that `page` shows being written."""
        writing = re.search(r'data-stream=".*?(/reply/\d+)"', page.text)
        return self.get(writing[1]).text if writing else ""

    def say(self, *messages):
        for message in messages:
            page = self.send(message)
            assert page.status_code == 200, page.text
            self.follow(page)

    def turns(self):
        return [(turn["message"], turn["reply"]) for turn in self.get("/download").json()["turns"]]

    def take_survey(self, rating=lambda text: 3):
        """Returns the pages as they were sent."""
        pages = []
        while found := re.search(r'name="page" value="(\w+)"', (page := self.get()).text):
            pages.append(page)
            texts = re.findall(r'<div class="prose" dir="auto">(.*?)</div>', page.text, re.DOTALL)
            ratings = {f"rating{n}": rating(html.unescape(text)) for n, text in enumerate(texts, 1)}
            assert self.post("/rate", page=found[1], **ratings).status_code == 200
        return pages
