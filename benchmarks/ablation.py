"""What each group of feature families is worth, on validation splits of training logs.

    python -m benchmarks.ablation [FOLDER ...]

A folder has train.csv, with clicks by position, and may have ads.csv. Two simulated markets are always added.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import kl_div, rel_entr

from cyp_model import Ranker
from cyp_model.lists import NO_TIME
from cyp_trainer.evaluation import Estimate, Table
from cyp_trainer.evaluation.bootstrap import Bootstrap
from cyp_trainer.reading import read_ads, read_log
from cyp_trainer.settings import DEFAULT_FEATURES, Feature, Settings
from cyp_trainer.simulator import Market
from cyp_trainer.train import train

FOLDS = 5
HEAVY = 200  # impressions past which a list counts little more, or a few lists would decide everything
THIN = 100  # impressions of the query in training


class Run(NamedTuple):
    yields: np.ndarray
    deviance: np.ndarray  # of each list's slots, and of its share of its query's clicks; NaN if not held out
    slices: dict[str, np.ndarray]
    fit_seconds: float
    score_seconds: float


def validation_folds(log):
    """The latest fifth of a timed log. Otherwise half the queries are held out whole, and half by list."""
    lists = log.lists
    rng = np.random.default_rng(0)
    if (lists.time != NO_TIME).all():
        return [lists.time > np.quantile(lists.time, 0.8)]
    of_query = rng.integers(2 * FOLDS, size=len(lists.queries))[lists.query]
    fold = np.where(of_query < FOLDS, of_query, rng.integers(FOLDS, size=len(log)))
    return [fold == n for n in range(FOLDS if len(log) < 10_000 else 2)]


def validate(log, ads, features) -> Run:
    yields = np.zeros(len(log))
    deviance = np.full((2, len(log)), np.nan)
    fitting = 0.0
    scoring = 0.0
    slices = {name: np.zeros(len(log), bool) for name in ("Cold ad", "Unseen query", "Thin history")}
    for fold in validation_folds(log):
        past = log.take(~fold)
        held = log.take(fold)
        started = time.process_time()
        model = train(past, ads, Settings(features=features))
        fitting += time.process_time() - started
        ranker = Ranker(model, warm_options=False)
        lists = held.lists
        scoring += min(_seconds(ranker.score, lists) for _ in range(5))
        yields[fold], rates = ranker.score(lists)
        shown = held.impressions[lists.list_of_slot]
        clicks = held.slot_clicks
        by_slot = rel_entr(clicks, shown * rates) + rel_entr(shown - clicks, shown * (1 - rates))
        expected = yields[fold] * held.impressions
        expected *= (np.bincount(lists.query, held.clicks) / (np.bincount(lists.query, expected) + 1e-9))[
            lists.query
        ]
        losses = np.bincount(lists.list_of_slot, by_slot), kl_div(held.clicks, expected)
        deviance[:, fold] = 2 * np.array(losses) / (1 + held.impressions / HEAVY)
        history = np.bincount(past.lists.query, past.impressions, len(lists.queries))[lists.query]
        slices["Cold ad"][fold] = np.bincount(lists.list_of_slot, ranker.cold(lists.ad_ids)[lists.ad]) > 0
        slices["Unseen query"][fold] = history == 0
        slices["Thin history"][fold] = (history > 0) & (history < THIN)
    return Run(yields, deviance, slices, fitting, scoring)


def _seconds(function, *arguments) -> float:
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started


def _shown(estimate: Estimate) -> str:
    if estimate.interval is None:
        return "n/a"
    low, high = estimate.interval
    text = f"{100 * estimate.value:+.2f} ± {50 * (high - low):.2f}"
    return "0" if low == high == 0 else text if estimate.within_noise else f"**{text}**"


def ablate(name, log, ads) -> Table:
    default = validate(log, ads, DEFAULT_FEATURES)
    rows = []
    judged = ~np.isnan(default.deviance[0])
    bootstrap = Bootstrap(len(log.lists.queries))
    for feature in Feature:
        run = validate(log, ads, DEFAULT_FEATURES ^ {feature})
        if np.allclose(run.yields, default.yields, rtol=1e-4):
            continue
        change = run.deviance - default.deviance
        losses = [
            _shown(bootstrap.ratio(log.lists.query[part], change[k, part], default.deviance[k, part]))
            for k, part in [(0, judged), (1, judged), *((0, part) for part in default.slices.values())]
        ]
        costs = (run.fit_seconds / default.fit_seconds, run.score_seconds / default.score_seconds)
        switch = f"`--{'without' if feature in DEFAULT_FEATURES else 'with'} {feature}`"
        rows.append([switch, *losses, *(f"{cost:.1f}" for cost in costs)])
    columns = ["Change", "All lists", "Within query", *default.slices, "Fit time", "Score time"]
    return Table(f"### {name}", columns, rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="*", type=Path)
    folders = parser.parse_args().folders
    warm_up = Market(100)
    train(warm_up.train, warm_up.train_ads, Settings(features=frozenset(Feature)))
    for folder in folders:
        ads = read_ads(folder / "ads.csv") if (folder / "ads.csv").exists() else {}
        print(ablate(folder.name, read_log(folder / "train.csv"), ads), end="\n\n", flush=True)
    for name, market in (
        ("simulator", Market(8_000, seed=7)),
        ("simulator, with times and contexts", Market(300, seed=7, impressions=600, timed=True)),
    ):
        print(ablate(name, market.train, market.train_ads), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
