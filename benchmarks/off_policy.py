"""How often the off-policy intervals cover the truth, on the simulator.

    python benchmarks/off_policy.py [--logs 100]

A model fitted to a thin log serves and explores. One fitted to a thicker log is judged on what was served.
"""

import argparse

import numpy as np

from cyp_model import Ranker
from cyp_model.requests.messages import ComposeRequest, Explore, RankRequest
from cyp_trainer.evaluation import Table
from cyp_trainer.evaluation.off_policy import estimate_policy
from cyp_trainer.simulator import Market
from cyp_trainer.train import train

SETTINGS = {
    "Rank 6 lists, 50% among all": (RankRequest, Explore(rate=0.5, within=1)),
    "Rank 6 lists, 10% among all": (RankRequest, Explore(within=1)),
    "Rank 6 lists, default exploration": (RankRequest, True),
    "Rank 6 lists, no exploration": (RankRequest, False),
    "Compose from 12 ads, default exploration": (ComposeRequest, True),
}
ESTIMATORS = ("self_normalised", "doubly_robust")


def request_for(market, query, kind):
    pool = market.pool(query)
    ads = {ad: market.ads[ad] for ad in pool}
    if kind is ComposeRequest:
        return ComposeRequest(query=query, candidates=pool, ads=ads)
    lists = [pool[:1], pool[1:3], pool[3:6], pool[5:9], pool[6:8], pool[8:]]
    return RankRequest(query=query, lists=lists, ads=ads)


def trial(market, old, new, kind, explore, logs, impressions):
    rng, requests = np.random.default_rng(0), [request_for(market, query, kind) for query in market.queries]
    choices = [new.answer(request).best for request in requests]
    chosen = market.lists([(query, best.ads) for query, best in zip(market.queries, choices, strict=True)])
    truth, values = market.traffic @ market.truth(chosen).click_yields, []
    # Composing is the slow one, and a few logs show that it is turned away.
    for log in range(logs if kind is RankRequest else max(logs // 10, 1)):
        shown, rows = [], []
        for n, query in enumerate(rng.choice(len(requests), impressions, p=market.traffic).tolist()):
            request, choice = requests[query], choices[query]
            request.request_id, request.explore = f"{log} {n}", explore
            response = old.answer(request)
            shown.append((request.query, response.best.ads))
            rows.append((response.propensity or 1, response.best.ads == choice.ads, choice.click_yield))
        clicks = market.show(market.lists(shown), 1, rng).clicks
        values.append(estimate_policy(clicks, *map(np.array, zip(*rows, strict=True))))
    return truth, values


def summarise(truth, values):
    answered = [value for value in values if value.obstacle is None]
    cells = [
        f"{np.mean([value.figures['support'].value for value in values]):.2f}",
        f"{np.median([value.effective_sample_size for value in values]):,.0f}",
        f"{len(answered)} of {len(values)}",
    ]
    for name in ESTIMATORS if answered else ():
        low, high = np.array([value.figures[name].interval for value in answered]).T
        cells.append(f"{np.mean((low <= truth) & (truth <= high)):.1%} (± {np.mean(high - low) / 2:.3f})")
    return cells if answered else [*cells, "", ""]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=100)
    parser.add_argument("--impressions", type=int, default=5_000)
    args = parser.parse_args()
    thin, market = Market(300, impressions=200), Market(300)
    old, new = (Ranker(train(m.train, m.train_ads), warm_options=False) for m in (thin, market))
    rows = [
        (name, *summarise(*trial(market, old, new, kind, explore, args.logs, args.impressions)))
        for name, (kind, explore) in SETTINGS.items()
    ]
    covers = ("Self-normalised covers (interval)", "Doubly robust covers (interval)")
    print(Table("", ("Logging", "Support", "Effective sample", "Answered", *covers), rows))


if __name__ == "__main__":
    main()
