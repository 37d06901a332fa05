"""What every call to the service shares: its address and key, and errors."""

from typing import Any

import httpx

_MAX_QUOTE = 500


class ServiceError(Exception):
    """The service, or a proxy before it, answered with an error. The message quotes its body."""

    def __init__(self, response: httpx.Response) -> None:
        super().__init__(f"{response.status_code} {response.text[:_MAX_QUOTE]}")
        self.status = response.status_code


def http_options(url: str, api_key: str | None) -> dict[str, Any]:
    """Arguments for either of httpx's clients."""
    if httpx.URL(url).scheme not in ("http", "https"):
        raise ValueError("the service's URL must start with http:// or https://")
    headers = {b"content-type": b"application/json"}
    if api_key:
        headers[b"authorization"] = f"Bearer {api_key.strip()}".encode()
    return {"base_url": url, "headers": headers}
