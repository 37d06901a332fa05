"""Shared secrets in request headers."""

from hmac import compare_digest

from pydantic import SecretStr

from cyp_service.errors import Refusal


class BearerGuard:
    def __init__(self, secret: SecretStr, name: str) -> None:
        self._secret = secret.get_secret_value().strip().encode()  # A mounted secret often ends in a newline.
        self._name = name

    def check(self, headers: dict[bytes, bytes]) -> None:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if not (scheme.lower() == b"bearer" and token and compare_digest(token, self._secret)):
            raise Refusal(
                401, "unauthorized", f"send the header `Authorization: Bearer` with the {self._name}"
            )
