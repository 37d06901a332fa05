"""What each way of learning earns when it is taught by the clicks on its own lists.

    python -m benchmarks.closed_loop RETAIL [--vowpal-wabbit PYTHON] [--only live,nightly] [--seeds 1,2,3,4]

RETAIL is the marketplace's folder, and PYTHON is that of an environment with `vowpalwabbit`. Each seed is a
market. Every arm starts from the incumbent's log and meets the same searches. Figures are by the true click
rates, against the first arm, with 95% t intervals over the seeds.
"""

import argparse
import gc
import shutil
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy import stats

from benchmarks.closed_loop.retail import FEATURES, Conditions, Retail
from benchmarks.closed_loop.vowpal_wabbit import VowpalWabbit, tune
from benchmarks.live import LocalLearner, read_days
from cyp_model import Ranker
from cyp_model.requests.messages import Auction, Explore
from cyp_model.stores import open_store
from cyp_trainer.evaluation import Table
from cyp_trainer.reading import ReadOptions, read_log
from cyp_trainer.reading.readers import read_log_and_ads
from cyp_trainer.train import train

BATCH = 250  # searches between two lessons, which is half an hour on average
PRICED_EVERY = 10  # Prices change no list, and cost time.
PEER = "vowpal-wabbit"


class Habits(NamedTuple):
    retrains: bool = False
    is_live: bool = False
    explore: Explore | None = None


ARMS = {
    "nightly": Habits(retrains=True),
    "never": Habits(),
    "live": Habits(is_live=True),
    "nightly+live": Habits(retrains=True, is_live=True),
    "live+explore": Habits(is_live=True, explore=Explore()),
    "live+optimism": Habits(is_live=True, explore=Explore(rate=0, optimism=1.5)),
}


class OurArm:
    """A real learner on a folder store. Nightly training reads its archive."""

    def __init__(self, habits, folder, base, ads, reserve):
        self.habits = habits
        self._archive = folder / "archive"
        self._base = base
        self._ads = ads
        self._auction = Auction(reserve=reserve)
        store = open_store(folder / "store")
        if habits.is_live:
            store.publish(base.model)
        self._learner = LocalLearner(store, self._archive, base)

    def choose(self, requests):
        """Each list, as places among the candidates, and the prices of every PRICED_EVERY-th."""
        ranker = self._learner.served() if self.habits.is_live else self._base
        lists = []
        prices = {}
        for n, request in enumerate(requests):
            auction = None if n % PRICED_EVERY else self._auction
            best = ranker.answer(replace(request, explore=self.habits.explore, auction=auction)).best
            lists.append([request.candidates.index(ad) for ad in best.ads])
            if auction:
                prices[n] = best.prices
        return lists, prices

    def learn(self, impressions):
        if self.habits.is_live or self.habits.retrains:
            self._learner.send(impressions)
            self._learner.learn()

    def retrain(self):
        self._learner.learner.checkpoint()
        log = read_log([self._archive], ReadOptions(schema=self._base.model.schema))
        self._base = Ranker(train(log, self._ads))
        if self.habits.is_live:
            self._learner.activate(self._base)


def impressions_of(searches, lists, clicks):
    rows = []
    for request, time, places, clicked in zip(searches.requests, searches.times, lists, clicks, strict=True):
        ads = [request.candidates[place] for place in places]
        rows.append(
            {
                **{name: getattr(request, name) for name in ("request_id", "query", "placement", "device")},
                "time": time,
                "features": request.features,
                "ads": ads,
                "positions": request.positions[: len(ads)],
                "ad_features": [request.ads[ad].features for ad in ads],
                "clicks": clicked[: len(ads)].astype(int).tolist(),
            }
        )
    return rows


def read_history(market, folder, arguments):
    """The incumbent's log, the ads, and the log again as days of impressions."""
    market.logged_days(arguments.history).write_parquet(folder / "log.parquet")
    market.catalogue(arguments.history + arguments.days).write_parquet(folder / "ads.parquet")
    options = ReadOptions(features=FEATURES.split(","))
    log, ads = read_log_and_ads([folder / "log.parquet"], [folder / "ads.parquet"], options)
    return log, ads, read_days(folder / "log.parquet", log.lists.schema, arguments.history)


