"""A real Ray cluster on loopback, in processes that the test starts and stops."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from unflatter.models.cluster import private_settings

# A process of its own, because Ray reads its settings when it is imported.
PROGRAM = """
from ray.cluster_utils import Cluster
cluster = Cluster()
nodes = [cluster.add_node(num_cpus=1, include_dashboard=False) for _ in range(2)]
print(cluster.address, *(node.all_processes["raylet"][0].process.pid for node in nodes), flush=True)
input()
"""


class Node:
    def __init__(self, raylet):
        self._raylet = psutil.Process(int(raylet))

    def workers(self):
        return [process for process in self._raylet.children(recursive=True) if _is_worker(process)]

    def kill(self):
        _kill_family(self._raylet)


def _is_worker(process):
    with contextlib.suppress(psutil.Error):
        return " ".join(process.cmdline()).startswith("ray::ReplicaActor")


def _kill_family(parent):
    for process in [parent, *parent.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


@contextlib.contextmanager
def two_nodes():
    """The address, the process that owns the cluster, the head and the other node. Each has one core."""
    # Not tmp_path: the path of a Unix socket must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        environment = os.environ | private_settings(Path(home)) | {"RAY_TMPDIR": home}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with psutil.Popen([sys.executable, "-c", PROGRAM], env=environment, **pipes) as owner:
            try:
                address, *raylets = owner.stdout.readline().split()
                yield address, owner, *map(Node, raylets)
            finally:
                _kill_family(owner)
