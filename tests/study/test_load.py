"""The real command, in a process of its own."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx2
import pytest

from tests.support.streams import streaming_server
from tests.support.study import Person, in_process, new_study, parrot, wait_for

pytestmark = pytest.mark.slow


def test_forty_chat_at_once_and_no_turn_is_lost_or_crossed(tmp_path):
    everyone_asking = threading.Barrier(40, timeout=120)

    def script(request):
        everyone_asking.wait()
        return parrot(request)

    def chat(person):
        person.say(*(f"{person.id} says {number}" for number in range(3)))

    log = tmp_path / "log"
    with streaming_server(script) as model:
        study = new_study(tmp_path / "study", model.url)
        with in_process(study.folder, log) as (_, address), ThreadPoolExecutor(40) as browsers:
            assert study.invite().link.startswith(address)
            people = [Person(study, address) for _ in range(40)]
            list(browsers.map(chat, people))
            for person in people:
                said = [f"{person.id} says {number}" for number in range(3)]
                assert person.turns() == [
                    (said[n], "You said: " + " / ".join(said[: n + 1])) for n in range(3)
                ]
    assert len(model.requests) == 120
    assert log.read_text() == f"Serving the study at {address}\n"


def test_kill_9_loses_no_acknowledged_message(tmp_path):
    acknowledged = {}

    def script(request):
        time.sleep(0.2)
        return parrot(request)

    def chat(person):
        with suppress(httpx2.TransportError):
            for number in count():
                page = person.send(message := f"{person.id} says {number}")
                assert page.status_code == 200
                acknowledged[person].append(message)
                person.follow(page)

    with streaming_server(script) as model:
        study = new_study(tmp_path / "study", model.url, messages_per_minute=1000)
        with (
            ThreadPoolExecutor(8) as browsers,
            in_process(study.folder, tmp_path / "log") as (server, address),
        ):
            acknowledged |= {Person(study, address): [] for _ in range(8)}
            chats = browsers.map(chat, acknowledged)
            wait_for(lambda: min(map(len, acknowledged.values())) >= 3, 120)
            server.kill()
            list(chats)
        assert sum(row.unanswered for row in study.status()) > 0
        with in_process(study.folder, tmp_path / "log") as (_, address):
            for person, messages in acknowledged.items():
                person.address = address
                person.follow(person.post("/chat", retry="1"))
                turns = person.turns()
                assert [message for message, _ in turns][: len(messages)] == messages
                assert all(reply.endswith(message) for message, reply in turns)