def start_arms(market, folder, arguments):
    log, ads, days = read_history(market, folder, arguments)
    history = [row for day in days for row in day]
    base = Ranker(train(log, ads))
    archiver = LocalLearner(open_store(folder / "store"), folder / "archive", base)
    archiver.send(history)
    archiver.learn()
    archiver.learner.checkpoint()
    arms = {}
    for name in arguments.only.split(","):
        shutil.copytree(folder / "archive", folder / name / "archive")
        arms[name] = OurArm(ARMS[name], folder / name, base, ads, market.reserve)
    if arguments.vowpal_wabbit:
        arms[PEER] = VowpalWabbit(arguments.vowpal_wabbit, ads)
        arms[PEER].learn(history)
    return arms


def run(market, folder, arguments):
    """For each arm: its true clicks, those times their bids, and what it charges on the priced searches."""
    arms = start_arms(market, folder, arguments)
    gc.freeze()
    totals = defaultdict(lambda: np.zeros(3))
    for day in range(arguments.history, arguments.history + arguments.days):
        for name, arm in arms.items():
            if day > arguments.history and name != PEER and arm.habits.retrains:
                arm.retrain()
        for searches in market.searches(day, BATCH):
            for name, arm in arms.items():
                lists, prices = arm.choose(searches.requests)
                rates, bids, clicks = market.show(searches, lists)
                arm.learn(impressions_of(searches, lists, clicks))
                charged = sum(rates[n, : len(own)] @ own for n, own in prices.items()) if prices else np.nan
                totals[name] += (rates.sum(), (rates * bids).sum(), charged)
            yardsticks = {"incumbent": searches.drawn["worth"], "true rates": market.true_values(searches)}
            for name, values in yardsticks.items():
                lists = [np.argsort(-row)[: min(arguments.slots, np.count_nonzero(row))] for row in values]
                rates, bids, _ = market.show(searches, lists)
                totals[name] += (rates.sum(), (rates * bids).sum(), np.nan)
    if PEER in arms:
        arms[PEER].close()
    gc.unfreeze()
    return totals


def with_interval(gains):
    if np.isnan(gains).any():
        return ""
    return f"{gains.mean():+.1%} ± {stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains):.1%}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("retail", type=Path)
    parser.add_argument("--vowpal-wabbit", metavar="PYTHON")
    parser.add_argument("--tune", action="store_true", help="Only try the peer's settings, on one seed.")
    parser.add_argument("--only", default=",".join(ARMS))
    parser.add_argument("--seeds", default="1,2,3,4")
    parser.add_argument("--history", type=int, default=3, help="days of the incumbent's log")
    parser.add_argument("--days", type=int, default=4, help="of the loop")
    for name, default in Conditions._field_defaults.items():
        parser.add_argument(f"--{name}", type=Conditions.__annotations__[name], default=default)
    arguments = parser.parse_args()
    conditions = Conditions(*(getattr(arguments, name) for name in Conditions._fields))

    results = defaultdict(list)
    for seed in map(int, arguments.seeds.split(",")):
        market = Retail(arguments.retail, seed, conditions)
        with TemporaryDirectory() as folder:
            if arguments.tune:
                _, ads, days = read_history(market, Path(folder), arguments)
                return tune(arguments.vowpal_wabbit, ads, days)
            for name, totals in run(market, Path(folder), arguments).items():
                results[name].append(totals)
                print(f"seed {seed}, {name}: {totals.round(2).tolist()}", file=sys.stderr, flush=True)
    first, *others = results
    gains = {name: np.array(results[name]) / results[first] - 1 for name in others}
    rows = [(name, *map(with_interval, gain.T)) for name, gain in gains.items()]
    print(Table("", ("Arm", "Clicks", "Clicks times bids", "Charged"), rows, f"Against {first}"))


if __name__ == "__main__":
    main()
