"""Turns JSON into a valid request. The Python API takes the same way in, so it accepts the same."""

import re
from typing import Any, TypeVar

import msgspec

from cyp_model.errors import RequestError
from cyp_model.messages import Request

Kind = TypeVar("Kind", bound=Request)

_PATH = re.compile(r" - at (?:`key` in )?`\$\.?(.*)`$")
_NAMED_FIELD = re.compile(r"Object (?:contains unknown|missing required) field `(.*)`", re.DOTALL)


def invalid(error: msgspec.ValidationError) -> RequestError:
    message, *path = _PATH.split(str(error))
    if named := _NAMED_FIELD.fullmatch(message):
        path.append(named[1])
    return RequestError("invalid_request", message[:200], ".".join(filter(None, path))[:200] or None)


def undecodable(error: ValueError | RecursionError) -> RequestError:
    """For whatever msgspec's JSON decoder raises."""
    if isinstance(error, msgspec.ValidationError):
        return invalid(error)
    if isinstance(error, RecursionError):
        return RequestError("too_deep", "the JSON is nested too deeply; leave out an ad's extra fields")
    return RequestError("invalid_json", f"the body must be JSON in UTF-8, with finite numbers ({error})")


def build_request(kind: type[Kind], **fields: Any) -> Kind:
    try:
        return msgspec.convert(msgspec.to_builtins(fields, enc_hook=_from_numpy), kind)
    except msgspec.ValidationError as error:
        raise invalid(error) from None


def _from_numpy(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise RequestError("invalid_request", f"a request cannot hold a {type(value).__name__}")
    return value.tolist()
