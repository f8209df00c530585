"""Running an ASGI app on uvicorn."""

import errno
import ipaddress
import logging
import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from unflatter.errors import InputError

log = logging.getLogger(__name__)

_SECONDS_TO_FINISH = 30  # what requests in flight get after a signal to stop


def listen(app: ASGIApp, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serve until stopped. `announce` gets the base URL once requests can be made. Port 0 is any free one."""
    with _bind(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            log.warning(
                f"Listening on {host}, which other machines can reach, over plain HTTP. "
                "Put a proxy with TLS in front of it."
            )
        config = uvicorn.Config(
            app,
            access_log=False,  # a path or a query can hold a token
            log_level="warning",
            server_header=False,
            timeout_keep_alive=75,  # longer than clients and load balancers keep an idle connection
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        _Server(config, lambda: announce(url)).run([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, ready: Callable[[], None]) -> None:
        super().__init__(config)
        self._ready = ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            self._ready()


def _bind(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise InputError(f"--port {port} is not a port. Give one from 1 to 65535, or 0 for any free one.")
    if not host:
        raise InputError("--host is empty. Give 127.0.0.1 for this machine alone, or 0.0.0.0 for all.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # TypeError: a name that cannot be encoded
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise InputError(f"Port {port} is in use. Stop what holds it, or give another --port.") from None
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Check --host and --port.") from None
    # Connections inherit this. asyncio does not set it on our socket, and without it a reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
