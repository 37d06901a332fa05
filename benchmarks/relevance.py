"""What topic codes do for cold ads, on simulated markets whose queries and ads use different words.

    python -m benchmarks.relevance [--queries 2000] [--synonyms 0 1] [--markets 3]

Each test query gets cold ads that sell its product, another product of its category, and things of other
categories. Regret is the share of clicks lost by showing the model's best of those, and not the true best.
"""

import argparse
from collections import defaultdict

import numpy as np
from scipy.stats import mannwhitneyu

from cyp_model import Ranker
from cyp_trainer.evaluation import Table
from cyp_trainer.settings import DEFAULT_FEATURES, Feature, Settings
from cyp_trainer.simulator import Market
from cyp_trainer.simulator.products import PRODUCTS_PER_CATEGORY
from cyp_trainer.train import train

EACH_KIND = 3


def cold_pools(market, rng):
    """For each test query that has enough: its text, and ad ids that are on topic, near and off topic."""
    ids = np.array(list(market.ads))
    cold = np.array([ad not in market.train_ads for ad in ids])
    sold = market.users.ads.product
    wanted = dict(zip(market.queries, market.users.queries.product, strict=True))
    for query in market.test.lists.queries:
        same_product = sold == wanted[query]
        same_category = sold // PRODUCTS_PER_CATEGORY == wanted[query] // PRODUCTS_PER_CATEGORY
        kinds = [ids[cold & kind] for kind in (same_product, same_category & ~same_product, ~same_category)]
        if min(map(len, kinds)) >= EACH_KIND:
            yield query, [ad for kind in kinds for ad in rng.choice(kind, EACH_KIND, replace=False).tolist()]


def auc(higher, lower):
    return mannwhitneyu(higher.ravel(), lower.ravel()).statistic / higher.size / lower.size


def measure(market, ranker, pools):
    relevances = []
    scores = []
    truths = []
    for query, pool in pools:
        lists = [[ad] for ad in pool]
        response = ranker.rank(query, lists, {ad: market.ads[ad] for ad in pool}, relevances=True)
        relevances.append([response.relevances[ad] for ad in pool])
        scores.append(response.click_yields)
        truths.append(market.truth(market.lists([(query, ads) for ads in lists])).click_yields)
    on, near, off = np.hsplit(np.array(relevances), 3)
    scores = np.array(scores)
    truths = np.array(truths)
    on_scores, _, off_scores = np.hsplit(scores, 3)
    return {
        "AUC, on against off topic": auc(on, off),
        "AUC, on against near": auc(on, near),
        "On topic, kept at 0.2": np.mean(on >= 0.2),
        "Off topic, kept": np.mean(off >= 0.2),
        "On topic scores higher": np.mean(on_scores[:, :, None] > off_scores[:, None, :]),
        "Regret": 1 - truths[np.arange(len(scores)), scores.argmax(axis=1)].sum() / truths.max(axis=1).sum(),
    }


def with_and_without(queries, shares, markets):
    results = defaultdict(list)
    for share in shares:
        for seed in range(markets):
            market = Market(queries, seed, synonyms=share)
            pools = list(cold_pools(market, np.random.default_rng(seed)))
            for codes, features in (
                ("with", DEFAULT_FEATURES),
                ("without", DEFAULT_FEATURES - {Feature.TOPICS}),
            ):
                model = train(market.train, market.train_ads, Settings(features=features))
                figures = measure(market, Ranker(model, warm_options=False), pools)
                results[f"{share:.0%}", codes].append(list(figures.values()))
    rows = [[*case, *(f"{mean:.3f}" for mean in np.mean(runs, axis=0))] for case, runs in results.items()]
    return Table(f"Cold ads, as means of {markets} markets", ["Synonyms", "Codes", *figures], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=2000)
    parser.add_argument("--synonyms", type=float, nargs="+", default=[0, 1])
    parser.add_argument("--markets", type=int, default=3)
    args = parser.parse_args()
    print(with_and_without(args.queries, args.synonyms, args.markets))
