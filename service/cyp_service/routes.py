"""The routes that do not score: health, metrics, the model's description and the forced reload."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from cyp_service.auth import BearerGuard
from cyp_service.errors import Error, Refusal
from cyp_service.metrics import Metrics
from cyp_service.models import ServedModels
from cyp_service.openapi import documented


class Status(msgspec.Struct):
    status: str


class ModelInfo(msgspec.Struct):
    """The active model. `problems` says why the service is not in step with its store, if it is not."""

    model_version: str
    delta: int | None
    published: datetime
    max_depth: int
    manifest: dict[str, Any]
    candidate_version: str | None
    problems: list[str]


def router(
    models: ServedModels,
    metrics: Metrics,
    check_store: Callable[[], Awaitable[None]],
    api: BearerGuard | None,
    admin: BearerGuard | None,
) -> APIRouter:
    routes = APIRouter()

    @routes.get("/healthz", summary="The process is alive", **documented({200: Status}))
    async def health() -> Response:
        return _json(Status("ok"))

    @routes.get("/readyz", summary="A model is warm", **documented({200: Status, 503: Error}))
    async def ready() -> Response:
        models.require_active()
        return _json(Status("ready"))

    @routes.get("/metrics", summary="Prometheus metrics, of all workers", **documented({200: str}))
    async def scrape() -> Response:
        collector = SimpleNamespace(collect=lambda: metrics.collect(models))
        return Response(generate_latest(collector), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    answers = {200: ModelInfo, 401: Error, 503: Error}

    @routes.get("/v1/model", summary="The model in service", **documented(answers, "apiKey"))
    async def model(request: Request) -> Response:
        if api:
            api.check(dict(request.headers.raw))
        return _json(_describe(models))

    answers |= {404: Error}

    @routes.post("/v1/admin/reload", summary="Check the store now", **documented(answers, "adminToken"))
    async def reload(request: Request) -> Response:
        if not admin:
            raise Refusal(404, "not_found", "this route is off; set CYP_ADMIN_TOKEN")
        admin.check(dict(request.headers.raw))
        await check_store()
        problem = models.lineup.store_problem or models.lineup.active.problem
        if problem:
            raise Refusal(503, "reload_failed", problem)
        return _json(_describe(models))

    return routes


def _describe(models: ServedModels) -> ModelInfo:
    active = models.require_active()
    lineup = models.lineup
    problems = (lineup.store_problem, lineup.active.problem, lineup.candidate.problem)
    return ModelInfo(
        model_version=active.version,
        delta=active.snapshot.delta,
        published=datetime.fromtimestamp(round(lineup.active.published), UTC),
        max_depth=active.max_depth,
        manifest=active.model.summary,
        candidate_version=lineup.candidate.version,
        problems=[problem for problem in problems if problem],
    )


def _json(value: msgspec.Struct) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")
