"""The one shape of every error response."""

import msgspec

from cyp_model.errors import RequestError

MAX_QUOTE = 400  # An error may quote the request, but not at any length.

_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    405: {"allow": "POST"},
    408: {"connection": "close"},
    415: {"accept-encoding": "gzip, deflate"},
    503: {"retry-after": "1"},
}


class Error(msgspec.Struct):
    """`code` is for programs, `message` for people. `field` is the path to the offending value, if any."""

    code: str
    message: str
    field: str | None


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str, field: str | None = None) -> None:
        self.status = status
        self.code = code
        self.body = msgspec.json.encode(Error(code, message[:MAX_QUOTE], field and field[:MAX_QUOTE]))
        self.headers = _HEADERS.get(status, {})


def not_ready(is_warming: bool) -> Refusal:
    if is_warming:
        return Refusal(503, "not_ready", "a model is warming up; wait, as a first start compiles its kernels")
    return Refusal(503, "not_ready", "no model is loaded yet; publish one with `cyp train`, or see the log")


def overloaded() -> Refusal:
    return Refusal(503, "overloaded", "the service is overloaded; use your fallback, and add replicas")


def timed_out(part: str) -> Refusal:
    return Refusal(408, "timeout", f"the {part} did not arrive in full; send the request without pausing")


def refusal_for(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, RequestError):
        return Refusal(422, error.code, error.message, error.field)
    refusal = Refusal(
        500, "internal_error", "the service failed; its log has the cause, under the request id"
    )
    refusal.__cause__ = error
    return refusal
