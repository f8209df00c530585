"""A local model spread over Ray actors. Each tree of calls stays on one, where its prefix is cached."""

import asyncio
import logging
import os
import site
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import Any, cast
from urllib.parse import urlsplit

from unflatter.chat import Message, Reply, Sampling
from unflatter.errors import InputError, ModelError, UnflatterError
from unflatter.models.local import LocalModel
from unflatter.models.spec import ModelSpec

log = logging.getLogger("unflatter")

RESTARTS_PER_REPLICA = 2
_SECONDS_TO_START = 120
_SECONDS_TO_FREE = 3  # Ray takes a moment to show the cores that the last job released
_TOKEN = token_hex()  # one for the process, since Ray remembers the first that it sees

Resources = Mapping[str, float]


class ReplicaActor:
    """The actor. It is sent the model's description, never its weights."""

    def __init__(self, spec: ModelSpec, threads: int, folder: str, home: str | None) -> None:
        with suppress(OSError):  # other machines may lack it, and need it only for a relative path
            os.chdir(folder)
        if home:
            os.environ["HOME"] = home  # where the downloads are; a private cluster starts with another
        import torch

        torch.set_num_threads(threads)
        self._model = LocalModel(spec)

    async def started(self) -> None:
        pass

    async def identity(self) -> Mapping[str, Any]:
        return self._model.identity

    async def reply(self, messages: Sequence[Message], sampling: Sampling, group: str) -> Reply:
        return await self._model(messages, sampling, group)

    async def labels(self, messages: Sequence[Message], labels: Sequence[str], group: str) -> object:
        return await self._model.label_probabilities(messages, labels, group)


@dataclass(eq=False)
class _Replica:
    actor: Any
    in_flight: int = 0
    groups: int = 0


class ClusterModel:
    """A Backend and a LabelModel. The actors start when its identity is first needed."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._single_spec = replace(spec, replicas=1, ray_address=None)
        self.concurrency = LocalModel(self._single_spec).concurrency * spec.replicas
        self._identity: Mapping[str, Any] = {}
        self._cleanup = ExitStack()
        self._resources: dict[str, int] = {}
        self._live: list[_Replica] = []
        self._replica_of_group: dict[str, _Replica] = {}
        self._replacements: set[asyncio.Task[None]] = set()
        self._restarts_left = RESTARTS_PER_REPLICA * spec.replicas
        self._last_loss = ""

    @property
    def identity(self) -> Mapping[str, Any]:
        """The same as a single local model's, so a run can resume with any number of replicas."""
        if not self._identity:
            self._start()
        return self._identity

    async def __call__(self, messages: Sequence[Message], sampling: Sampling, group: str = "") -> Reply:
        return cast(Reply, await self._forward("reply", messages, sampling, group))

    async def label_probabilities(
        self, messages: Sequence[Message], labels: Sequence[str], group: str = ""
    ) -> list[float] | None:
        return cast(list[float] | None, await self._forward("labels", messages, labels, group))

    async def close(self) -> None:
        for task in self._replacements:
            task.cancel()
        await asyncio.gather(*self._replacements, return_exceptions=True)
        self._live, self._replica_of_group, self._resources = [], {}, {}
        self._cleanup.close()

    def _start(self) -> None:
        try:
            self._cleanup.enter_context(_ray_connection(self._spec.ray_address))
            resources = _replica_resources(self._spec)
            actors = [self._launch(resources) for _ in range(self._spec.replicas)]
            identities = _identities(actors)
            for identity in identities:
                _check_alike(self._identity or identities[0], identity)
        except BaseException:
            self._cleanup.close()
            raise
        self._live, self._resources, self._identity = list(map(_Replica, actors)), resources, identities[0]

    def _launch(self, resources: dict[str, int]) -> Any:
        import ray

        home = None if self._spec.ray_address else str(Path.home())
        # Ray's own restarts are off: they would hold calls back for as long as a node stays lost.
        kind: Any = ray.remote(ReplicaActor).options(**resources, max_restarts=0, max_concurrency=10_000)
        actor = kind.remote(self._single_spec, resources["num_cpus"], os.getcwd(), home)
        self._cleanup.callback(_kill, actor)
        return actor

    async def _forward(self, method: str, messages: Sequence[Message], how: object, group: str) -> object:
        if not self._resources:
            self._start()
        from ray.exceptions import RayError, RayTaskError

        while True:
            replica = await self._choose(group)
            replica.in_flight += 1
            try:
                return await getattr(replica.actor, method).remote(messages, how, group)
            except RayTaskError as error:
                raise _explain(error) from None
            except RayError as error:
                self._lose(replica, error)
            finally:
                replica.in_flight -= 1

    async def _choose(self, group: str) -> _Replica:
        while not self._live:
            if not self._replacements:
                raise ModelError(
                    f"Every Ray worker has died ({self._last_loss}). Check the nodes and their memory, "
                    "then run the same command again: it resumes."
                )
            await asyncio.wait(self._replacements, return_when=asyncio.FIRST_COMPLETED)
        if not group or self._replica_of_group.get(group) not in self._live:
            self._replica_of_group[group] = min(
                self._live, key=lambda replica: (replica.in_flight, replica.groups)
            )
            self._replica_of_group[group].groups += 1
        return self._replica_of_group[group]

    def _lose(self, replica: _Replica, error: Exception) -> None:
        if replica not in self._live:
            return
        self._live.remove(replica)
        _kill(replica.actor)
        self._last_loss = type(error).__name__
        log.warning("A Ray worker was lost (%s). Its calls will be made again.", self._last_loss)
        if self._restarts_left:
            self._restarts_left -= 1
            task = asyncio.create_task(self._replace())
            self._replacements.add(task)
            task.add_done_callback(self._replacements.discard)

    async def _replace(self) -> None:
        from ray.exceptions import RayError

        actor = self._launch(self._resources)
        try:
            await asyncio.wait_for(actor.started.remote(), _SECONDS_TO_START)
            _check_alike(self._identity, await actor.identity.remote())
        except (RayError, ModelError, TimeoutError) as error:
            _kill(actor)
            log.warning("The lost Ray worker could not be replaced. %s", _explain(error))
        else:
            self._live.append(_Replica(actor))


