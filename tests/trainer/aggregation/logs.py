"""Small logs, and ways to look at a folder of days."""

import dataclasses
import gzip
from datetime import UTC

import numpy as np
import pyarrow.parquet as pq
import pytest

from cyp_model.errors import CypError
from cyp_model.lists import PERIOD_SECONDS
from cyp_model.schema.text import normalise
from cyp_trainer.aggregation import aggregate
from cyp_trainer.reading import read_log
from tests.trainer.reading.files import MIDNIGHT, contents, random_requests

DAY = 86400
NEXT = MIDNIGHT + DAY


def request(name, time, clicks):
    ads = ["a", "b", "c"][: len(clicks)]
    return {"request_id": name, "time": time, "query": "q", "device": "", "ads": ads, "clicks": clicks}


def one_day(count, day=0, seed=0):
    """Requests in order of time."""
    requests = [row | {"time": row["time"] + day * DAY} for row in random_requests(count, seed=seed)]
    return sorted(requests, key=lambda row: row["time"])


def without_ids(requests):
    return [{name: value for name, value in row.items() if name != "request_id"} for row in requests]


def gzipped(path):
    copy = path.with_name(f"copy of {path.name}.gz")
    copy.write_bytes(gzip.compress(path.read_bytes()))
    return copy


def run(out, *paths, **options):
    return aggregate(list(map(str, paths)), out, **options)


def stored(out):
    return contents(read_log(out))


def in_days(out):
    """As `stored`, straight from a folder's dated files. That is quicker, for tests that look many times."""
    found = {}
    for path in out.glob("*.parquet"):
        for row in pq.read_table(path).to_pylist():
            seconds = int(row["time"].replace(tzinfo=UTC).timestamp())
            period = seconds - seconds % PERIOD_SECONDS
            key = (normalise(row["query"]), "|".join(row["ads"]), period, row["device"])
            clicks, impressions = found.get(key, (0, 0))
            found[key] = (np.add(clicks, row["clicks"]).tolist(), impressions + row["impressions"])
    return found


def assert_same_log(raw, outputs, options):
    """Training reads the same from each of the outputs as from the raw log."""

    def arrays(paths):
        return dataclasses.asdict(dataclasses.replace(read_log(paths, options), source={}))

    expected = arrays(raw)
    for out in outputs:
        np.testing.assert_equal(arrays(out), expected)


def snapshot(out):
    return {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}


def assert_refused(out, *paths, cause="Cannot tell", **options):
    before = snapshot(out)
    with pytest.raises(CypError, match=cause) as refusal:
        run(out, *paths, **options)
    assert "\n" not in str(refusal.value)
    assert snapshot(out) == before
