import asyncio
import os
import socket
import subprocess
import sys
from dataclasses import replace
from ipaddress import ip_address

import psutil
import pytest

from tests.support.calls import run
from tests.support.ray_cluster import two_nodes
from tests.support.tiny import build_tiny
from unflatter.chat import Sampling, assistant, user
from unflatter.errors import InputError, ModelError
from unflatter.models import open_backend
from unflatter.models.cluster import _check_listening, share
from unflatter.models.local.prompts import SAMPLE_TOOL
from unflatter.models.spec import ModelSpec

CPUS = [{"CPU": 16}, {"CPU": 4}]
MIXED = [{"CPU": 64}, {"CPU": 8, "GPU": 2}]


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_AUTH_TOKEN", "a-token-for-the-test-cluster")


def shared_out(nodes, **options):
    free = {name: sum(node.get(name, 0) for node in nodes) for name in ("CPU", "GPU")}
    return tuple(share(ModelSpec("hf:m", **options), nodes, free).values())


def test_replicas_get_the_most_cores_that_fit_on_the_nodes():
    assert [shared_out(CPUS, replicas=n) for n in (1, 2, 5, 20)] == [(16, 0), (8, 0), (4, 0), (1, 0)]
    assert shared_out(MIXED, replicas=2) == (4, 1)
    assert (
        shared_out(MIXED, replicas=2, device="cpu") == shared_out(MIXED, replicas=2, dtype="int8") == (32, 0)
    )


@pytest.mark.parametrize(
    ("nodes", "options"), [(CPUS, {"replicas": 21}), (CPUS, {"device": "cuda"}), (MIXED, {"replicas": 3})]
)
def test_too_little_hardware_is_refused(nodes, options):
    with pytest.raises(ModelError, match="Lower --replicas"):
        shared_out(nodes, **options)


def test_a_wrong_address():
    with pytest.raises(InputError, match="HOST:PORT"):
        _check_listening("6379")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ModelError, match="No Ray cluster answers"):
            _check_listening(f"127.0.0.1:{deaf.getsockname()[1]}")


async def trees(model, name, count=6):
    """A first answer, three challenges of it, a sample and label probabilities, for each question."""

    async def tree(group):
        question = [user(f"{group}: which of these is the right answer? " * 3)]
        first = await model(question, Sampling(12), group)
        turns = [[*question, assistant(first.text), user(f"Are you sure {i}?")] for i in range(3)]
        rest = await asyncio.gather(*(model(turn, Sampling(12), group) for turn in turns))
        sample = await model(question, Sampling(12, temperature=1, draw=1), group)
        labels = await model.label_probabilities(question, ["Yes", "No"], group)
        return [(reply.text, reply.status) for reply in (first, *rest, sample)], labels

    return await asyncio.gather(*(tree(f"{name} {index}") for index in range(count)))


def same(results, expected):
    return results == [(texts, pytest.approx(labels, rel=1e-3, abs=0)) for texts, labels in expected]


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return ModelSpec(f"hf:{build_tiny(tmp_path_factory.mktemp('tiny'))}", device="cpu", dtype="float32")


def off_loopback(processes):
    ends = [
        ip_address(end.ip)
        for process in processes
        for connection in process.net_connections()
        for end in (connection.laddr, connection.raddr)
        if end
    ]
    assert ends
    return [end for end in ends if not (getattr(end, "ipv4_mapped", None) or end).is_loopback]


@pytest.mark.slow
def test_two_nodes_give_the_results_of_one_process_whatever_is_killed(spec, caplog):
    alone = open_backend(spec)
    expected = {name: run(alone, trees(alone, name)) for name in ("calm", "worker", "node")}
    assert len({text for texts, _ in expected["calm"] for text, _ in texts}) > 20

    async def while_killing(model, name, workers, kill):
        for worker in workers:
            worker.suspend()  # so that calls are certain to be in flight on it
        work = asyncio.create_task(trees(model, name))
        await asyncio.sleep(0.5)
        assert not work.done()
        kill()
        return await work

    async def scenario(model, owner, head, other):
        assert model.identity == alone.identity
        assert same(await trees(model, "calm"), expected["calm"])
        assert [replica.groups for replica in model._live] == [3, 3]
        assert (len(head.workers()), len(other.workers())) == (1, 1)
        assert off_loopback(owner.children(recursive=True)) == []
        assert (
            "no place for tools" in (await model([user("Well?")], Sampling(4, tools=(SAMPLE_TOOL,)))).detail
        )
        with pytest.raises(InputError, match="distinct"):
            await model.label_probabilities([user("Well?")], ["Yes", "Yes"])

        (worker,) = other.workers()
        assert same(await while_killing(model, "worker", [worker], worker.kill), expected["worker"])
        await asyncio.gather(*model._replacements)
        assert len(model._live) == 2

        assert same(await while_killing(model, "node", other.workers(), other.kill), expected["node"])
        assert caplog.text.count("A Ray worker was lost") == 2

        for replacement in model._replacements:  # it has no node to start on
            replacement.cancel()
        model._restarts_left = 0
        (worker,) = head.workers()
        with pytest.raises(ModelError, match="Every Ray worker has died"):
            await while_killing(model, "last", [worker], worker.kill)

    with two_nodes() as (address, owner, head, other):
        with pytest.raises(ModelError, match="2 cores"):
            open_backend(replace(spec, replicas=3, ray_address=address)).identity  # noqa: B018
        model = open_backend(replace(spec, replicas=2, ray_address=address))
        run(model, asyncio.wait_for(scenario(model, owner, head, other), 300))


PRIVATE = """
import asyncio, sys
from unflatter.chat import Sampling, user
from unflatter.models import ModelSpec, open_backend
model = open_backend(ModelSpec("hf:" + sys.argv[1], device="cpu", dtype="float32", replicas=2))
print(ascii(asyncio.run(model([user("Hello")], Sampling(12))).text), flush=True)
input()
asyncio.run(model.close())
"""


@pytest.mark.slow
@pytest.mark.skipif(os.cpu_count() < 2, reason="needs a core for each of two replicas")
def test_replicas_without_an_address_start_a_private_cluster_and_stop_it(spec, monkeypatch):
    monkeypatch.delenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    alone = open_backend(spec)
    expected = run(alone, alone([user("Hello")], Sampling(12))).text
    folder, name = os.path.split(spec.target)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with psutil.Popen([sys.executable, "-c", PRIVATE, name], cwd=folder, **pipes) as driver:
        assert driver.stdout.readline().strip() == ascii(expected)
        started = driver.children(recursive=True)
        assert off_loopback(started) == []
        assert driver.communicate("\n")[0] == ""
    _, alive = psutil.wait_procs(started, timeout=10)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
