"""The bias of the off-policy estimates, and how often their intervals hold the truth, in simulation.

    python benchmarks/off_policy.py [--logs 100] [--impressions 8000] [--seed 0]

One model serves a marketplace's searches, and another is judged on what it served. Each log draws its
impressions from a large pool of served ones, with new clicks at the true rates.
"""

import argparse
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cyp_model import Ranker
from cyp_model.requests.decoding import build_request
from cyp_model.requests.messages import ComposeRequest, Explore, RankRequest
from cyp_model.schema import DEFAULT_SCHEMA
from cyp_trainer.evaluation import Table
from cyp_trainer.evaluation.off_policy import ShownSlots, estimate_by_list, estimate_by_slot
from cyp_trainer.simulator import Marketplace
from cyp_trainer.simulator.marketplace import KINDS_OF_USER
from cyp_trainer.train import train

DEPTH = 4
SEARCHES = 1_500
SERVINGS = 4  # of each search
POOL_RATE = 0.5  # The pool explores this often, and is thinned to a case's rate.
# The model that serves, the one that is judged, the route, and how the server explores.
CASES = {
    "Retrained, /v1/rank, exploring half": ("thin", "full", RankRequest, Explore(rate=0.5, within=1)),
    "Retrained": ("thin", "full", ComposeRequest, Explore()),
    "Retrained, no exploration": ("thin", "full", ComposeRequest, Explore(rate=0)),
    "Given own columns": ("plain", "full", ComposeRequest, Explore()),
    "A worse model": ("full", "thin", ComposeRequest, Explore()),
}


class Served(NamedTuple):
    """A row for each impression. Those of the slots are padded to DEPTH."""

    weight: np.ndarray  # how often a log draws it
    propensity: np.ndarray
    agrees: np.ndarray
    predicted: np.ndarray
    true_value: np.ndarray  # of the judged model's choice
    true_rates: np.ndarray
    ad_propensities: np.ndarray
    rates_as_shown: np.ndarray
    rates_as_chosen: np.ndarray
    positions_as_shown: np.ndarray
    positions_as_chosen: np.ndarray


def fit_models(shop):
    log = shop.train.log
    logs = {
        "full": log,
        "thin": log.take(np.arange(len(log)) % 4 == 0),
        "plain": replace(log, lists=replace(log.lists, schema=DEFAULT_SCHEMA, features={})),
    }
    return {name: Ranker(train(part, shop.train_ads), warm_options=False) for name, part in logs.items()}


def ranking(body, lists):
    fields = {name: value for name, value in body.items() if name not in ("candidates", "max_depth")}
    return build_request(RankRequest, **fields, lists=lists)


def padded(values, filler):
    return [*values, *[filler] * (DEPTH - len(values))]


def serve(shop, server, judged, route, explore):
    bodies = []
    shown = []
    chosen = []
    rows = []
    kept = explore.rate / POOL_RATE
    for search, body in enumerate(shop.requests(SEARCHES)):
        request = build_request(ComposeRequest, **body)
        if route is RankRequest:
            request = ranking(body, [body["candidates"][first : first + DEPTH] for first in range(4)])
        usual = server.answer(request).best.ads
        choice = judged.answer(request).best
        rates = dict(zip(choice.ads, choice.click_rates, strict=True))
        positions = dict(zip(choice.ads, body["positions"], strict=False))
        as_shown = {}
        request.explore = Explore(rate=POOL_RATE if kept else 0, within=explore.within)
        request.log = True
        for serving in range(SERVINGS if kept else 1):
            request.request_id = f"{search} {serving}"
            row = server.answer(request).log
            ads = tuple(row.ads)
            if ads not in as_shown:
                as_shown[ads] = judged.answer(ranking(body, [row.ads])).best.click_rates
            propensity = kept * row.propensity + (1 - kept) * (row.ads == usual)
            chances = kept * np.array(row.ad_propensities) + (1 - kept) * np.isin(ads, usual)
            bodies.append(body)
            shown.append(row.ads)
            chosen.append(choice.ads)
            rows.append(
                {
                    "weight": propensity / row.propensity,
                    "propensity": propensity,
                    "agrees": row.ads == choice.ads,
                    "predicted": choice.click_yield,
                    "ad_propensities": padded(chances, 1),
                    "rates_as_shown": padded(as_shown[ads], 0),
                    "rates_as_chosen": padded([rates.get(ad, 0) for ad in ads], 0),
                    "positions_as_shown": body["positions"],
                    "positions_as_chosen": padded([positions.get(ad, 0) for ad in ads], 0),
                }
            )
    return Served(
        true_value=shop.true_rates(bodies, chosen).sum(axis=1),
        true_rates=shop.true_rates(bodies, shown),
        **{name: np.array([row[name] for row in rows]) for name in rows[0]},
    )


def estimate(served, impressions, rng):
    """As `cyp evaluate` does: by list if the log can answer so, and else by slot."""
    picked = rng.choice(len(served.weight), impressions, p=served.weight / served.weight.sum())
    log = Served(*(column[picked] for column in served))
    clicks = 1.0 * (rng.random(log.true_rates.shape) < log.true_rates)
    by_list = estimate_by_list(clicks.sum(axis=1), log.propensity, log.agrees, log.predicted)
    if not by_list.obstacle:
        return by_list
    rates = (log.rates_as_shown, log.rates_as_chosen)
    by_slot = (clicks, log.ad_propensities, *rates, log.positions_as_shown, log.positions_as_chosen)
    slots = ShownSlots(np.arange(impressions).repeat(DEPTH), *(column.ravel() for column in by_slot))
    return estimate_by_slot(slots, log.predicted)


def summarise(served, logs, impressions):
    """Gains are shares of the logged clicks."""
    rng = np.random.default_rng(0)
    logged = served.weight @ served.true_rates.sum(axis=1)
    truth = served.weight @ served.true_value / logged - 1
    values = [estimate(served, impressions, rng) for _ in range(logs)]
    answered = [value for value in values if not value.obstacle]
    cells = [f"{truth:+.1%}", f"{served.weight @ served.predicted / logged - 1 - truth:+.1%}"]
    if not answered:
        return [*cells, "none", "", "", "", ""]
    gains = [value.figures["gain"].as_share_of(value.figures["logged"]) for value in answered]
    low, high = np.array([gain.interval for gain in gains]).T
    estimators = " or ".join(sorted({value.estimator for value in answered}))
    return [
        *cells,
        f"{len(answered)} {estimators}",
        f"{np.mean([value.figures['support'].value for value in answered]):.2f}",
        f"{np.mean([gain.value for gain in gains]) - truth:+.1%}",
        f"± {np.mean(high - low) / 2:.1%}",
        f"{np.mean((low <= truth) & (truth <= high)):.0%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=100)
    parser.add_argument("--impressions", type=int, default=8_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rows = []
    for users in KINDS_OF_USER:
        shop = Marketplace(200, args.seed, requests=20_000, max_depth=DEPTH, users=users)
        models = fit_models(shop)
        for case, (server, judged, route, explore) in CASES.items():
            served = serve(shop, models[server], models[judged], route, explore)
            rows.append((users, case, *summarise(served, args.logs, args.impressions)))
    columns = ("True gain", "Model's own bias", "Logs answered", "Support", "Bias", "Interval", "Covers")
    print(Table("", ("Users", "Case", *columns), rows))


if __name__ == "__main__":
    main()
