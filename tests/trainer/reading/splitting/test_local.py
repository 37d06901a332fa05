from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from cyp_model.errors import CypError
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.reading import ReadOptions, open_log_and_ads, read_log
from cyp_trainer.reading.splitting import plan
from cyp_trainer.reading.splitting.spool import Spool
from tests.trainer.reading.files import MIDNIGHT, per_ad, random_requests, write

REQUESTS = [
    request | {"price": [n % 7] * len(request["ads"])}
    for n, request in enumerate(random_requests(600, days=3))
]
WITHOUT_IDS = [{name: cell for name, cell in row.items() if name != "request_id"} for row in REQUESTS]
SLOTS = per_ad(random_requests(600, days=3))
SHAPES = {
    "a row per ad, with repeats": (
        [row | {"price": row["position"]} for row in SLOTS + SLOTS[:99]],
        ["price"],
    ),
    "a row per list": (REQUESTS, ["price"]),
    "no ids": (WITHOUT_IDS, ["price"]),
    "no features": (SLOTS, []),
}


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(plan, "CELLS_IN_MEMORY", 1500)


def shown(log):
    """The impressions of each ad, by period, position and price."""
    lists = log.lists
    row = lists.list_of_slot
    prices = lists.features["price"].values if lists.features else np.zeros(len(row))
    prices = prices[row] if "price" in lists.schema.names("request") else prices
    slots = zip(lists.time[row], np.array(lists.ad_ids)[lists.ad], lists.position, prices, strict=True)
    counts = Counter()
    for slot, impressions in zip(slots, log.impressions[row], strict=True):
        counts[slot] += impressions
    return counts


def parts_of(large):
    numbers = range(large.parts.count)
    return [part for n in numbers for part in large.parts.map(lambda part: part, range(n, n + 1))]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_parts_hold_the_whole_log_once_and_in_order_of_time(tmp_path, shape):
    rows, features = SHAPES[shape]
    path = write(tmp_path / "log.parquet", rows)
    options = ReadOptions(features=features)
    with open_log_and_ads(path, None, options) as (large, _):
        parts = parts_of(large)
    whole = read_log(path, options)
    assert sum(map(shown, parts), Counter()) == shown(whole)
    assert sum(part.clicks.sum() for part in parts) == whole.clicks.sum()
    times = [time for part in parts for time in part.lists.time.tolist()]
    assert times == sorted(times)
    assert large.sample.source["repeated_events"] == whole.source["repeated_events"]
    assert large.sample.impressions.sum() == pytest.approx(600 * large.sample.sample_share, rel=0.3)


def test_a_window_leaves_a_few_lists_whole_and_none_is_an_error(tmp_path):
    rows, features = SHAPES["a row per ad, with repeats"]
    path = write(tmp_path / "log.parquet", rows)
    options = ReadOptions(features=features, until=MIDNIGHT + 3600)
    with open_log_and_ads(path, None, options) as (large, _):
        assert large.sample.sample_share == 1
        assert shown(large.sample) == shown(read_log(path, options))
    with (
        pytest.raises(CypError, match="No impressions"),
        open_log_and_ads(path, None, replace(options, until=1)),
    ):
        pass


def test_many_rows_that_have_few_sums_stay_whole(tmp_path):
    rows = [REQUESTS[0] | {"request_id": str(n)} for n in range(2000)]
    with open_log_and_ads(write(tmp_path / "log.parquet", rows), None) as (log, _):
        assert isinstance(log, ClickLog)
        assert log.impressions.tolist() == [2000]


def test_each_bad_row_is_written_out_once(tmp_path):
    rows, features = SHAPES["a row per ad, with repeats"]
    twice = [
        rows[0] | {"request_id": f"bad{n}", "position": position} for n in range(9) for position in (1, 2)
    ]
    options = ReadOptions(features=features, skip_bad_rows=True, bad_rows_file=tmp_path / "bad.csv")
    with open_log_and_ads(write(tmp_path / "log.csv", rows + twice), None, options) as (large, _):
        assert large.sample.source["skipped_rows"] == {"an ad is in the list twice": 18}
    assert len(options.bad_rows_file.read_text().splitlines()) == 19


def test_a_full_disk_is_one_line(tmp_path):
    spool = Spool(tmp_path / "spool", 1)
    (tmp_path / "spool" / "0").symlink_to("/dev/full")
    with pytest.raises(CypError, match="The disk is full"):
        spool.add(pa.table({"n": [1]}), [0])
