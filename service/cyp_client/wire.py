"""What every call to the service shares: its address and key, and errors."""

import ssl
from base64 import b64encode
from contextlib import suppress

import httpx
from yarl import URL

_MAX_QUOTE = 500


class ServiceError(Exception):
    """The service, or a proxy before it, answered with an error. The message quotes its body."""

    def __init__(self, status: int, body: bytes) -> None:
        self.status = status
        self._quote = body[:_MAX_QUOTE]
        super().__init__(status, self._quote)  # Unpickling passes these back.

    def __str__(self) -> str:
        return f"{self.status} {self._quote.decode(errors='replace')}"


class Address:
    """The URL and key are checked here, once. An HTTP library's own refusal would quote them in a log."""

    def __init__(self, url: str, api_key: str | None) -> None:
        parsed = _parse(url)
        self._url = str(parsed.with_user(None)).rstrip("/")
        self.trusted = ssl.create_default_context()
        self.headers = {"content-type": "application/json"}
        authorization = _authorization(parsed, (api_key or "").strip())
        if authorization:
            self.headers["authorization"] = authorization

    def of(self, route: str) -> str:
        return f"{self._url}/v1/{route}"


def _parse(url: str) -> URL:
    with suppress(ValueError, httpx.InvalidURL):
        parsed = URL(url.strip())
        httpx.URL(str(parsed))  # Feedback goes through httpx, which must accept it too.
        if parsed.scheme in ("http", "https") and parsed.host and not (parsed.query or parsed.fragment):
            return parsed
    raise ValueError("the service's URL must be http://HOST:PORT or https://HOST:PORT, and may have a path")


def _authorization(url: URL, api_key: str) -> str:
    if not api_key.isprintable():
        raise ValueError("the API key has a line break or another control character")
    if not (url.user or url.password):
        return api_key and f"Bearer {api_key}"
    if api_key:
        raise ValueError("give an API key, or a user in the URL, but not both: they use the same header")
    login = f"{url.user or ''}:{url.password or ''}"
    return f"Basic {b64encode(login.encode()).decode()}"
