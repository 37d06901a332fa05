"""Asks the service for a list, within one deadline."""

import asyncio
import logging
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any

import aiohttp
import msgspec
from msgspec.json import decode, encode

from cyp_client.choice import Choice, fallback_row
from cyp_client.sockets import unshared_socket
from cyp_client.wire import Address, ServiceError
from cyp_model.requests.decoding import plain
from cyp_model.requests.messages import ComposeRequest, ComposeResponse, RankRequest, RankResponse

MAX_CONNECTIONS = 100
KEEP_ALIVE_SECONDS = 50  # Less than the service's, so that it never closes one as a request sets out.

_logger = logging.getLogger("cyp_client")


class Chooser:
    """It uses aiohttp, since httpx takes several times as long for a call as the service does."""

    def __init__(self, address: Address, deadline: float) -> None:
        self._address = address
        self._deadline = deadline
        self._is_failing = False
        self._sessions: dict[asyncio.AbstractEventLoop, aiohttp.ClientSession] = {}

    async def choose(self, request: ComposeRequest | RankRequest, fallback: Sequence[str | int]) -> Choice:
        body = _body(request)
        try:
            async with asyncio.timeout(self._deadline):
                choice = await self._ask(body, isinstance(request, RankRequest))
        except (OSError, aiohttp.ClientError, ServiceError, ValueError, KeyError) as error:
            if not self._is_failing:
                _logger.warning("showing fallback lists until the service answers: %r", error)
            self._is_failing = True
            return Choice(fallback_row(body, fallback), error=error)
        self._is_failing = False
        return choice

    async def close(self) -> None:
        session = self._sessions.pop(asyncio.get_running_loop(), None)
        if session:
            await session.close()

    async def _ask(self, body: dict[str, Any], has_lists: bool) -> Choice:
        url = self._address.of("rank" if has_lists else "compose")
        try:
            async with self._session().post(url, data=encode(body), allow_redirects=False) as answer:
                content = await answer.read()
        except aiohttp.ClientResponseError as error:  # It holds the request's headers, and so the key.
            raise ConnectionError(error.message) from None
        if answer.status != 200:
            raise ServiceError(answer.status, content)
        fields = decode(content)
        response: Any = msgspec.convert(fields, RankResponse if has_lists else ComposeResponse)
        return Choice(fields["log"], response)  # The row as it came, so that fields of a newer service stay.

    def _session(self) -> aiohttp.ClientSession:
        """Each event loop has its own."""
        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            for ended in [other for other in list(self._sessions) if other.is_closed()]:
                self._sessions.pop(ended, None)
            connector = aiohttp.TCPConnector(
                limit=MAX_CONNECTIONS,
                keepalive_timeout=KEEP_ALIVE_SECONDS,
                ssl=self._address.trusted,
                socket_factory=unshared_socket,
            )
            self._sessions[loop] = aiohttp.ClientSession(
                connector=connector,
                headers=self._address.headers,
                timeout=aiohttp.ClientTimeout(),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._sessions[loop]


def _body(request: ComposeRequest | RankRequest) -> dict[str, Any]:
    """Leaves out the options that are not set, which an older service may not know."""
    body = {"request_id": uuid.uuid4().hex, "time": datetime.now(UTC).isoformat()}
    values = plain(request)
    for name, default in _defaults(type(request)).items():
        if values[name] is not None and values[name] != default:
            body[name] = values[name]
    return body | {"log": True}


@cache
def _defaults(kind: type) -> dict[str, Any]:
    return {field.name: field.default for field in msgspec.structs.fields(kind)}
