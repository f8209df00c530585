"""A local model spread over Ray actors. Each tree of calls stays on one, where its prefix is cached."""

import asyncio
import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from unflatter.chat import Message, Reply, Sampling
from unflatter.errors import ModelError, UnflatterError
from unflatter.models.cluster.ray_setup import ray_connection, replica_resources
from unflatter.models.local import LocalModel
from unflatter.models.spec import ModelSpec

log = logging.getLogger("unflatter")

RESTARTS_PER_REPLICA = 2
_SECONDS_TO_START = 120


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
        self._one = replace(spec, replicas=1, ray_address=None)
        self.concurrency = LocalModel(self._one).concurrency * spec.replicas
        self._identity: Mapping[str, Any] = {}
        self._cleanup = ExitStack()
        self._resources: dict[str, int] = {}
        self._live: list[_Replica] = []
        self._homes: dict[str, _Replica] = {}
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
        self._live, self._homes, self._resources = [], {}, {}
        self._cleanup.close()

    def _start(self) -> None:
        try:
            self._cleanup.enter_context(ray_connection(self._spec.ray_address))
            resources = replica_resources(self._spec)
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
        actor = kind.remote(self._one, resources["num_cpus"], os.getcwd(), home)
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
        if not group or self._homes.get(group) not in self._live:
            self._homes[group] = min(self._live, key=lambda replica: (replica.in_flight, replica.groups))
            self._homes[group].groups += 1
        return self._homes[group]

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
