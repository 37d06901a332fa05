"""What every call to the service shares: its address and key, and errors."""

from urllib.parse import urlsplit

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
    def __init__(self, url: str, api_key: str | None) -> None:
        if urlsplit(url).scheme not in ("http", "https"):
            raise ValueError("the service's URL must start with http:// or https://")
        self._url = url.rstrip("/")
        self.headers = {"content-type": "application/json"}
        if api_key:
            self.headers["authorization"] = f"Bearer {api_key.strip()}"

    def of(self, route: str) -> str:
        return f"{self._url}/v1/{route}"
