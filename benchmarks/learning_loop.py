"""What rounds of serve, log and retrain earn on the simulator, with and without exploration.

    python benchmarks/learning_loop.py [--seeds 8]

Each seed is a market. Every arm starts from the same model, fitted to the old ad server's log, and meets the
same searches. Figures are true clicks per impression, with 95% t intervals over the seeds.
"""

import argparse
import sys
from collections import Counter

import numpy as np
from scipy import stats

from cyp_model import Ranker
from cyp_model.requests.messages import ComposeRequest, Explore
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation import Table
from cyp_trainer.simulator import Market
from cyp_trainer.train import train

FROZEN, GREEDY = "Never retrained", "No exploration"
ARMS = {FROZEN: 0, GREEDY: 0, "Explore 10% (default)": 0.1, "Explore 30%": 0.3}


class History:
    """All clicks so far, summed by query and list."""

    def __init__(self, market):
        self.market, self.impressions, self.clicks = market, Counter(), {}
        self.add(market.train)

    def add(self, log):
        lists = log.lists
        for row, clicks in enumerate(np.split(log.slot_clicks, lists.starts[1:-1])):
            key = lists.queries[lists.query[row]], tuple(lists.ads_of(row))
            self.impressions[key] += log.impressions[row]
            self.clicks[key] = self.clicks.get(key, 0) + clicks

    def fit(self):
        clicks = list(self.clicks.values())
        log = ClickLog(
            self.market.lists(list(self.impressions)),
            np.array(list(self.impressions.values())),
            np.array([slots.sum() for slots in clicks]),
            np.concatenate(clicks),
        )
        return Ranker(train(log, self.market.ads), warm_options=False)


def serve(ranker, market, searches, rate, rng):
    """The distinct lists shown, and how often each was.

    A search that does not draw gets the query's best list, so that request is made once and not for each.
    """
    shown = Counter()
    for query, count, draws in zip(market.queries, searches, rng.binomial(searches, rate), strict=True):
        request = ComposeRequest(query=query, candidates=market.pool(query))
        request.ads = {ad: market.ads[ad] for ad in request.candidates}
        shown[query, tuple(ranker.answer(request).best.ads)] += count - draws
        request.explore = Explore(rate=1)
        for request.request_id in rng.integers(2**62, size=draws).tolist():
            shown[query, tuple(ranker.answer(request).best.ads)] += 1
    shown = +shown
    return market.lists(list(shown)), np.array(list(shown.values()))


def mean_yield(market, lists, impressions):
    return np.average(market.truth(lists).click_yields, weights=impressions)


def run(market, ranker, arm, traffic, rng):
    """The yield of each round, then that of the last model's best lists."""
    history, earned = History(market), []
    for searches in traffic:
        lists, impressions = serve(ranker, market, searches, ARMS[arm], rng)
        earned.append(mean_yield(market, lists, impressions))
        if arm != FROZEN:
            history.add(market.show(lists, impressions, rng))
            ranker = history.fit()
    return [*earned, mean_yield(market, *serve(ranker, market, traffic.sum(axis=0), 0, rng))]


def with_interval(values):
    reach = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{values.mean():+.4f} ± {reach:.4f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"seeds": 8, "rounds": 10, "queries": 200, "searches": 12_000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()

    results, old_server = {arm: [] for arm in ARMS}, []
    for seed in range(args.seeds):
        market, rng = Market(args.queries, seed), np.random.default_rng(seed)
        traffic, first = rng.multinomial(args.searches, market.traffic, args.rounds), History(market).fit()
        old_server.append(mean_yield(market, market.test.lists, market.test.impressions))
        for arm in ARMS:
            results[arm].append(run(market, first, arm, traffic, rng))
        print(f"seed {seed} done", file=sys.stderr)

    greedy, rows = np.array(results[GREEDY]), []
    for arm, runs in results.items():
        yields = np.array(runs)
        figures = (yields[:, 0], yields[:, -2], yields[:, :-1], yields[:, -1])
        gains = ((yields - greedy)[:, :-1].mean(axis=1), (yields - greedy)[:, -1])
        differences = ("", "") if arm == GREEDY else map(with_interval, gains)
        rows.append((arm, *(f"{figure.mean():.4f}" for figure in figures), *differences))
    columns = ("Round 1", f"Round {args.rounds}", "All rounds", "Last model")
    against = ("All rounds, against no exploration", "Last model, against no exploration")
    print(Table("", ("Arm", *columns, *against), rows, f"The old ad server: {np.mean(old_server):.4f}"))


if __name__ == "__main__":
    main()
