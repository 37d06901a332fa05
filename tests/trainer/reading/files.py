"""Logs as files, and a plain reference for what reading them must give."""

import csv
import json
import random
from collections import defaultdict
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cyp_model.lists import NO_TIME, PERIOD_SECONDS
from cyp_model.schema.text import normalise

MIDNIGHT = 1_704_067_200  # 2024-01-01


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def write(path, rows):
    """From text, or from dicts in the format that the name gives."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(rows, str):
        path.write_bytes(rows.encode())
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",")
            writer.writerow(rows[0])
            for row in rows:
                writer.writerow("|".join(map(str, v)) if isinstance(v, list) else v for v in row.values())
    return path


def random_requests(count, days=1, seed=0):
    """A row per list, each one impression."""
    rng = random.Random(seed)
    requests = []
    for number in range(count):
        ads = rng.sample(["007", "7", "a1", "9007199254740993123"], rng.randint(1, 3))
        requests.append(
            {
                "request_id": f"r{seed}-{number}",
                "time": MIDNIGHT + rng.randrange(days * 86400),
                "query": rng.choice(["Café  crème", "café crème", "null", "2012", "", 'a "b", c']),
                "device": rng.choice(["mobile", ""]),
                "ads": ads,
                "clicks": [int(rng.random() < 0.3) for _ in ads],
            }
        )
    return requests


def per_ad(requests, first=1):
    return [
        {name: value for name, value in request.items() if name not in ("ads", "positions")}
        | {"position": request["positions"][n] if "positions" in request else n + first}
        | {"ad_id": ad, "clicks": request["clicks"][n]}
        for request in requests
        for n, ad in enumerate(request["ads"])
    ]


def reference(requests):
    """As `contents`, by plain counting."""
    groups = defaultdict(list)
    for request in requests:
        period = request["time"] // PERIOD_SECONDS * PERIOD_SECONDS
        key = (normalise(request["query"]), "|".join(request["ads"]), period, request["device"])
        groups[key].append(request["clicks"])
    return {key: (list(map(sum, zip(*rows, strict=True))), len(rows)) for key, rows in groups.items()}


def contents(log):
    """(query, ads), then the period and device if there are times: (clicks by slot or total, impressions)."""
    lists, found = log.lists, {}
    for row in range(len(log)):
        key = (lists.queries[lists.query[row]], "|".join(lists.ads_of(row)))
        if lists.time[row] != NO_TIME:
            key += (lists.time[row], lists.context_values("device")[lists.context[row]])
        slots = log.slot_clicks[lists.starts[row] : lists.starts[row + 1]]
        assert key not in found
        found[key] = (log.clicks[row] if np.isnan(slots).any() else slots.tolist(), log.impressions[row])
    return found
