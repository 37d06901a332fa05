"""Live learning: its speed, its delay, its share of a retraining's gain, and how it follows sales and ads.

    cyp simulate market --shape marketplace
    cyp train market/train.csv --ads market/all_ads.csv --feature ... --store store
    python -m benchmarks.live store market/train.csv market/test.csv market/all_ads.csv [--only speed,delay]

The logs have a row for each shown ad, and the test log has `truth`. Each of its first `--days` is
the test of what the day before it taught. The store's active model must be trained on the training log.
"""

import argparse
import gc
import resource
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import groupby, pairwise, product
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import duckdb
import msgspec
import numpy as np
from scipy.special import expit, logit

from cyp_model import Ranker
from cyp_model.features.families import Family
from cyp_model.scoring.overlay import Overlay
from cyp_model.stores import open_store
from cyp_model.times import DAY
from cyp_service.supervising.deltas import DeltaChain
from cyp_trainer.live.learner import PUBLISH_SECONDS, Learner, LearnSettings
from cyp_trainer.live.lease import Lease
from cyp_trainer.reading import ReadOptions, read_ads, read_log
from cyp_trainer.train import train
from tests.processes.basics import wait_for
from tests.processes.learner import learner as learner_process
from tests.processes.redis_server import RedisServer
from tests.processes.service import Service
from tests.trainer.live.events import send

BATCH = 100
CONTEXT = ("placement", "device", "location")
LAUNCHES = 20  # hits, and as many duds
HIT_ODDS = 3
SALE_ODDS = 1.35
MARKS = (100, 300, 1000)  # impressions of a new ad


def read_days(path, schema, count):
    """The impressions of the first days, in order, with their `clicks` and `truth`."""
    query = f"""
        WITH slots AS (SELECT * REPLACE (epoch(time::TIMESTAMPTZ) AS time) FROM '{path}')
        FROM slots WHERE floor(time / {DAY}) < (SELECT floor(min(time) / {DAY}) FROM slots) + {count}
        ORDER BY request_id, position
    """
    of_ads = [column for column in schema.added if column.level != "request"]
    days = defaultdict(list)
    for request_id, group in groupby(
        duckdb.sql(query).to_arrow_table().to_pylist(), itemgetter("request_id")
    ):
        slots = list(group)
        first = slots[0]
        days[first["time"] // DAY].append(
            {
                "request_id": request_id,
                "time": first["time"],
                "query": first["query"] or "",
                **{name: first.get(name) for name in CONTEXT},
                "features": own_values(first, schema.at("request")),
                "ads": [slot["ad_id"] for slot in slots],
                "positions": [slot["position"] for slot in slots],
                "ad_features": [own_values(slot, of_ads) for slot in slots],
                "clicks": [slot["clicks"] for slot in slots],
                "truth": [slot["truth"] for slot in slots],
            }
        )
    return [sorted(days[day], key=itemgetter("time")) for day in sorted(days)]


def own_values(slot, columns):
    present = [
        column for column in columns if slot.get(column.name) is not None and column.name not in CONTEXT
    ]
    return {c.name: slot[c.name].split("|") if c.kind == "categories" else slot[c.name] for c in present}


def request_for(row):
    texts = row.get("ad_texts") or [None] * len(row["ads"])
    sent = zip(row["ads"], row["ad_features"], texts, strict=True)
    ads = {ad: (text or {}) | {"features": features} for ad, features, text in sent}
    fields = {name: row[name] for name in ("query", "time", "features", "positions", *CONTEXT)}
    return fields | {"lists": [row["ads"]], "ads": ads}


def excess(ranker, rows):
    """The expected log loss above the truth's, in nats."""
    losses = []
    for row in rows:
        rates = np.array(ranker.rank(**request_for(row)).best.click_rates)
        truth = np.clip(row["truth"], 1e-9, 1 - 1e-9)
        losses.append((truth * np.log(truth / rates) + (1 - truth) * np.log((1 - truth) / (1 - rates))).sum())
    return sum(losses)


class LocalLearner:
    """A real learner, in this process."""

    def __init__(self, store, archive, base):
        self.store = store
        self._base = base
        self._chain = DeltaChain(store.learned)
        lease = Lease(store.learned, 5)
        lease.take(Event())
        self.learner = Learner(store, lease, LearnSettings(archive))
        self.learner.step()

    def send(self, rows):
        for first in range(0, len(rows), BATCH):
            send(self.store, impressions=rows[first : first + BATCH])

    def learn(self):
        while self.learner.step():
            pass
        self.learner.publish()

    def served(self):
        """What a replica would serve now."""
        published = self.store.learned.state().overlay
        if published is None:
            return self._base
        self._chain.fetch(published.deltas)
        families = [Family.from_json(family) for family in published.families]
        return self._base.with_overlay(Overlay(0, families, self._chain.index()))

    def activate(self, base):
        self._base = base
        self.store.publish(base.model)
        time.sleep(PUBLISH_SECONDS)  # Only so often does the learner look for a new model.
        self.learn()


