"""What allowing for late conversions is worth, on a simulated marketplace.

    python -m benchmarks.conversions [--requests N]

Each line is a model of the last days of the training period. It is judged on the test period's clicks.
"""

import argparse
from dataclasses import replace

import numpy as np
from scipy.special import rel_entr

from cyp_model import Ranker
from cyp_model.times import DAY
from cyp_trainer.clicklog import ClickLog, Conversions
from cyp_trainer.simulator import Marketplace
from cyp_trainer.train import train


def logged(shop: Marketplace, days: int, dated: bool) -> ClickLog:
    visits = shop.train
    times = np.asarray(visits.log.last_time)
    counts = np.isfinite(visits.conversion_time) * 1.0
    delays = visits.conversion_time - times[visits.log.lists.list_of_slot] if dated else np.nan
    end = int(times.max())
    values = np.nan_to_num(visits.conversion_value)
    conversions = Conversions(counts, values, np.where(counts, delays, 0), end if dated else None)
    return replace(visits.log, conversions=conversions).take(times > end - days * DAY)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=50_000)
    shop = Marketplace(requests=parser.parse_args().requests)
    clicked = shop.test.log.slot_clicks > 0
    truth = shop.test.conversion_truth[clicked]
    print("days  conversion_time  conversions  predicted / true  excess log loss")
    for days in (2, 7, 28):
        for dated in (False, True):
            model = train(logged(shop, days, dated), shop.train_ads)
            predicted = Ranker(model, warm_options=False).predict(shop.test.log.lists, shop.ads)
            rates = np.asarray(predicted.conversion_rates)[clicked]
            level = rates.sum() / truth.sum()
            excess = (rel_entr(truth, rates) + rel_entr(1 - truth, 1 - rates)).mean()
            count = model.manifest["conversions"]["count"]
            print(f"{days:4}  {dated!s:15}  {count:11,}  {level:16.3f}  {excess:15.4f}", flush=True)


if __name__ == "__main__":
    main()
