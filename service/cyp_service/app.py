"""One worker's application."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from cyp_model import Ranker
from cyp_service import openapi, playground, routes
from cyp_service.auth import Guard
from cyp_service.errors import Refusal, not_ready, refusal_for
from cyp_service.metrics import Metrics
from cyp_service.models import Models
from cyp_service.poller import Poller
from cyp_service.scoring import Scoring
from cyp_service.settings import Settings


def create_app(settings: Settings, metrics_folder: Path | None = None) -> Scoring:
    metrics = Metrics(metrics_folder)
    models = Models(settings, metrics)
    poller = Poller(models, settings.poll_seconds)
    api_guard = Guard(settings.api_key, "API key") if settings.api_key else None
    admin_guard = Guard(settings.admin_token, "admin token") if settings.admin_token else None

    @asynccontextmanager
    async def lifespan(_: ASGIApp) -> AsyncIterator[None]:
        sys.setswitchinterval(0.0005)  # How long a reload or a large request may keep the GIL from the rest.
        poller.start()
        yield

    api = FastAPI(
        title="cyp-ranker",
        summary="Picks the ad list with the highest predicted click yield.",
        version=version("cyp-ranker"),
        lifespan=lifespan,
        docs_url=None,  # Both pages would load their scripts from another site.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((Refusal, HTTPException, Exception), _error_response),
    )
    api.include_router(routes.router(models, metrics, poller, api_guard, admin_guard))
    if settings.playground:
        api.include_router(playground.router(partial(_active, models), api_guard))
    api.openapi = cache(lambda: openapi.document(api))  # type: ignore[method-assign]
    return Scoring(api, settings, models, metrics, api_guard)


def _active(models: Models) -> Ranker:
    if not (ranker := models.active.ranker):
        raise not_ready()
    return ranker


async def _error_response(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code = error.detail.lower().replace(" ", "_")
        refusal = Refusal(error.status_code, code, f"{error.detail}; /openapi.json lists the routes")
        refusal.headers = dict(error.headers or {})
    else:
        refusal = refusal_for(error)
    return Response(refusal.body, refusal.status, refusal.headers, "application/json")
