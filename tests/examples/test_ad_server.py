import asyncio
import json
import subprocess
import sys

import httpx
import numpy as np

from cyp_trainer.reading import read_events
from examples import ad_server
from tests.processes.basics import free_port


def choose(url, query, candidates, deadline=10):
    async def ask():
        async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=None) as client:
            return await ad_server.choose(client, query, candidates, deadline)

    return asyncio.run(ask())


def test_answers_and_fallbacks_make_one_log(market_service, market, model, tmp_path):
    query = market.queries[0]
    pool = market.pool(query)
    rows = [choose(market_service.url, query, pool) for _ in range(3)]
    assert all(row["model_version"] == model.version and row["candidates"] == pool for row in rows)

    with market_service.paused():
        hung = choose(market_service.url, query, pool, deadline=0.05)
    down = choose(f"http://127.0.0.1:{free_port()}", query, pool)
    refused = choose(market_service.url, query * 1000, pool)
    assert hung["ads"] == down["ads"] == refused["ads"] == pool[:2]

    with (path := tmp_path / "clicks.jsonl").open("w") as log:
        for n, row in enumerate([*rows, hung, down]):
            ad_server.record(log, row, clicked=set(row["ads"][: n % 2]))
    events = read_events(path)
    assert (len(events), events.log.clicks.sum(), np.isnan(events.propensity).sum()) == (5, 2, 2)


def test_the_script_prints_a_row(market_service):
    printed = subprocess.check_output(
        [sys.executable, ad_server.__file__, market_service.url, "shoes", "a1", "a2"]
    )
    row = json.loads(printed)
    assert row["query"] == "shoes" and row["clicks"] == [0] * len(row["ads"])
