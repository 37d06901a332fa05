"""Random deliveries of a simulated log, against plain counting of what has been delivered."""

import random
from collections import defaultdict

import pytest

from cyp_model.errors import CypError
from cyp_trainer.reading import ReadOptions
from tests.trainer.aggregation.logs import DAY, gzipped, in_days, run, stored, without_ids
from tests.trainer.reading.files import MIDNIGHT, per_ad, reference, write

DAYS = 3
SERVERS = 2


def simulate(rng, kind):
    """The requests, and the files that servers write: lists of (request number, clicked position or None)."""
    requests = []
    files = defaultdict(list)
    times = sorted(rng.sample(range(DAYS * DAY), 150))
    ids_used = defaultdict(int)
    for number, time in enumerate(times):
        day = time // DAY
        ids_used[day] += 1
        ads = rng.sample("abc", rng.randint(1, 3))
        clicks = [int(rng.random() < 0.15) for _ in ads]
        name = str(ids_used[day]) if kind == "restarting ids" else f"r{number}"
        query = rng.choice(["q", "r"])
        requests.append(
            {
                "request_id": name,
                "time": MIDNIGHT + time,
                "query": query,
                "device": "",
                "ads": ads,
                "clicks": clicks,
            }
        )
        server = rng.randrange(SERVERS)
        is_backlog = kind != "restarting ids" and rng.random() < 0.1
        files[server, day + is_backlog].append((number, None))
        for position, click in enumerate(clicks):
            if click and kind == "late clicks":
                files[rng.choice([server, "clicks"]), day + rng.randrange(2)].append((number, position))
    return requests, files


def rows_of(events, requests, kind):
    if kind != "late clicks":
        rows = [requests[number] for number, _ in events]
        return without_ids(rows) if kind == "no ids" else rows
    rows = []
    for number, position in events:
        slots = per_ad([requests[number]])
        if position is None:
            rows += [slot | {"clicks": 0} for slot in slots]
        else:
            delay = [0, 30, 40_000, DAY - 1][(number + position) % 4]
            rows.append(slots[position] | {"time": slots[position]["time"] + delay, "query": ""})
    return rows


def expected(delivered, requests, kind):
    shown = []
    for number in {number for number, position in delivered if position is None}:
        clicks = requests[number]["clicks"]
        if kind == "late clicks":
            clicks = [int((number, position) in delivered) for position in range(len(clicks))]
        shown.append(requests[number] | {"clicks": clicks})
    return reference(shown)


@pytest.mark.parametrize(("kind", "seed"), [("late clicks", 0), ("restarting ids", 1), ("no ids", 2)])
def test_the_folder_counts_each_delivered_request_once(tmp_path, kind, seed):
    rng = random.Random(seed)
    requests, files = simulate(rng, kind)
    out = tmp_path / "out"
    keys = rng.sample(list(files), len(files))
    keys.sort(key=lambda key: key != (0, 1))  # An empty folder refuses a file of clicks.
    keys += rng.sample(keys, 3)
    written = dict.fromkeys(files, 0)
    delivered = set()
    read_with_others = set()

    def deliver(chosen, whole):
        paths = []
        for key in chosen:
            written[key] = len(files[key]) if whole else max(written[key], len(files[key]) * 2 // 3, 1)
            events = files[key][: written[key]]
            is_repeat = delivered.issuperset(events)
            name = "{}-{}".format(*key)
            suffix = rng.choice(["csv", "jsonl", "parquet"]) if is_repeat else "csv"
            path = write(tmp_path / f"{name}.{suffix}", rows_of(events, requests, kind))
            paths.append(gzipped(path) if is_repeat and rng.random() < 0.5 else path)
            delivered.update(events)
        since = rng.choice([None, MIDNIGHT])
        options = ReadOptions(since=since)
        try:
            summary = run(out, *paths, options=options)
        except CypError as refusal:
            # A file that comes without the clicks that it was first read with may be a correction.
            assert kind == "late clicks" and read_with_others.intersection(chosen)
            assert "lack some of its requests or clicks" in str(refusal)
            summary = run(out, *paths, options=options, add=True)
        if len(chosen) > 1:
            read_with_others.update(chosen)
        # A click on the first position counts as a list, with the click's blank query, until its own comes.
        counted = {key: counts for key, counts in in_days(out).items() if key[0]}
        assert counted == expected(delivered, requests, kind)
        return summary

    def runs_of(chosen):
        """Within a run, the reader needs more requests than these to see that ids restart."""
        by_day = defaultdict(list)
        for server, day in dict.fromkeys(chosen):
            by_day[day if kind == "restarting ids" else None].append((server, day))
        return by_day.values()

    while keys:
        count = rng.choice([1, 1, 2, 3])
        for chosen in runs_of(keys[:count]):
            deliver(chosen, whole=rng.random() < 0.6)
        del keys[:count]
    for chosen in runs_of(files):
        assert deliver(chosen, whole=True).waiting == 0
    assert stored(out) == reference(requests)
