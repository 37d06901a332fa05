"""The OpenAPI document, from the same structs that validate requests."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import FastAPI, Response
from fastapi.openapi.utils import get_openapi

from cyp_model.requests.feedback import Feedback
from cyp_model.requests.messages import ComposeRequest, RankRequest
from cyp_model.requests.moment import moment_schema
from cyp_service.errors import Error
from cyp_service.metrics import STATUSES
from cyp_service.scoring import ROUTES

_REF = "#/components/schemas/{name}"
_SECRETS = {"apiKey": "CYP_API_KEY, if it is set.", "adminToken": "CYP_ADMIN_TOKEN."}

# The examples bring their own ads, so that they work whatever the model was trained on.
_SEARCH = {
    "query": "running shoes",
    "ads": {
        "example-1": {"title": "Running shoes on sale", "body": "Free delivery", "domain": "example.com"},
        "example-2": {"title": "Trail running shoes", "body": "Free returns", "domain": "example.org"},
    },
}
_POOL = _SEARCH | {"candidates": ["example-1", "example-2"]}
_AUCTION = {
    "bids": {"example-1": 0.6, "example-2": 0.4},
    "objective": "revenue",
    "auction": {"rule": "second_price", "reserve": 0.1},
}
_IMPRESSION = {
    "request_id": "example",
    "time": "2025-03-01T12:00:00Z",
    "query": "example",
    "ads": ["example-1"],
}
_EXAMPLES: dict[type, dict[str, Any]] = {
    RankRequest: {"One ad, or two": _SEARCH | {"lists": [["example-1"], ["example-1", "example-2"]]}},
    ComposeRequest: {
        "The most clicks": _POOL,
        "The most revenue, with prices": _POOL | _AUCTION,
        "With a log row and an explanation": _POOL | {"log": True, "explain": True},
    },
    Feedback: {
        "An impression and its click, which are stored like real ones": {
            "impressions": [_IMPRESSION],
            "clicks": [{"request_id": "example", "ad_id": "example-1"}],
        }
    },
}

_schemas: dict[str, Any] = {}


def documented(
    answers: Mapping[int, type], secret: str | None = None, body: type | None = None
) -> dict[str, Any]:
    """Arguments for a FastAPI route that answers with msgspec structs, which FastAPI cannot read."""
    return {"response_class": Response, "openapi_extra": _operation(answers, secret, body)}


def document(app: FastAPI) -> dict[str, Any]:
    spec = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    scoring = {
        path: {
            "post": {
                "summary": route.summary,
                "operationId": route.name,
                **_operation(dict.fromkeys(STATUSES, Error) | {200: route.response}, "apiKey", route.request),
            }
        }
        for path, route in ROUTES.items()
    }
    secrets = {
        name: {"type": "http", "scheme": "bearer", "description": text} for name, text in _SECRETS.items()
    }
    components = {"schemas": dict(sorted(_schemas.items())), "securitySchemes": secrets}
    return spec | {"paths": scoring | spec["paths"], "components": components}


def _operation(answers: Mapping[int, type], secret: str | None, body: type | None) -> dict[str, Any]:
    request = {"requestBody": _request_body(body)} if body else {}
    # Not HTTPStatus.phrase alone: some phrases differ between Python versions.
    phrases = {413: "Content Too Large", 422: "Unprocessable Content"}
    responses = {
        str(status): {
            "description": phrases.get(status, HTTPStatus(status).phrase),
            "content": _content(kind),
        }
        for status, kind in answers.items()
    }
    return request | {"responses": responses} | ({"security": [{secret: []}]} if secret else {})


def _request_body(kind: type) -> dict[str, Any]:
    content = _content(kind)
    content["application/json"]["examples"] = {
        name: {"value": example} for name, example in _EXAMPLES[kind].items()
    }
    return {"required": True, "content": content}


def _content(kind: type) -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components(
        [kind], schema_hook=moment_schema, ref_template=_REF
    )
    _schemas.update(components)
    return {"text/plain" if kind is str else "application/json": {"schema": schema}}
