"""Turns JSON into a valid request. The Python API takes the same way in, so it accepts the same."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

import msgspec

from cyp_model.errors import RequestError
from cyp_model.requests.messages import Request
from cyp_model.requests.moment import decode_moment

AnyRequest = TypeVar("AnyRequest", bound=Request)

_PATH = re.compile(r" - at (?:`key` in )?`\$\.?(.*)`$")
_NAMED_FIELD = re.compile(r"Object (?:contains unknown|missing required) field `(.*)`", re.DOTALL)


def invalid(error: msgspec.ValidationError, within: str = "") -> RequestError:
    """`within` is the path to what was decoded, if that is only a part of the body."""
    message, *path = _PATH.split(str(error))
    named = _NAMED_FIELD.fullmatch(message)
    if named:
        path.append(named[1])
    return RequestError(
        "invalid_request", message[:200], ".".join(filter(None, [within, *path]))[:200] or None
    )


def undecodable(error: ValueError | RecursionError) -> RequestError:
    """For whatever msgspec's JSON decoder raises."""
    if isinstance(error, msgspec.ValidationError):
        return invalid(error)
    if isinstance(error, RecursionError):
        return RequestError("too_deep", "the JSON is nested too deeply; leave out an ad's extra fields")
    return RequestError("invalid_json", f"the body must be JSON in UTF-8, with finite numbers ({error})")


def json_decoder(kind: type[AnyRequest]) -> Callable[[bytes], AnyRequest]:
    return msgspec.json.Decoder(kind, dec_hook=decode_moment).decode


def build_request(kind: type[AnyRequest], **fields: Any) -> AnyRequest:
    try:
        return msgspec.convert(plain(fields), kind, dec_hook=decode_moment)
    except msgspec.ValidationError as error:
        raise invalid(error) from None


def plain(value: Any) -> Any:
    """A copy that has only JSON's types. Structs, times, and NumPy's numbers and arrays are converted."""
    return msgspec.to_builtins(value, str_keys=True, enc_hook=_convert)


def _convert(value: Any) -> Any:
    if isinstance(value, datetime):  # a subclass, such as pandas' Timestamp
        return value.isoformat()
    if not hasattr(value, "tolist"):
        raise RequestError("invalid_request", f"a request cannot hold a {type(value).__name__}")
    return value.tolist()
