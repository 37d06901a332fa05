"""How good composed lists are on the simulator: against brute force, and in true clicks.

python -m benchmarks.compose_quality
"""

import numpy as np

from cyp_model import Ranker
from cyp_model.errors import RequestError
from cyp_trainer.simulator import Market
from cyp_trainer.train import train
from tests.model.composing.brute_force import best_score

QUERIES = 2_000
DEPTH = 4
DRAWS = 1_000
POOLS = {12: 300, 20: 100}  # size: how many. Past 16 candidates the search attempts no proof.


def against_brute_force(ranker, market, rng):
    print(
        "| Candidates | Request | Pools | Optimum found | Mean loss | Said to be exact |\n" + "|---" * 6 + "|"
    )
    for size, count in POOLS.items():
        outcomes = {}
        for n in rng.choice(len(market.queries), count, replace=False):
            query = market.queries[n]
            pool = market.pool(query)
            related = [
                ad for ad in market.train_ads if market.ads[ad].category == market.ads[pool[0]].category
            ]
            pool = list(dict.fromkeys(pool + rng.permutation(related).tolist()))[:size]
            plain = {"query": query, "candidates": pool, "ads": {ad: market.ads[ad] for ad in pool}}
            revenue = {"objective": "revenue", "bids": {ad: market.bids[ad] for ad in pool}}
            rules = {"one_per_advertiser": True, "min_click_rate": 0.01, "pinned": {pool[1]: 2}}
            for name, options in {
                "Clicks": {},
                "Revenue": revenue,
                "Revenue, constrained": revenue | rules,
            }.items():
                request = plain | options | {"max_depth": DEPTH}
                best = best_score(ranker, request, market.ads)
                if best:
                    outcomes.setdefault(name, []).append(loss_and_exact(ranker, request, best))
        for name, results in outcomes.items():
            loss, exact = np.array(results).T
            found = np.mean(loss < 1e-9)
            print(f"| {size} | {name} | {len(loss)} | {found:.1%} | {loss.mean():.3%} | {exact.mean():.0%} |")


def loss_and_exact(ranker, request, best):
    try:
        response = ranker.compose(**request)
    except RequestError:
        return 1.0, False
    return max(0.0, 1 - (response.best.score or response.best.click_yield) / best), response.exact


def true_yields(ranker, market, rng):
    """Of the queries of the later period, each with its 12 eligible ads, weighted by their traffic."""
    lists = market.test.lists
    logged = {}
    shown = {}
    for n in range(len(lists)):
        logged.setdefault(lists.queries[lists.query[n]], []).append((n, lists.ads_of(n)))
    logged_truth = market.truth(lists).click_yields
    impressions = market.test.impressions

    def truth(query, ads):
        return market.truth(market.lists([(query, ads)])).click_yields[0]

    for query, rows in logged.items():
        pool = market.pool(query)
        indices = [n for n, _ in rows]
        ads = {ad: market.ads[ad] for ad in pool + [ad for _, ads in rows for ad in ads]}
        composed = ranker.compose(query, pool, ads, click_scores=True)
        by_rate = sorted(pool, key=composed.click_scores.get, reverse=True)
        picked = ranker.rank(query, [ads for _, ads in rows], ads).best.index
        for name, value in {
            "`/v1/compose`": truth(query, composed.best.ads),
            **{f"The top {n} by click score": truth(query, by_rate[:n]) for n in range(DEPTH, 0, -1)},
            "The logged list that `/v1/rank` picks": logged_truth[indices[picked]],
            "The best logged list, in hindsight": logged_truth[indices].max(),
            "The log's own mix of lists": np.average(logged_truth[indices], weights=impressions[indices]),
        }.items():
            shown.setdefault(name, []).append(value)

    traffic = np.array([impressions[[n for n, _ in rows]].sum() for rows in logged.values()])
    weights = traffic * rng.multinomial(len(traffic), np.full(len(traffic), 1 / len(traffic)), DRAWS)
    composed = np.array(shown["`/v1/compose`"])
    print("| List shown | True clicks per impression | Composing gains (95% interval) |\n|---|---|---|")
    for name, values in shown.items():
        low, high = np.quantile(weights @ composed / (weights @ values) - 1, [0.025, 0.975])
        gain = f"{traffic @ composed / (traffic @ values) - 1:+.1%} ({low:+.1%} to {high:+.1%})"
        print(f"| {name} | {np.average(values, weights=traffic):.4f} | {gain if low < high else ''} |")


def main():
    market = Market(QUERIES)
    rng = np.random.default_rng(0)
    ranker = Ranker(train(market.train, market.train_ads))
    against_brute_force(ranker, market, rng)
    print()
    true_yields(ranker, market, rng)


if __name__ == "__main__":
    main()
