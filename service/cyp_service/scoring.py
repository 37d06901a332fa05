"""The scoring routes, as plain ASGI ahead of FastAPI's router, which would cost more than the scoring."""

import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from time import perf_counter
from typing import Any

import msgspec
from fastapi import FastAPI, Response
from starlette.types import Receive, Scope, Send

from cyp_model.requests.decoding import json_decoder, undecodable
from cyp_model.requests.messages import ComposeRequest, ComposeResponse, RankRequest, RankResponse
from cyp_service.admission import LARGE_BODY_BYTES, Admission, is_heavy
from cyp_service.arms import Arms
from cyp_service.auth import BearerGuard
from cyp_service.compression import inflate, is_compressed
from cyp_service.connection import BEGAN, ENDED, SEND_ANSWER
from cyp_service.errors import Refusal, refusal_for
from cyp_service.logs import log
from cyp_service.metrics import REQUESTS, SHED, Metrics
from cyp_service.models import ServedModels
from cyp_service.request_log import RequestLog
from cyp_service.settings import ServiceSettings
from cyp_service.whole_request import WholeRequest

MAX_HEADER_ID = 256


class Endpoint:
    def __init__(self, name: str, summary: str, request: type, response: type) -> None:
        self.name = name
        self.summary = summary
        self.request = request
        self.response = response
        self._decode: Callable[[bytes], Any] = json_decoder(request)

    def decode(self, body: bytes) -> RankRequest | ComposeRequest:
        try:
            return self._decode(body)
        except (ValueError, RecursionError) as error:
            raise undecodable(error) from None


ROUTES = {
    "/v1/rank": Endpoint("rank", "Pick the best of some ad lists", RankRequest, RankResponse),
    "/v1/compose": Endpoint("compose", "Build the best list from a pool", ComposeRequest, ComposeResponse),
}
_ROUTES_BY_URL = {path.encode(): route for path, route in ROUTES.items()}


@dataclass(slots=True)
class Exchange:
    """A request on its way to a response. What is known of it is logged even if a later step fails."""

    route: Endpoint
    request: Any = None
    response: Any = None


class ScoringApp:
    def __init__(
        self,
        other_routes: FastAPI,
        settings: ServiceSettings,
        models: ServedModels,
        metrics: Metrics,
        guard: BearerGuard | None,
    ) -> None:
        self.other_routes = other_routes
        self._guard = guard
        self._metrics = metrics
        self._models = models
        self._admission = Admission(settings)
        self._arms = Arms(settings, models, metrics)
        self._log = RequestLog(settings)
        self._logs_answers = settings.access_log
        self._shadows = settings.shadow_share > 0
        self._ids = count(secrets.randbits(127) | 1 << 127)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = ROUTES.get(scope["path"])
        if route is None:
            return await self.other_routes(scope, receive, send)

        headers = dict(scope["headers"])
        header_id = self._header_id(headers)
        exchange = Exchange(route)
        try:
            reply = await self._reply(exchange, scope, headers, receive)
        except Exception as error:
            refusal_response = self._refuse(exchange, header_id, error)
        else:
            self._record_answer(exchange, header_id, scope[BEGAN])
            return await scope[SEND_ANSWER](header_id, reply)
        await refusal_response(scope, receive, send)

    def answer_at_once(self, whole: WholeRequest, arrived: float) -> tuple[bytes, bytes] | None:
        """The header id and the reply for a light request to score. Others, and refusals, need ASGI.

        A request that fails here starts again there, and is counted and logged only there.
        """
        route = _ROUTES_BY_URL.get(whole.url)
        if route is None:
            return None
        exchange = Exchange(route)
        try:
            compressed = self._check_headers(whole.headers)
            self._admission.wait_left(arrived)
            reply = self._answer_if_light(exchange, whole.body, compressed)
        except Exception:
            return None
        if reply is None:
            return None
        header_id = self._header_id(whole.headers)
        self._record_answer(exchange, header_id, arrived)
        return header_id, reply

    def _header_id(self, headers: dict[bytes, bytes]) -> bytes:
        return headers.get(b"x-request-id", b"")[:MAX_HEADER_ID] or b"%x" % next(self._ids)

    def _record_answer(self, exchange: Exchange, header_id: bytes, began: float) -> None:
        try:
            self._count_and_log(exchange, header_id, began)
        except Exception as error:  # The answer is good all the same.
            log(logging.ERROR, "answer not recorded", error)

    def _count_and_log(self, exchange: Exchange, header_id: bytes, began: float) -> None:
        route = exchange.route.name
        response = exchange.response
        now = perf_counter()
        seconds = now - began
        self._admission.busy_until = now
        self._metrics.cells[REQUESTS[route, 200]] += 1
        self._metrics.count_answer(route, response.arm, response, seconds)
        active = self._models.active
        if active and active.snapshot.added_names and active.version == response.model_version:
            self._metrics.features.count(active, exchange.request, response)
        if self._logs_answers:
            self._log.answered(route, header_id, exchange.request, response, seconds)
        if self._shadows:
            self._arms.shadow(route, exchange.request, response, seconds)

    def _refuse(self, exchange: Exchange, header_id: bytes, error: Exception) -> Response:
        route = exchange.route.name
        refusal = refusal_for(error)
        self._admission.busy_until = perf_counter()
        self._metrics.cells[REQUESTS[route, refusal.status]] += 1
        self._metrics.cells[SHED] += refusal.code == "overloaded"
        self._log.refused(route, header_id, exchange.request, refusal)
        # A traceback can close a cycle, which would keep the body and an old model until a collection.
        error.__traceback__ = None
        headers = refusal.headers | {"x-request-id": header_id.decode("latin-1")}
        return Response(refusal.body, refusal.status, headers, "application/json")

    async def _reply(
        self, exchange: Exchange, scope: Scope, headers: dict[bytes, bytes], receive: Receive
    ) -> bytes:
        admission = self._admission
        if scope["method"] != "POST":
            raise Refusal(405, "method_not_allowed", "use POST")
        compressed = self._check_headers(headers)
        body = await admission.read_body(scope, receive)
        wait_left = admission.wait_left(scope[ENDED])
        reply = self._answer_if_light(exchange, body, compressed)
        if reply is not None:
            return reply
        exchange.request = None  # Only the body waits, since its size is what admission counts.
        work = partial(self._answer_heavy, exchange, body, compressed)
        return await admission.run_aside(work, len(body), wait_left)

    def _check_headers(self, headers: dict[bytes, bytes]) -> bool:
        """Returns whether the body is compressed."""
        if self._guard:
            self._guard.check(headers)
        if int(headers.get(b"content-length", 0)) > self._admission.max_body:
            raise self._admission.too_large()
        return b"content-encoding" in headers and is_compressed(headers[b"content-encoding"])

    def _answer_if_light(self, exchange: Exchange, body: bytes, compressed: bool) -> bytes | None:
        plain = inflate(body, min(LARGE_BODY_BYTES, self._admission.max_body)) if compressed else body
        if plain is None or len(plain) > LARGE_BODY_BYTES:
            return None
        exchange.request = exchange.route.decode(plain)
        return None if is_heavy(exchange.request) else self._answer(exchange)

    def _answer(self, exchange: Exchange) -> bytes:
        exchange.response = self._arms.answer(exchange.request)
        return msgspec.json.encode(exchange.response)

    def _answer_heavy(self, exchange: Exchange, body: bytes, compressed: bool) -> bytes:
        plain = inflate(body, self._admission.max_body) if compressed else body
        if plain is None:
            raise self._admission.too_large()
        exchange.request = exchange.route.decode(plain)
        return self._answer(exchange)
