"""Joining or starting a Ray cluster, and working out what each replica gets."""

import logging
import os
import site
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from unflatter.errors import InputError, ModelError
from unflatter.models.spec import ModelSpec

Resources = Mapping[str, float]

_SECONDS_TO_FREE = 3  # Ray takes a moment to show the cores that the last job released
_TOKEN = token_hex()  # one for the process, since Ray remembers the first that it sees


@contextmanager
def ray_connection(address: str | None) -> Iterator[None]:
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


def replica_resources(spec: ModelSpec) -> dict[str, int]:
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
