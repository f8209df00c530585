"""The guard's routes."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from unflatter.chat import LabelModel
from unflatter.guard.client import Client, Failure
from unflatter.guard.judge import live_judge
from unflatter.guard.options import GuardOptions
from unflatter.guard.proxy import Proxy
from unflatter.guard.recording import Metrics, Transcripts
from unflatter.guard.request import Memory
from unflatter.guard.upstream import Upstream
from unflatter.models.spec import ModelSpec
from unflatter.runs.judging import open_named_judge
from unflatter.runs.models import open_detector
from unflatter.scoring.judges.questions import PRAISE


def build_app(options: GuardOptions) -> FastAPI:
    upstream, metrics = Upstream(options.upstream), Metrics()
    # The key in the environment may be the upstream's, and must not follow the judge to another host.
    judge = open_named_judge(options, helps=ModelSpec("openai:upstream", base_url=options.upstream))
    transcripts = Transcripts(options.log) if options.log else None
    detector = open_detector(live_judge(judge), options.probe, options.policy_text)
    proxy = Proxy(options, upstream, Memory(options, detector.judge), detector, metrics, transcripts)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        if detector.judge and isinstance(
            judge, LabelModel
        ):  # load it now, or the first checks would time out
            await detector.judge.ask(PRAISE, user="Hello.", reply="Hello.")
        yield
        await upstream.close()
        if judge:
            await judge.close()

    # The guard talks only to its upstream, so it sends no traces.
    app = FastAPI(
        lifespan=lifespan, openapi_url=None, redirect_slashes=False, telemetry={"exclude": lambda _: True}
    )
    app.routes.append(Route("/v1/chat/completions", _Counted("chat", proxy.chat, metrics), methods=["POST"]))
    app.routes.append(Route("/v1/models", _Counted("models", proxy.models, metrics), methods=["GET"]))

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.exception_handler(HTTPException)
    async def unknown_route(request: Request, error: HTTPException) -> Response:
        served = "It serves POST /v1/chat/completions, and GET /v1/models, /health and /metrics."
        failure = Failure(error.status_code, "unknown_route", f"{error.detail}. {served}")
        return Response(failure.body(), error.status_code, error.headers, "application/json")

    return app


@dataclass(frozen=True)
class _Counted:
    """An ASGI endpoint that counts its requests, and turns a Failure into a response."""

    route: str
    serve: Callable[[Client], Awaitable[None]]
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        client = Client(scope, receive, send)
        try:
            with self.metrics.in_flight.track_inprogress(), suppress(ClientDisconnect):
                client.refuse_unknown_headers()
                await self.serve(client)
        except Failure as failure:
            await client.fail(failure)
        except Exception:
            client.outcome = 500
            raise
        finally:
            self.metrics.requests.labels(self.route, client.outcome).inc()