@contextmanager
def published(base):
    with RedisServer("appendonly yes", "appendfsync always") as server, TemporaryDirectory() as archive:
        open_store(server.url).publish(base.model)
        yield server, Path(archive)


@contextmanager
def local_learner(base):
    with published(base) as (server, archive):
        yield LocalLearner(open_store(server.url), archive, base)


def speed(base, days, _):
    with local_learner(base) as live:
        live.send(days[0][:1000])
        live.learn()  # This loads the kernels.
        rows = [row for day in days[1:] for row in day]
        live.send(rows)
        gc.freeze()  # A collection would otherwise walk this script's own rows, which no learner holds.
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        began = time.process_time()
        live.learn()
        live.learner.checkpoint()
        seconds = time.process_time() - began
        report = live.store.learned.state().report
        slots = sum(len(row["ads"]) for row in rows) / len(rows)
        counted = report.stream_share * LearnSettings.stream_bytes / (len(rows) + 1000)
        grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory) / 1024
        print(f"Joined, learned and archived: {len(rows) / seconds:,.0f} impressions a CPU second")
        print(f"  {len(rows):,} of {slots:.1f} ads; {counted:.0f} bytes of the limit each")
        print(f"  {report.weights:,} weights; peak memory grew by {grown:.0f} MB")
        requests = [request_for(row) for row in days[0][:3000]]
        for name, ranker in [("base", base), ("overlay", live.served())] * 2:
            began = time.process_time()
            for request in requests:
                ranker.rank(**request)
            print(f"  Ranker.rank, {name}: {(time.process_time() - began) / len(requests) * 1e6:.0f} µs")


def delay(base, days, _):
    """From the 202 of a late click until a replica serves it, on top of a day's overlay."""
    with (
        published(base) as (server, archive),
        Service(server.url, workers=2) as service,
        learner_process(server.url, archive),
    ):
        for first in range(0, len(days[0]), BATCH):
            service.http.post("/v1/feedback", json={"impressions": days[0][first : first + BATCH]})
        wait_for(lambda: service.metric("cyp_live_impressions_total") == len(days[0]), 600)
        seconds = []
        for row in [row for row in days[0] if not any(row["clicks"])][-30:]:
            time.sleep(1 + np.random.random())

            def answer(row=row):
                return service.http.post("/v1/rank", json=request_for(row)).json()["click_yields"]

            before = answer()
            click = {"request_id": row["request_id"], "ad_id": row["ads"][0]}
            service.http.post("/v1/feedback", json={"clicks": [click]}).raise_for_status()
            began = time.monotonic()
            wait_for(lambda answer=answer, before=before: answer() != before)
            seconds.append(time.monotonic() - began)
    print(f"A click is served after {np.median(seconds):.2f} s (median), and {max(seconds):.2f} s at most")