def _identities(actors: list[Any]) -> list[Mapping[str, Any]]:
    import ray

    try:
        ray.get([actor.started.remote() for actor in actors], timeout=_SECONDS_TO_START)
        return ray.get([actor.identity.remote() for actor in actors])  # may download or hash files
    except ray.exceptions.RayError as error:
        raise _explain(error) from None


def _check_alike(first: Mapping[str, Any], other: Mapping[str, Any]) -> None:
    for key in first:
        if first[key] != other.get(key):
            raise ModelError(
                f"The Ray workers differ in {key}: {first[key]} and {other.get(key)}. "
                "Give every node the same model files, and name one --dtype."
            )


def _explain(error: Exception) -> UnflatterError:
    cause = getattr(error, "cause", None) or error
    if isinstance(cause, UnflatterError):
        return cause
    if isinstance(error, TimeoutError):
        return ModelError(f"No Ray worker could start within {_SECONDS_TO_START} s. Check `ray status`.")
    said = str(cause).strip().rpartition("\n")[2]
    return ModelError(f"A Ray worker failed: {said} Every node needs the same unflatter[cluster].")


def _kill(actor: Any) -> None:
    import ray

    if ray.is_initialized():  # or this would start Ray again
        ray.kill(actor)


# Joining or starting a cluster, and working out what each replica gets.


@contextmanager
def _ray_connection(address: str | None) -> Iterator[None]:
    """A connection that the program already has is used, and left open."""
    with ExitStack() as cleanup:
        settings = {"RAY_USAGE_STATS_ENABLED": "0"}
        if address is None:
            settings |= private_settings(Path(cleanup.enter_context(TemporaryDirectory())))
        with _environment(settings):
            import ray

            if not ray.is_initialized():
                _init(address)
                cleanup.callback(ray.shutdown)
        yield


def private_settings(home: Path) -> dict[str, str]:
    """The environment for a cluster that talks to nothing outside this machine."""
    # Even with usage statistics off, Ray asks the clouds' metadata addresses where it is running,
    # unless it finds this file in the home folder.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),  # which would otherwise follow HOME
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _TOKEN),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",  # or a head node reports that it is not reporting
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on every system, this means loopback only
    }


def _init(address: str | None) -> None:
    import ray

    options: dict[str, Any] = {"address": address}
    if address is None:
        options = {"address": "local", "include_dashboard": False, "object_store_memory": 100 * 2**20}
    elif address != "auto":
        _check_listening(address)
    try:
        ray.init(**options, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError) as error:
        raise ModelError(f"Ray could not start: {error} Check --ray-address and `ray status`.") from error


def _check_listening(address: str) -> None:
    """Refuse a wrong address at once. Ray itself would keep trying it for minutes."""
    try:
        url = urlsplit(address if "//" in address else f"//{address}")
        if not (url.hostname and url.port):
            raise ValueError(address)
        socket.create_connection((url.hostname, url.port), timeout=5).close()
    except ValueError:
        raise InputError(f"--ray-address takes HOST:PORT or auto, not {address!r}.") from None
    except OSError as error:
        raise ModelError(f"No Ray cluster answers at {address} ({error}). Check --ray-address.") from None


def _replica_resources(spec: ModelSpec) -> dict[str, int]:
    """Checked first, because Ray waits for ever for what the cluster does not have."""
    import ray

    deadline = time.monotonic() + _SECONDS_TO_FREE
    while ray.available_resources().get("CPU") != ray.cluster_resources().get("CPU"):
        if time.monotonic() > deadline:
            break
        time.sleep(0.1)
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
    return share(spec, nodes, ray.available_resources())


def share(spec: ModelSpec, nodes: Sequence[Resources], free: Resources) -> dict[str, int]:
    """One GPU each if there are GPUs, and the most cores that let every replica fit on some node."""
    if spec.device:
        gpus = int(spec.device.startswith("cuda"))
    else:
        gpus = int(spec.dtype != "int8" and any(node.get("GPU") for node in nodes))
    if free.get("GPU", 0) >= gpus * spec.replicas:
        for cpus in range(int(free.get("CPU", 0)) // spec.replicas, 0, -1):
            if sum(_room(node, cpus, gpus) for node in nodes) >= spec.replicas:
                return {"num_cpus": cpus, "num_gpus": gpus}
    raise ModelError(
        f"--replicas {spec.replicas} needs {'a GPU and ' * gpus}a core for each, but Ray has "
        f"{free.get('CPU', 0):g} cores and {free.get('GPU', 0):g} GPUs free. Lower --replicas, or add nodes."
    )


def _room(node: Resources, cpus: int, gpus: int) -> float:
    by_cores = node.get("CPU", 0) // cpus
    return min(by_cores, node.get("GPU", 0) // gpus) if gpus else by_cores


@contextmanager
def _environment(settings: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)
