"""What composing loses when it is not exact: in its lists, in its prices, and in what a bidder can count on.

python -m benchmarks.compose_bounded
"""

import numpy as np

from benchmarks.compose_workload import ShopWorkload
from cyp_model.auction.price_rules import Choices, second_price_values, vcg_values
from cyp_model.composing.assignment import fill_by_assignment
from cyp_model.composing.moves import fits, slide, worth
from cyp_model.composing.objective import objective_of
from cyp_model.composing.rules import OPEN, rules_of
from cyp_model.jit import kernel
from cyp_model.requests.decoding import build_request
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.requests.messages import ComposeRequest
from cyp_model.scoring.lists import new_scorer, score_all, score_list_of
from tests.model.composing.brute_force import orders_of

FALSE_BIDS = np.array([0.5, 0.7, 0.85, 0.95, 1, 1.05, 1.15, 1.4, 2])  # as shares of the true one
ROUNDING = 1e-9
CONSTRAINTS = {
    "no constraint": {},
    "one per advertiser": {"one_per_advertiser": True},
    "a minimum click rate": {"min_click_rate": 0.03},
}


def print_heading(*names):
    print(f"\n| {' | '.join(names)} |\n" + "|---" * len(names) + "|")


def encode(ranker, body):
    request = build_request(ComposeRequest, **body)
    encoded = EncodedRequest(ranker.snapshot, request, [request.candidates], is_pool=True)
    return encoded, new_scorer(ranker.snapshot.arrays, *encoded.ads)


@kernel
def _climb_thoroughly(scorer, rules, ads):
    """Scores every replacement, swap and slide, with no estimate and no limit, until none helps."""
    best = worth(scorer, rules, ads)
    before = -np.inf
    while best > before:
        before = best
        for slot in range(len(ads)):
            trials = [ads.copy()]
            for ad in rules.free:
                if fits(rules, ads, slot, ad):
                    trials.append(ads.copy())
                    trials[-1][slot] = ad
                    trials.append(trials[-1].copy())
                    slide(rules, trials[-1], slot, len(ads) - 1)
            for end in range(len(ads)):
                trials.append(ads.copy())
                slide(rules, trials[-1], slot, end)
                trials.append(ads.copy())
                trials[-1][slot] = ads[end]
                trials[-1][end] = ads[slot]
            for trial in trials:
                tried = worth(scorer, rules, trial)
                if tried > best:
                    best = tried
                    ads[:] = trial


def thorough_list(ranker, body):
    """The best list if every depth is climbed with every candidate tried in every slot, and its score."""
    encoded, scorer = encode(ranker, body)
    bids = objective_of(encoded).bids
    rules = rules_of(encoded, encoded.request, bids, None)
    found = []
    for depth in range(1, rules.max_depth + 1):
        ads = np.zeros(depth, np.int64)
        fill_by_assignment(scorer, rules, ads, np.zeros(depth))
        _climb_thoroughly(scorer, rules, ads)
        score = score_list_of(ranker.snapshot.boxed, encoded.ads, ads).rates @ bids[ads]
        found.append((score, encoded.ids_of(ads)))
    return max(found)


def lists(workload):
    print_heading("Candidates", "Slots", "Predicted revenue lost", "True revenue lost (95% interval)")
    for pool_size, depth, count in [(40, 4, 300), (200, 4, 300), (40, 20, 100), (200, 20, 60)]:
        requests = list(workload.requests(count, pool_size, depth))
        composed = [workload.ranker.compose(**request).best for request in requests]
        scores, thorough = zip(
            *(thorough_list(workload.ranker, request) for request in requests), strict=True
        )
        predicted = 1 - sum(best.score for best in composed) / sum(scores)
        reference = true_revenues(workload.shop, requests, thorough)
        ours = true_revenues(workload.shop, requests, [best.ads for best in composed])
        losses = (reference - ours) / reference.mean()
        noise = 1.96 * losses.std() / len(losses) ** 0.5
        print(f"| {pool_size} | {depth} | {predicted:.2%} | {losses.mean():.1%} ± {noise:.1%} |")


def true_revenues(shop, requests, shown):
    answers = zip(requests, shown, shop.true_rates(requests, shown), strict=True)
    return np.array([rates[: len(ads)] @ [body["bids"][ad] for ad in ads] for body, ads, rates in answers])


