"""The scoring routes, as plain ASGI ahead of FastAPI's router, which would cost more than the scoring."""

import secrets
from collections.abc import Callable
from functools import partial
from itertools import count
from time import perf_counter
from typing import Any

import msgspec
from fastapi import FastAPI
from starlette.types import Receive, Scope, Send

from cyp_model.requests.decoding import json_decoder, undecodable
from cyp_model.requests.messages import ComposeRequest, ComposeResponse, RankRequest, RankResponse
from cyp_service import metrics as m
from cyp_service.admission import LARGE_BODY_BYTES, Admission, is_heavy, unfinished
from cyp_service.arms import Arms
from cyp_service.auth import Guard
from cyp_service.errors import Refusal, overloaded, refusal_for
from cyp_service.models import Models
from cyp_service.request_log import RequestLog
from cyp_service.settings import Settings

MAX_HEADER_ID = 256
SHADOW_WAIT_SECONDS = 0.005  # Shadow scoring gives way once a request takes this long, waiting included.
_JSON = (b"content-type", b"application/json")


class Route:
    def __init__(self, name: str, summary: str, request: type, response: type) -> None:
        self.name, self.summary = name, summary
        self.request, self.response = request, response
        self.decode: Callable[[bytes], Any] = json_decoder(request)


ROUTES = {
    "/v1/rank": Route("rank", "Pick the best of some ad lists", RankRequest, RankResponse),
    "/v1/compose": Route("compose", "Build the best list from a pool", ComposeRequest, ComposeResponse),
}


class Scoring:
    def __init__(
        self, rest: FastAPI, settings: Settings, models: Models, metrics: m.Metrics, guard: Guard | None
    ) -> None:
        self.rest = rest
        self._guard = guard
        self._metrics = metrics
        self._admission = Admission(settings)
        self._arms = Arms(settings, models, metrics)
        self._log = RequestLog(settings)
        self._logs_answers, self._shadows = settings.access_log, settings.shadow_share > 0
        self._ids = count(secrets.randbits(127) | 1 << 127)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = ROUTES.get(scope.get("path", ""))
        if route is None:
            return await self.rest(scope, receive, send)

        began, admission = perf_counter(), self._admission
        given = dict(scope["headers"])
        header_id = given.get(b"x-request-id", b"")[:MAX_HEADER_ID] or b"%x" % next(self._ids)
        headers = [_JSON, (b"x-request-id", header_id)]
        decoded: list[Any] = []  # The request, for the log, even if scoring it fails.
        try:
            if scope["method"] != "POST":
                headers.append((b"allow", b"POST"))
                raise Refusal(405, "method_not_allowed", "use POST")
            if self._guard:
                self._guard.check(given)
            if int(given.get(b"content-length", 0)) > admission.max_body:
                raise admission.too_large()

            message = await receive()
            if message["type"] != "http.request":
                raise unfinished()
            body = message["body"]
            if message["more_body"] or len(body) > admission.max_body:
                body = await admission.read_rest(body, receive)

            waited = admission.waited(perf_counter())
            if waited > admission.max_wait:
                raise overloaded()
            if len(body) <= LARGE_BODY_BYTES and not is_heavy(self._decode(route, body, decoded)):
                response, reply = self._answer(decoded[0])
            else:
                decoded.clear()  # Only the body waits, since its size is what admission counts.
                response, reply = await admission.aside(
                    len(body), partial(self._decode_and_answer, route, body, decoded)
                )
        except Exception as error:
            status, reply = self._refuse(route, error, headers, decoded)
        else:
            status, seconds = 200, perf_counter() - began
            self._metrics.count_answer(route.name, response.arm, response, seconds)
            if self._logs_answers:
                self._log.answered(route.name, header_id, decoded[0], response, seconds)
            if self._shadows:
                has_time = waited + seconds < SHADOW_WAIT_SECONDS
                self._arms.shadow(route.name, decoded[0], response, has_time)

        self._metrics.cells[m.REQUESTS[route.name, status]] += 1
        headers.append((b"content-length", b"%d" % len(reply)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": reply})

    def _decode(self, route: Route, body: bytes, decoded: list[Any]) -> Any:
        try:
            decoded.append(route.decode(body))
        except (ValueError, RecursionError) as error:
            raise undecodable(error) from None
        return decoded[0]

    def _answer(self, request: RankRequest | ComposeRequest) -> tuple[Any, bytes]:
        response = self._arms.answer(request)
        return response, msgspec.json.encode(response)

    def _decode_and_answer(self, route: Route, body: bytes, decoded: list[Any]) -> tuple[Any, bytes]:
        return self._answer(self._decode(route, body, decoded))

    def _refuse(
        self, route: Route, error: Exception, headers: list[tuple[bytes, bytes]], decoded: list[Any]
    ) -> tuple[int, bytes]:
        refusal = refusal_for(error)
        self._metrics.cells[m.SHED] += refusal.code == "overloaded"
        self._log.refused(route.name, headers[1][1], decoded[0] if decoded else None, refusal)
        headers += [(name.encode(), value.encode()) for name, value in refusal.headers.items()]
        # A traceback can close a cycle, which would keep the body and an old model until the next collection.
        error.__traceback__ = None
        return refusal.status, refusal.body
