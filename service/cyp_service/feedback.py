"""Takes feedback into the stream, in short steps and with room of its own, so that scoring goes on."""

import asyncio
import logging
from functools import partial

import msgspec
from fastapi import APIRouter, Request, Response

from cyp_model.requests.feedback import Feedback
from cyp_model.requests.stream_form import StreamForm, stream_form
from cyp_model.stores import StoreError, open_store
from cyp_service.admission import Admission
from cyp_service.auth import BearerGuard
from cyp_service.compression import inflate, is_compressed
from cyp_service.errors import Error, Refusal, refusal_for
from cyp_service.logs import log
from cyp_service.metrics import FEEDBACK_REQUESTS, FEEDBACK_STATUSES, Metrics
from cyp_service.openapi import documented
from cyp_service.settings import ServiceSettings

ANSWER_SECONDS = 1.0
THREADS = 4  # Each waits for the store's disk, and Redis shares one write among them.


class Accepted(msgspec.Struct):
    """How many of each the body had, repeats included."""

    impressions: int
    clicks: int
    conversions: int


class FeedbackIntake:
    def __init__(self, settings: ServiceSettings, guard: BearerGuard | None) -> None:
        self._guard = guard
        self._admission = Admission(settings, THREADS)
        self._stream = open_store(settings.store, settings.model_name).stream
        self._limit = settings.max_feedback_bytes
        self._store_fails = False

    async def accept(self, request: Request) -> Accepted:
        admission = self._admission
        headers = dict(request.headers.raw)
        if self._guard:
            self._guard.check(headers)
        if int(headers.get(b"content-length", 0)) > admission.max_body:
            raise admission.too_large()
        compressed = is_compressed(headers.get(b"content-encoding", b""))
        body = await admission.read_body(request.scope, request.receive)
        if compressed:
            plain = await admission.run_aside(
                partial(inflate, body, admission.max_body), len(body), ANSWER_SECONDS
            )
            if plain is None:
                raise admission.too_large()
            body = plain
        form = await admission.run_between_requests(stream_form(body), len(body))
        if any(form.counts):
            await self._append(form)
        return Accepted(*form.counts)

    async def _append(self, form: StreamForm) -> None:
        append = partial(self._stream.append, form.body, form.size, self._limit)
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                has_room = await self._admission.run_aside(append, len(form.body), ANSWER_SECONDS)
        except (StoreError, TimeoutError) as error:
            if not self._store_fails:
                log(logging.ERROR, "feedback not stored", reason=str(error) or "the store is slow")
            self._store_fails = True
            message = "the store did not take the feedback, and the service's log says why; send it again"
            raise Refusal(503, "store_unavailable", message) from None
        self._store_fails = False
        if not has_room:
            message = "the stream of feedback is full; see that `cyp learn` runs, and send it again"
            raise Refusal(503, "stream_full", message)


def router(settings: ServiceSettings, metrics: Metrics, guard: BearerGuard | None) -> APIRouter:
    routes = APIRouter()
    intake = FeedbackIntake(settings, guard)
    answers = dict.fromkeys(FEEDBACK_STATUSES, Error) | {202: Accepted}
    described = documented(answers, "apiKey", Feedback)

    @routes.post("/v1/feedback", summary="Report impressions and clicks", status_code=202, **described)
    async def feedback(request: Request) -> Response:
        try:
            accepted = await intake.accept(request)
        except Exception as error:
            refusal = refusal_for(error)
            metrics.cells[FEEDBACK_REQUESTS[refusal.status,]] += 1
            if refusal.status == 500:
                log(logging.ERROR, "feedback failed", error)
            error.__traceback__ = None  # It can close a cycle, which would keep the body.
            return Response(refusal.body, refusal.status, refusal.headers, "application/json")
        metrics.cells[FEEDBACK_REQUESTS[202,]] += 1
        return Response(msgspec.json.encode(accepted), 202, media_type="application/json")

    return routes
