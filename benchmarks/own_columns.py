"""The default model beside a peer script's LightGBM, on logs of single requests with their own columns.

    python -m benchmarks.own_columns SLOT_PEER.py WORK [FOLDER=FEATURE,FEATURE ...]

A folder has train and test files with a row for each shown ad, and may have an ads file. Three simulated
marketplaces are always added. Each model is trained by `cyp train` and scored by `cyp score --slots`. WORK
keeps the simulated logs and the peer's rates, which take longest, for the next run.
"""

import argparse
import importlib.util
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from cyp_trainer.evaluation import Table
from cyp_trainer.simulator.marketplace import KINDS_OF_USER, SCHEMA

DRAWS = 300
SIMULATED = ["--shape", "marketplace", "--queries", 1000, "--impressions", 50, "--seed", 3]


def cyp(*arguments):
    return subprocess.check_output([sys.executable, "-m", "cyp_cli", *map(str, arguments)])


def find(folder, *stems):
    return next((path for stem in stems for path in folder.glob(f"{stem}.*")), None)


def ads_option(path):
    return ["--ads", path] if path else []


def our_rates(folder, features, tests):
    with TemporaryDirectory() as store:
        options = [*ads_option(find(folder, "ads")), "--feature", features, "--store", store]
        cyp("train", find(folder, "train"), *options, "--trust-log")  # In a log of choices, all have a click.
        options = [*ads_option(find(folder, "all_ads", "ads")), "--slots", "--store", store]
        return [
            pl.read_csv(cyp("score", test, *options), columns=["click_rate"]).to_series() for test in tests
        ]


def peer_rates(peer, folder, features, tests, cache):
    if not cache.exists():
        train = peer.read(find(folder, "train"), find(folder, "all_ads", "ads"))
        np.save(cache, peer.predict(train, pl.concat(tests, how="diagonal_relaxed"), features.split(",")))
    return np.split(np.load(cache), np.cumsum([len(test) for test in tests[:-1]]))


def ratio(ours, theirs):
    """Of two sums over the same units, with a paired 95% bootstrap interval."""
    rng = np.random.default_rng(0)
    drawn = (rng.integers(len(ours), size=len(ours)) for _ in range(DRAWS))
    low, high = np.quantile([ours[rows].sum() / theirs[rows].sum() for rows in drawn], (0.025, 0.975))
    return f"{ours.sum() / theirs.sum():.3f} [{low:.3f}, {high:.3f}]"


def excess_by_query(peer, test, rates):
    truth = test["truth"].to_numpy()
    excess = peer.losses(truth, rates) - peer.losses(truth, truth)
    return (
        test.with_columns(excess=excess).group_by("query").agg(pl.col("excess").sum()).sort("query")["excess"]
    )


def clicks_lost_by_search(fresh, rates):
    """The best list's true yield, less that of the list that is predicted to be best."""
    lists = (
        fresh.with_columns(rate=rates).group_by("search_id", "request_id").agg(pl.col("rate", "truth").sum())
    )
    lost = pl.col("truth").max() - pl.col("truth").get(pl.col("rate").arg_max())
    return lists.group_by("search_id").agg(lost=lost).sort("search_id")["lost"]


def measure(peer, folder, features, work):
    paths = [path for path in (find(folder, "test"), find(folder, "fresh")) if path]
    tests = [peer.read(path, find(folder, "all_ads", "ads")) for path in paths]
    ours = [rates.to_numpy() for rates in our_rates(folder, features, paths)]
    theirs = peer_rates(peer, folder, features, tests, work / f"{folder.name}.npy")
    test = tests[0]
    row = [folder.name, *(f"{peer.measure(test, side[0])['log_loss']:.5f}" for side in (ours, theirs))]
    row.append("{:+.5f} ± {:.5f}".format(*peer.difference(test, ours[0], theirs[0])))
    if "truth" in test.columns:
        row.append(ratio(*(excess_by_query(peer, test, side[0]).to_numpy() for side in (ours, theirs))))
    if len(tests) > 1:
        row.append(ratio(*(clicks_lost_by_search(tests[1], side[1]).to_numpy() for side in (ours, theirs))))
    print(*row, file=sys.stderr)
    return row + [""] * (6 - len(row))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("peer", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("logs", nargs="*", metavar="FOLDER=FEATURES")
    arguments = parser.parse_args()
    spec = importlib.util.spec_from_file_location("peer", arguments.peer)
    peer = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(peer)

    logs = dict(log.split("=") for log in arguments.logs)
    for users in KINDS_OF_USER:
        folder = arguments.work / users
        if not folder.exists():
            cyp("simulate", folder, *SIMULATED, "--users", users)
        logs[folder] = ",".join(column.name for column in SCHEMA.added)
    rows = [measure(peer, Path(folder), features, arguments.work) for folder, features in logs.items()]
    columns = [
        "Data",
        "Log loss",
        "LightGBM's",
        "Difference",
        "Excess, over LightGBM's",
        "Clicks lost, over LightGBM's",
    ]
    print(Table("", columns, rows))


if __name__ == "__main__":
    main()