def exact_prices(ranker, body, best):
    """Both rules' prices against every list, with `best` as the winner."""
    encoded, scorer = encode(ranker, body)
    width = body["max_depth"]
    winner = np.array([[encoded.ids.index(ad) for ad in best.ads]])
    bids = objective_of(encoded).bids
    rules = rules_of(encoded, encoded.request, bids, None)
    ads = []
    rates = []
    for orders in [winner, *(orders_of(range(encoded.ad_count), depth) for depth in range(1, width + 1))]:
        count, depth = orders.shape
        flat_rates = score_all(scorer, orders.ravel().astype(np.int64), np.arange(count + 1) * depth)[1]
        own_rates = flat_rates.reshape(count, depth)
        allowed = np.diff(np.sort(rules.groups[orders])).all(1) & (own_rates.min(1) >= rules.min_click_rate)
        padding = ((0, 0), (0, width - depth))
        ads.append(np.pad(orders[allowed], padding, constant_values=OPEN))
        rates.append(np.pad(own_rates[allowed], padding))
    choices = Choices(np.concatenate(ads), np.concatenate(rates))
    zeros = np.zeros(len(best.ads))
    return {
        "second_price": second_price_values(choices, bids, zeros),
        "vcg": np.minimum(vcg_values(choices, bids, zeros, True), bids[winner[0]]),
    }


def prices(workload):
    print_heading(
        "24 candidates, 4 slots", "Slots", "Exact price", "Mean error", "Charged in all, against exact"
    )
    slots = {}
    for plain in workload.requests(100, 24, 4):
        for name, constraint in CONSTRAINTS.items():
            request = plain | constraint
            shown = workload.ranker.compose(**request).best
            for rule, exact in exact_prices(workload.ranker, request, shown).items() if shown.ads else ():
                best = workload.ranker.compose(**request, auction={"rule": rule}).best
                rows = slots.setdefault(f"`{rule}`, {name}", [])
                rows += zip(best.click_rates, best.prices, exact, strict=True)
    for name, rows in slots.items():
        rates, ours, exact = np.array(rows).T
        errors = abs(ours - exact)
        figures = f"{np.mean(errors < ROUNDING):.0%} | {errors.sum() / exact.sum():.1%}"
        print(f"| {name} | {len(rows)} | {figures} | {rates @ ours / (rates @ exact) - 1:+.1%} |")


def outcomes_of_false_bids(ranker, request, ad):
    """For each of FALSE_BIDS, the ad's click rate and its price under `vcg`."""
    outcomes = np.zeros((len(FALSE_BIDS), 2))
    for outcome, share in zip(outcomes, FALSE_BIDS, strict=True):
        bids = request["bids"] | {ad: share * request["bids"][ad]}
        best = ranker.compose(**request | {"bids": bids}, auction={"rule": "vcg"}).best
        if ad in best.ads:
            slot = best.ads.index(ad)
            outcome[:] = best.click_rates[slot], best.prices[slot]
    return outcomes.T


def properties(workload):
    print_heading(
        "Candidates", "Slots", "Raises with fewer clicks", "Bidders whom a false bid pays", "Their gain"
    )
    rng = np.random.default_rng(0)
    truthful = FALSE_BIDS.tolist().index(1)
    for pool_size, depth in [(12, 4), (50, 4), (200, 4), (200, 20)]:
        falls = []
        gains = []
        values = []
        for request in workload.requests(60, pool_size, depth):
            ad = str(rng.choice(workload.ranker.compose(**request).best.ads))
            rates, paid = outcomes_of_false_bids(workload.ranker, request, ad)
            falls.extend(np.diff(rates) < -ROUNDING)
            if paid[truthful] > 0:  # A price of 0 was clipped.
                profits = rates * (request["bids"][ad] - paid)
                gains.append(profits.max() - profits[truthful])
                values.append(rates[truthful] * request["bids"][ad])
        gain = sum(gains) / sum(values)
        paying = np.mean(np.array(gains) > ROUNDING)
        print(f"| {pool_size} | {depth} | {np.mean(falls):.1%} | {paying:.1%} | {gain:.2%} |")


def main():
    workload = ShopWorkload()
    lists(workload)
    prices(workload)
    properties(workload)


if __name__ == "__main__":
    main()
