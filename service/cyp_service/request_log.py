"""What is logged of a request: a sample of the failures, and on request every one."""

import logging
import time

from cyp_model.requests.messages import Request, Response
from cyp_service.errors import Refusal
from cyp_service.logs import log
from cyp_service.settings import ServiceSettings

FAILURES_A_SECOND = 20  # Logging every refusal would add to the overload that causes them.


class RequestLog:
    def __init__(self, settings: ServiceSettings) -> None:
        self._every_request = settings.access_log
        self._queries = settings.log_queries
        self._second = 0
        self._failures = 0  # In that second.

    def answered(
        self, route: str, header_id: bytes, request: Request, response: Response, seconds: float
    ) -> None:
        outcome = {"arm": response.arm, "model_version": response.model_version, "seconds": round(seconds, 6)}
        fields = self._identity(header_id, request) | outcome
        log(logging.INFO, "request answered", None, route=route, status=200, **fields)

    def refused(self, route: str, header_id: bytes, request: Request | None, refusal: Refusal) -> None:
        second = int(time.monotonic())
        if second != self._second:
            self._second = second
            self._failures = 0
        self._failures += 1
        if self._failures > FAILURES_A_SECOND and not self._every_request:
            return
        level = logging.ERROR if refusal.status == 500 else logging.WARNING
        cause = refusal.__cause__  # Only a 500 has one.
        fields = self._identity(header_id, request)
        log(level, "request refused", cause, route=route, status=refusal.status, code=refusal.code, **fields)

    def _identity(self, header_id: bytes, request: Request | None) -> dict[str, str]:
        fields = dict.fromkeys(("request_id", "x_request_id"), header_id.decode("latin-1"))
        if request and request.request_id is not None:
            fields["request_id"] = str(request.request_id)
        if request and self._queries:
            fields["query"] = request.query
        return fields
