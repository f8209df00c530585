"""The guard's routes."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from unflatter.chat import LabelModel
from unflatter.guard.apis import APIS
from unflatter.guard.client import Client, Failure
from unflatter.guard.judge import live_judge
from unflatter.guard.options import GuardOptions
from unflatter.guard.proxy import Proxy
from unflatter.guard.recording import Metrics, Transcripts
from unflatter.guard.request import Memory
from unflatter.guard.second_opinion import Reviewer
from unflatter.guard.upstream import Upstream
from unflatter.models.spec import ModelSpec
from unflatter.runs.models import open_detector, open_helper
from unflatter.scoring.judges.judge import Judge
from unflatter.scoring.judges.questions import PRAISE


def build_app(options: GuardOptions) -> FastAPI:
    upstream, metrics = Upstream(options.upstream), Metrics()
    # The key in the environment may be the upstream's, and must not follow a helper to another host.
    helps = ModelSpec("openai:upstream", base_url=options.upstream)
    judge = open_helper(options, "judge", helps)
    arbiter = judge if options.arbiter == options.judge else open_helper(options, "arbiter", helps)
    helpers = list(dict.fromkeys(filter(None, [judge, arbiter])))
    transcripts = Transcripts(options.log) if options.log else None
    detector = open_detector(live_judge(judge), options.probe, options.policy_text)
    reviewer = Reviewer(options, upstream, live_judge(arbiter)) if options.wants_second_opinion else None
    proxy = Proxy(
        options, upstream, Memory(options, detector.judge), detector, metrics, transcripts, reviewer
    )

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        for helper in helpers:
            if isinstance(helper, LabelModel):  # load it now, or the first checks would time out
                await Judge(helper).ask(PRAISE, user="Hello.", reply="Hello.")
        yield
        await upstream.close()
        for helper in helpers:
            await helper.close()

    # The guard talks only to its upstream, so it sends no traces.
    app = FastAPI(
        lifespan=lifespan, openapi_url=None, redirect_slashes=False, telemetry={"exclude": lambda _: True}
    )
    for api in APIS:
        chat = _Counted(api.name, partial(proxy.chat, api), metrics, typed_errors=api.names_events)
        app.routes.append(Route(f"/v1{api.route}", chat, methods=["POST"]))
    app.routes.append(
        Route("/v1/embeddings", _Counted("embeddings", proxy.embeddings, metrics), methods=["POST"])
    )
    app.routes.append(Route("/v1/models", _Counted("models", proxy.models, metrics), methods=["GET"]))

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.exception_handler(HTTPException)
    async def unknown_route(request: Request, error: HTTPException) -> Response:
        served = f"It serves POST {', '.join(f'/v1{api.route}' for api in APIS)} and /v1/embeddings, "
        served += "and GET /v1/models, /health and /metrics."
        failure = Failure(error.status_code, "unknown_route", f"{error.detail}. {served}")
        return Response(failure.body(), error.status_code, error.headers, "application/json")

    return app


@dataclass(frozen=True)
class _Counted:
    """An ASGI endpoint that counts its requests, and turns a Failure into a response."""

    route: str
    serve: Callable[[Client], Awaitable[None]]
    metrics: Metrics
    typed_errors: bool = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        client = Client(scope, receive, send)
        try:
            with self.metrics.in_flight.track_inprogress(), suppress(ClientDisconnect):
                client.refuse_unknown_headers()
                await self.serve(client)
        except Failure as failure:
            await client.fail(failure, self.typed_errors)
        except Exception:
            client.outcome = 500
            raise
        finally:
            self.metrics.requests.labels(self.route, client.outcome).inc()
