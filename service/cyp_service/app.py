"""One worker's application."""

from collections.abc import Awaitable, Callable
from functools import cache
from importlib.metadata import version

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from cyp_service import feedback, openapi, playground, routes
from cyp_service.auth import BearerGuard
from cyp_service.errors import Refusal, refusal_for
from cyp_service.metrics import Metrics
from cyp_service.models import ServedModels
from cyp_service.scoring import ScoringApp
from cyp_service.settings import ServiceSettings


def create_app(
    settings: ServiceSettings, models: ServedModels, metrics: Metrics, reload: Callable[[], Awaitable[None]]
) -> ScoringApp:
    """`reload` has the store checked now, and returns when that is done."""
    api_guard = BearerGuard(settings.api_key, "API key") if settings.api_key else None
    admin_guard = BearerGuard(settings.admin_token, "admin token") if settings.admin_token else None
    api = FastAPIOffline(  # It serves the scripts of /docs itself.
        title="cyp-ranker",
        summary="Picks the ad list with the highest predicted click yield.",
        version=version("cyp-ranker"),
        redoc_url=None,
        static_url="/docs/assets",
        swagger_ui_parameters={"tryItOutEnabled": True, "defaultModelsExpandDepth": 0, "validatorUrl": None},
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((Refusal, HTTPException, Exception), _error_response),
    )
    api.include_router(routes.router(models, metrics, reload, api_guard, admin_guard))
    api.include_router(feedback.router(settings, metrics, api_guard))
    if settings.playground:
        api.include_router(playground.router(settings, models.require_active, api_guard))
    for path, target in {"/": "playground" if settings.playground else "docs", "/docs/": "../docs"}.items():
        api.add_route(path, RedirectResponse(target), ["GET"], include_in_schema=False)  # type: ignore[arg-type]
    api.openapi = cache(lambda: openapi.document(api))  # type: ignore[method-assign]
    return ScoringApp(api, settings, models, metrics, api_guard)


async def _error_response(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code = error.detail.lower().replace(" ", "_")
        refusal = Refusal(error.status_code, code, f"{error.detail}; /docs lists the routes")
        refusal.headers = dict(error.headers or {})
    else:
        refusal = refusal_for(error)
    return Response(refusal.body, refusal.status, refusal.headers, "application/json")
