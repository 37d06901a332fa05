"""What each option of a request costs through each interface, and what scoring a table does.

    python -m benchmarks.interfaces [options | clients | tables ...]

The simulated marketplace has twelve own columns, and each ad comes with those that change by request.
"""

import asyncio
import statistics
import sys
import time
from collections import defaultdict
from contextlib import closing, redirect_stdout
from functools import partial
from http.client import HTTPConnection
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import polars as pl

from benchmarks.compose_workload import ShopWorkload
from benchmarks.timing import timed
from cyp_client import AsyncClient, Client
from cyp_model.requests.decoding import build_request, json_decoder
from cyp_model.requests.messages import ComposeRequest, RankRequest
from cyp_model.stores import open_store
from cyp_trainer.evaluation import Table
from cyp_trainer.simulator.files import write_marketplace
from tests.processes.basics import CYP
from tests.processes.service import Service

ROUNDS = 5
SIZES = [(12, 4), (50, 4), (200, 4), (200, 20), (1000, 32)]  # candidates and slots
OPTIONS = {
    "None": {},
    "`second_price`": {"auction": {"reserve": 0.1}},
    "`vcg`": {"auction": {"rule": "vcg", "reserve": 0.1}},
    "`log`": {"log": True},
    "`explore`": {"explore": True, "request_id": 1},
    "`one_per_advertiser`": {"one_per_advertiser": True},
    "`blocked_domains`": {"blocked_domains": ["blocked.example"]},
    "`min_click_rate`": {"min_click_rate": 0.005},
    "`min_relevance`": {"min_relevance": 0.2},
    "`click_scores`": {"click_scores": True},
    "`explain`": {"explain": True},
}
TABLE_ROWS = [1_000, 1_000_000]


def requests_of(workload, pool_size, depth):
    changing = workload.ranker.model.schema.names("slot")
    for request in workload.requests(200 // depth, pool_size, depth):
        ads = {
            ad_id: {"features": {name: ad["features"].get(name) for name in changing}}
            for ad_id, ad in request["ads"].items()
        }
        yield request | {"ads": ads}


def as_rank(request):
    """With a list that starts at each candidate."""
    fields = dict(request)
    pool = fields.pop("candidates")
    depth = fields.pop("max_depth")
    return fields | {"lists": [pool[first : first + depth] for first in range(len(pool))]}


def milliseconds(call, inputs):
    """For each input: the median over the rounds."""
    rounds = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        for one in inputs:
            call(one)
        rounds.append(1e3 * (time.perf_counter() - began) / len(inputs))
    median = statistics.median(rounds)
    return f"{median:,.2f}" if median < 10 else f"{median:,.0f}"


def by_size(title, columns):
    header = [title, *(f"{pool_size:,} by {depth}" for pool_size, depth in SIZES)]
    return Table("", header, [[name, *(column[name] for column in columns)] for name in columns[0]])


def options(workload, store):
    decode = json_decoder(ComposeRequest)
    columns = []
    for size in SIZES:
        requests = list(requests_of(workload, *size))
        column = {}
        for name, option in OPTIONS.items():
            bodies = [msgspec.json.encode(request | option) for request in requests]
            column[name] = milliseconds(lambda body: workload.ranker.answer(decode(body)), bodies)
        columns.append(column)
    return by_size("Option, ms", columns)


def clients(workload, store):
    """All ask for a log row, as the clients do."""
    columns = []
    with redirect_stdout(StringIO()), Service(store) as service:
        for size in SIZES:
            requests = [request | {"log": True} for request in requests_of(workload, *size)]
            composing = _through_each(workload.ranker, service, "compose", requests)
            ranking = _through_each(workload.ranker, service, "rank", list(map(as_rank, requests)))
            columns.append(composing | ranking)
    return by_size("Interface, ms", columns)


def _through_each(ranker, service, route, requests):
    kind = RankRequest if route == "rank" else ComposeRequest
    typed = [build_request(kind, **request) for request in requests]
    times = {"`Ranker`": milliseconds(lambda request: getattr(ranker, route)(**request), requests)}

    def post(request):
        http.request("POST", f"/v1/{route}", msgspec.json.encode(request))
        return msgspec.json.decode(http.getresponse().read())["log"]

    with closing(HTTPConnection("127.0.0.1", service.port)) as http:
        times["`http.client` and msgspec"] = milliseconds(post, requests)
    with Client(service.url, deadline=10) as client:
        times["`Client`"] = milliseconds(lambda request: client.choose(request, []).response.best, typed)

    with closing(asyncio.new_event_loop()) as loop:
        waiting = AsyncClient(service.url, deadline=10)
        run = loop.run_until_complete
        times["`AsyncClient`"] = milliseconds(lambda one: run(waiting.choose(one, [])).response.best, typed)
        run(waiting.close())
    return {f"{route}: {name}": spent for name, spent in times.items()}


def tables(workload, store):
    """Copies of the marketplace's test log, with a row for each shown ad."""
    write_marketplace(workload.shop, Path(store, "shop"))
    log = pl.read_csv(Path(store, "shop/test.csv"), try_parse_dates=True)
    path = Path(store, "lists.parquet")
    command = [*CYP, "score", path, "--slots", "--store", store]
    times = defaultdict(list)
    for count in TABLE_ROWS:
        copies = range(count // len(log) + 1)
        frame = pl.concat(log.with_columns(pl.col("request_id") + f"-{n}") for n in copies).head(count)
        for name, table in {"Polars": frame, "Arrow": frame.to_arrow(), "pandas": frame.to_pandas()}.items():
            times[f"`Ranker.score`, {name}"].append(milliseconds(workload.ranker.score, [table]))
        frame.write_parquet(path)
        times["`cyp score --slots`, Parquet"].append(milliseconds(partial(timed, quiet=True), [command]))
    header = ["Interface, ms", *(f"{count:,} shown ads" for count in TABLE_ROWS)]
    return Table("", header, [[name, *row] for name, row in times.items()])


def main():
    parts = {part.__name__: part for part in (options, clients, tables)}
    if not parts.keys() >= set(sys.argv[1:]):
        sys.exit(__doc__)
    workload = ShopWorkload()
    with TemporaryDirectory() as store:
        open_store(store).publish(workload.ranker.model)
        for name in sys.argv[1:] or parts:
            print(parts[name](workload, store), end="\n\n")


if __name__ == "__main__":
    main()
