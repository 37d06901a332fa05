"""A market as CSV files."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cyp_model.ads import Ad
from cyp_model.lists import NO_TIME, Lists
from cyp_model.schema import DEFAULT_SCHEMA
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.simulator.market import Market, Part

FILES = ("train.csv", "test.csv", "fresh.csv", "ads.csv", "all_ads.csv")


def write_market(market: Market, folder: Path, events: bool = False) -> dict[str, int]:
    """Returns each file's number of rows. With `events`, the two logs have a row for each shown ad."""
    contents = (
        _shown_ads(market, "train") if events else [_list_rows(market.train)],
        _shown_ads(market, "test") if events else [_with_truth(market, market.test)],
        [_with_truth(market, market.fresh)],
        [_ad_rows(market.train_ads)],
        [_ad_rows(market.ads)],
    )
    folder.mkdir(parents=True, exist_ok=True)
    return {name: _write(folder / name, tables) for name, tables in zip(FILES, contents, strict=True)}


def _write(path: Path, tables: Iterable[pa.Table]) -> int:
    rows = 0
    with path.open("wb") as file:
        for table in tables:
            # The simulator's words hold no comma or quote.
            options = pyarrow.csv.WriteOptions(
                include_header=rows == 0, quoting_style="none", quoting_header="none"
            )
            pyarrow.csv.write_csv(table, file, options)
            rows += len(table)
    return rows


def _ad_rows(ads: Mapping[str, Ad]) -> pa.Table:
    fields = {field: [getattr(ad, field) for ad in ads.values()] for field in DEFAULT_SCHEMA.names("ad")}
    return pa.table({"ad_id": list(ads), **fields})


def _list_rows(log: ClickLog) -> pa.Table:
    def joined(slots: pa.Array) -> pa.Array:
        return pc.binary_join(pa.ListArray.from_arrays(log.lists.starts, slots), "|")

    return pa.table(
        {
            "query": pa.array(log.lists.queries).take(log.lists.query),
            "ads": joined(pa.array(log.lists.ad_ids).take(log.lists.ad)),
            "clicks": joined(pa.array(log.slot_clicks.astype(np.int64)).cast(pa.string())),
            "impressions": log.impressions.astype(np.int64),
            **_time_and_context(log.lists),
        }
    )


def _with_truth(market: Market, log: ClickLog) -> pa.Table:
    truth = market.truth(log.lists).click_yields.round(6)
    return _list_rows(log).append_column("truth", pa.array(truth))


def _time_and_context(lists: Lists) -> dict[str, pa.Array]:
    if lists.time[0] == NO_TIME:
        return {}
    context = {
        name: pa.array(lists.context_values(name)).take(lists.context)
        for name in lists.schema.names("request")
    }
    return {"time": pa.array(lists.time, pa.timestamp("s")), **context}


def _shown_ads(market: Market, part: Part) -> Iterator[pa.Table]:
    rng = np.random.default_rng(0)
    requests = 0
    for log in market.events(part):
        lists = log.lists
        row = lists.list_of_slot
        numbers = pa.array(requests + row).cast(pa.string())
        # Most users click in reading order, but some come back up the page.
        delay = (2 + 6 * lists.position + rng.lognormal(1.5, 0.9, len(row))).astype(np.int64)
        columns = {
            "request_id": pc.binary_join_element_wise(part, numbers, "-"),
            "query": pa.array(lists.queries).take(lists.query[row]),
            "position": lists.position + 1,
            "ad_id": pa.array(lists.ad_ids).take(lists.ad),
            "clicks": log.slot_clicks.astype(np.int64),
            "click_time": pa.array(lists.time[row] + delay, pa.timestamp("s"), mask=log.slot_clicks == 0),
            **{name: values.take(row) for name, values in _time_and_context(lists).items()},
        }
        if part == "test":
            columns["truth"] = market.truth(lists).click_yields.round(6)[row]
        requests += len(log)
        yield pa.table(columns)