def gain(base, days, arguments):
    """Each day but the last is feedback once. The retraining on it is the next day's base."""
    gains = []
    for feedback, test in pairwise(days):
        options = ReadOptions(schema=base.model.schema, until=int(test[0]["time"] // DAY * DAY))
        log = read_log([arguments.train, arguments.test], options)
        retrained = Ranker(train(log, read_ads(arguments.ads, options)))
        with local_learner(base) as live:
            live.send(feedback)
            live.learn()
            frozen = excess(live.served(), test)
            going_on = 0
            for _, rows in groupby(test, lambda row: row["time"] // 3600):
                hour = list(rows)
                going_on += excess(live.served(), hour)
                live.send(hour)
                live.learn()
        before = excess(base, test)
        gains.append(before - np.array([excess(retrained, test), frozen, going_on]))
        print(f"Of {before:.1f} nats, retraining, a day of feedback and going on gain {gains[-1].round(2)}")
        base = retrained
    retraining, frozen, going_on = np.sum(gains, axis=0)
    print(f"Share of the retraining's gain: {frozen / retraining:.0%}; going on, {going_on / retraining:.0%}")


def sale(base, days, _):
    """The odds of every click are SALE_ODDS times as high on the first two days."""
    random = np.random.default_rng(0)
    with local_learner(base) as live:
        for number, day in enumerate(days):
            totals = []
            for _, rows in groupby(day, lambda row: row["time"] // 3600):
                hour = [dict(row) for row in rows]
                for row in hour if number < 2 else ():
                    row["truth"] = expit(logit(row["truth"]) + np.log(SALE_ODDS)).tolist()
                    row["clicks"] = (random.random(len(row["ads"])) < row["truth"]).astype(int).tolist()
                sample = hour[::10]
                predicted = [
                    sum(ranker.rank(**request_for(row)).best.click_yield for row in sample)
                    for ranker in (base, live.served())
                ]
                totals.append([*predicted, sum(sum(row["truth"]) for row in sample)])
                live.send(hour)
                live.learn()
            by_base, by_live, truth = np.sum(totals, axis=0)
            print(f"Day {number + 1}: {by_live / truth:.2f} of the true clicks (base {by_base / truth:.2f})")


def launches(base, days, arguments):
    """From noon, copies of ads under new ids take their place, with higher or lower odds of a click."""
    random = np.random.default_rng(0)
    ads = read_ads(arguments.ads, ReadOptions(schema=base.model.schema))
    rows = [dict(row) for day in days for row in day]
    noon = len(days[0]) // 2
    ids, counts = np.unique([ad for row in rows for ad in row["ads"]], return_counts=True)
    popular = random.permutation(ids[np.argsort(-counts)[: 2 * LAUNCHES]]).tolist()
    shifts = {ad: np.log(HIT_ODDS) * (-1) ** n for n, ad in enumerate(popular)}
    shown = defaultdict(list)
    errors = {mark: {} for mark in MARKS}
    recognised = dict.fromkeys(popular, np.inf)
    with local_learner(base) as live:
        live.send(rows[:noon])
        for first in range(noon, len(rows), 250):
            batch = rows[first : first + 250]
            for row in batch:
                launch(row, shifts, ads, random)
                for slot, ad in enumerate(row["ads"]):
                    if ad.startswith("new "):
                        shown[ad.removeprefix("new ")].append((row, slot))
            live.send(batch)
            live.learn()
            served = live.served()
            for ad, slots in shown.items():
                by_base, by_live = (over_truth(ranker, slots[-10:]) for ranker in (base, served))
                if np.log(by_live / by_base) / shifts[ad] >= 0.5:
                    recognised[ad] = min(recognised[ad], len(slots))
                for mark in MARKS:
                    if len(slots) >= mark:
                        errors[mark].setdefault(ad, [by_base, by_live])
    for name, sign in (("hits", 1), ("duds", -1)):
        counts = sorted(count for ad, count in recognised.items() if shifts[ad] * sign > 0)
        print(f"Impressions until half of the difference is learned, {name}: {counts}")
    for (name, sign), mark in product((("hits", 1), ("duds", -1)), MARKS):
        ratios = [pair for ad, pair in errors[mark].items() if shifts[ad] * sign > 0]
        by_base, by_live = np.median(ratios, axis=0) if ratios else (np.nan, np.nan)
        print(f"{len(ratios)} {name} at {mark} impressions: {by_live:.2f} of the truth (base {by_base:.2f})")


def over_truth(ranker, slots):
    predicted = sum(ranker.rank(**request_for(row)).best.click_rates[slot] for row, slot in slots)
    return predicted / sum(row["truth"][slot] for row, slot in slots)


def launch(row, shifts, ads, random):
    row["ad_texts"] = [None] * len(row["ads"])
    for name in ("ads", "clicks", "truth", "ad_features"):
        row[name] = list(row[name])
    for slot, ad in enumerate(row["ads"]):
        if ad in shifts:
            row["ads"][slot] = f"new {ad}"
            row["ad_texts"][slot] = msgspec.to_builtins(ads[ad])
            row["ad_features"][slot] = (ads[ad].features or {}) | row["ad_features"][slot]
            row["truth"][slot] = float(expit(logit(row["truth"][slot]) + shifts[ad]))
            row["clicks"][slot] = int(random.random() < row["truth"][slot])


PARTS = {part.__name__: part for part in (speed, delay, gain, sale, launches)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("store", "train", "test", "ads"):
        parser.add_argument(name)
    parser.add_argument("--only", default=",".join(PARTS))
    parser.add_argument("--days", type=int, default=3, help="of the test log; at least 2")
    arguments = parser.parse_args()
    base = Ranker.load(arguments.store)
    days = read_days(arguments.test, base.model.schema, arguments.days)
    for name in arguments.only.split(","):
        PARTS[name](base, days, arguments)
