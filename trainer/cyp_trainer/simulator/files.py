"""A market as CSV files."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cyp_model.ads import Ad, value_of
from cyp_model.lists import NO_TIME, Lists
from cyp_model.schema import DEFAULT_SCHEMA, Schema
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.simulator.market import Market, Part
from cyp_trainer.simulator.marketplace import FRESH_LISTS, SCHEMA, Marketplace, Visits

FILES = ("train.csv", "test.csv", "fresh.csv", "ads.csv", "all_ads.csv")


def write_market(market: Market, folder: Path, events: bool = False) -> dict[str, int]:
    """Returns each file's number of rows. With `events`, the two logs have a row for each shown ad."""
    contents = (
        _shown_ads(market, "train") if events else [_list_rows(market.train)],
        _shown_ads(market, "test") if events else [_with_truth(market, market.test)],
        [_with_truth(market, market.fresh)],
        [_ad_rows(market.train_ads, DEFAULT_SCHEMA)],
        [_ad_rows(market.ads, DEFAULT_SCHEMA)],
    )
    return _write_files(folder, contents)


def write_marketplace(marketplace: Marketplace, folder: Path) -> dict[str, int]:
    """Returns each file's number of rows. The logs have a row for each shown ad."""
    contents = (
        [_visit_rows(marketplace.train, "train")],
        [_visit_rows(marketplace.test, "test")],
        [_visit_rows(marketplace.fresh, "fresh")],
        [_ad_rows(marketplace.train_ads, SCHEMA)],
        [_ad_rows(marketplace.ads, SCHEMA)],
    )
    return _write_files(folder, contents)


def _write_files(folder: Path, contents: Iterable[Iterable[pa.Table]]) -> dict[str, int]:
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


def _ad_rows(ads: Mapping[str, Ad], schema: Schema) -> pa.Table:
    fields = {field: [value_of(ad, field) for ad in ads.values()] for field in schema.names("ad")}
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
        for name in DEFAULT_SCHEMA.names("request")
    }
    return {"time": pa.array(lists.time, pa.timestamp("s")), **context}


def _shown_ads(market: Market, part: Part) -> Iterator[pa.Table]:
    rng = np.random.default_rng(0)
    requests = 0
    for log in market.events(part):
        lists = log.lists
        row = lists.list_of_slot
        # Most users click in reading order, but some come back up the page.
        delay = (2 + 6 * lists.position + rng.lognormal(1.5, 0.9, len(row))).astype(np.int64)
        columns = {
            **_slot_columns(log, _ids(part, requests + row)),
            "click_time": pa.array(lists.time[row] + delay, pa.timestamp("s"), mask=log.slot_clicks == 0),
            **{name: values.take(row) for name, values in _time_and_context(lists).items()},
        }
        if part == "test":
            columns["truth"] = market.truth(lists).click_yields.round(6)[row]
        requests += len(log)
        yield pa.table(columns)


def _visit_rows(visits: Visits, part: str) -> pa.Table:
    log = visits.log
    lists = log.lists
    row = lists.list_of_slot
    of_request = _time_and_context(lists) | {"time": pa.array(log.last_time, pa.timestamp("s"))}
    columns = {
        **_slot_columns(log, _ids(part, row)),
        **{name: values.take(row) for name, values in of_request.items()},
        **_own_columns(lists),
        "bid": visits.bid,
        "click_time": _times(visits.click_time),
        "dwell_time": pa.array(visits.dwell_time, from_pandas=True),
        "conversions": np.isfinite(visits.conversion_time).astype(np.int64),
        "conversion_value": pa.array(visits.conversion_value, from_pandas=True),
        "conversion_time": _times(visits.conversion_time),
    }
    if part != "train":
        columns["truth"] = visits.truth.round(7)
        columns["conversion_truth"] = visits.conversion_truth.round(5)
    if part == "fresh":
        columns["search_id"] = _ids("search", row // FRESH_LISTS)
    return pa.table(columns)


def _slot_columns(log: ClickLog, request_ids: pa.Array) -> dict[str, pa.Array | np.ndarray]:
    """Those that every log with a row for each shown ad begins with."""
    lists = log.lists
    return {
        "request_id": request_ids,
        "query": pa.array(lists.queries).take(lists.query[lists.list_of_slot]),
        "position": lists.position + 1,
        "ad_id": pa.array(lists.ad_ids).take(lists.ad),
        "clicks": log.slot_clicks.astype(np.int64),
    }


def _own_columns(lists: Lists) -> dict[str, pa.Array]:
    """A value for each slot. The items of a list are joined by "|"."""
    columns = {}
    for column in lists.schema.added:
        if column.level == "ad":
            continue
        values, labels = lists.features[column.name]
        if column.level == "request":
            values = values[lists.list_of_slot]
        if labels is None:
            numbers = pa.array(values, from_pandas=True)
            columns[column.name] = numbers.cast(pa.bool_()) if column.traits.number_type is bool else numbers
        else:
            columns[column.name] = pa.array([label.replace("\n", "|") for label in labels]).take(values)
    return columns


def _ids(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "-")


def _times(seconds: np.ndarray) -> pa.Array:
    """NaN is a blank."""
    return pa.array(seconds, from_pandas=True).cast(pa.int64()).cast(pa.timestamp("s"))
