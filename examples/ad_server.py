"""The part of an ad server that asks cyp-ranker which ads to show, and logs what happened.

python examples/ad_server.py http://127.0.0.1:8000 "luxury watches" a1 a2 a3 >> clicks.jsonl
"""

import asyncio
import json
import logging
import sys
import uuid
from datetime import UTC, datetime
from typing import Any, TextIO

import httpx

DEADLINE_SECONDS = 1.0  # Enough for a cold start. With a warm connection, use tens of milliseconds.
FALLBACK_DEPTH = 2

Row = dict[str, Any]


async def choose(client: httpx.AsyncClient, query: str, candidates: list[str], deadline: float) -> Row:
    """A log row, whose `ads` are the ones to show. `candidates` are in the server's own order, best first."""
    search = {"request_id": uuid.uuid4().hex, "time": datetime.now(UTC).isoformat(), "query": query}
    request = search | {"candidates": candidates, "explore": True, "log": True}
    try:
        # httpx's own timeouts are for each step, so a slow trickle of bytes would outlast them.
        async with asyncio.timeout(deadline):
            response = await client.post("/v1/compose", json=request)
        return response.raise_for_status().json()["log"]
    except (TimeoutError, httpx.HTTPError, ValueError, KeyError) as error:
        logging.warning("showing the fallback list: %r", error)
        # With no propensity, the row trains the next model and stays out of off-policy estimates.
        return search | {"ads": candidates[:FALLBACK_DEPTH]}


def record(log: TextIO, row: Row, clicked: set[str]) -> None:
    """Call once for every search that showed its list, clicked or not, when no more clicks can come."""
    log.write(json.dumps(row | {"clicks": [int(ad in clicked) for ad in row["ads"]]}) + "\n")


async def main(url: str, query: str, *candidates: str) -> None:
    async with httpx.AsyncClient(base_url=url) as client:  # A real server keeps one client for its life.
        record(sys.stdout, await choose(client, query, list(candidates), DEADLINE_SECONDS), clicked=set())


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
