"""Composing a list in process, beside Vowpal Wabbit's slates. Needs `pip install vowpalwabbit`.

    python benchmarks/compose.py [--json FILE]

With CYP_STORE set, it uses the model there, which must be of `cyp simulate --queries 49500`; otherwise it
trains one. Each side starts from its request as text. Slates give each slot its own actions. To let any ad
take any slot, as we do, the pool is repeated for each; the smaller job of splitting it is timed too.
"""

import argparse
import json
import os
import statistics
import time
from pathlib import Path

import msgspec
import numpy as np
from vowpalwabbit import Workspace

from cyp_model import Ranker
from cyp_model.requests.messages import ComposeRequest
from cyp_model.schema.text import normalise
from cyp_trainer.simulator import Market
from cyp_trainer.train import train

QUERIES, SEARCHES, ROUNDS, DEPTH = 49_500, 300, 5, 4
COLD_SHARE = 0.1


def searches(market, size, rng):
    """Each has its query's own ads, then others of their category, a tenth of them cold."""
    warm, cold = {}, {}
    for ad_id, ad in market.ads.items():
        (warm if ad_id in market.train_ads else cold).setdefault(ad.category, []).append(ad_id)
    for n in rng.choice(len(market.queries), SEARCHES, replace=False):
        own = market.pool(query := market.queries[n])
        category = market.ads[own[0]].category
        new = rng.permutation(cold[category])[: round(COLD_SHARE * max(0, size - len(own)))].tolist()
        yield query, list(dict.fromkeys([*own, *new, *rng.permutation(warm[category]).tolist()]))[:size]


def ours(ranker, market, requests, **options):
    decode, bodies = msgspec.json.Decoder(ComposeRequest).decode, []
    for n, (query, pool) in enumerate(requests):
        ads = {ad: market.ads[ad] for ad in pool if ad not in market.train_ads}
        body = {
            "query": query,
            "candidates": pool,
            "ads": ads,
            "max_depth": DEPTH,
            "request_id": n,
            **options,
        }
        if "objective" in options:
            body["bids"] = {ad: market.bids[ad] for ad in pool}
        bodies.append(msgspec.json.encode(body))
    return lambda body: ranker.answer(decode(body)), bodies


def slates(market, requests, rng, split):
    def example(query, pool, cost=""):
        lines, labels = [f"slates shared {cost} |Query {normalise(query)}"], []
        for slot in range(DEPTH):
            for ad_id in (own := pool[slot::DEPTH] if split else pool):
                ad = market.ads[ad_id]
                title = normalise(ad.title).replace(":", "").replace("|", "")
                lines.append(f"slates action {slot} |Ad {ad_id} {ad.domain} {title}")
            labels.append(f"{rng.integers(len(own))}:{1 / len(own)}" if cost else "")
        return lines + [f"slates slot {label} |Slot s{n}" for n, label in enumerate(labels)]

    workspace = Workspace("--slates --epsilon 0 -q QA -q AS --quiet")
    for query, pool in requests:  # The rewards are made up: they fill the weights, and only time is compared.
        workspace.learn(example(query, pool, cost=str(-rng.integers(2))))
    return workspace.predict, [example(query, pool) for query, pool in requests]


def seconds_a_call(call, inputs):
    began = time.process_time()
    for one in inputs:
        call(one)
    return (time.process_time() - began) / len(inputs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="write each round's seconds at 100 candidates here")
    arguments, market, rng = parser.parse_args(), Market(QUERIES), np.random.default_rng(0)
    store = os.environ.get("CYP_STORE")
    ranker = Ranker.load(store) if store else Ranker(train(market.train, market.train_ads))

    pools = {size: list(searches(market, size, rng)) for size in (12, 100, 1000)}
    cases = {
        "Vowpal Wabbit, 100 candidates for every slot": slates(market, pools[100], rng, split=False),
        "100 candidates": ours(ranker, market, pools[100]),
        "Vowpal Wabbit, 25 of the 100 for each slot": slates(market, pools[100], rng, split=True),
        "100, for revenue, one ad an advertiser": ours(
            ranker, market, pools[100], objective="revenue", one_per_advertiser=True
        ),
        "100, with `explore` and `log`": ours(ranker, market, pools[100], explore=True, log=True),
        "100, with `explain`": ours(ranker, market, pools[100][:50], explain=True),
        "12 candidates, exact": ours(ranker, market, pools[12]),
        "1,000 candidates": ours(ranker, market, pools[1000][:50]),
    }
    rounds = [[seconds_a_call(*case) for case in cases.values()] for _ in range(ROUNDS + 1)][1:]
    seconds = list(zip(*rounds, strict=True))
    print(f"| Depth {DEPTH} | CPU ms a request, median of {ROUNDS} rounds | Range |\n|---|---|---|")
    for name, values in zip(cases, seconds, strict=True):
        low, median, high = (1e3 * pick(values) for pick in (min, statistics.median, max))
        print(f"| {name} | {median:.2f} | {low:.2f} to {high:.2f} |")
    if arguments.json:
        arguments.json.write_text(json.dumps({"peer": seconds[0], "ours": seconds[1]}))


if __name__ == "__main__":
    main()
