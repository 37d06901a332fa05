"""The default model beside a peer script's LightGBM, by that script's own measures.

    python -m benchmarks.quality PEER.py [FOLDER ...]

A folder has train.csv and test.csv, and may have fresh.csv, ads.csv and all_ads.csv. Two simulated markets
are always added. Each model is trained by `cyp train`, published to a real Redis, and asked over HTTP.
The peer script needs polars, scikit-learn and lightgbm.
"""

import argparse
import importlib.util
import json
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import msgspec
import numpy as np
import polars as pl

from benchmarks.speed.processes import cyp
from cyp_trainer.evaluation import Table
from cyp_trainer.reading import read_ads
from tests.processes.redis_server import RedisServer
from tests.processes.service import Service

DRAWS = 300


def existing(path: Path) -> Path | None:
    return path if path.exists() else None


def ask(client: httpx.Client, test: pl.DataFrame, ads: dict) -> tuple[np.ndarray, np.ndarray]:
    """Each list's yield, and whether it has a cold ad. One request a query, with the text of its ads."""
    rows = defaultdict(list)
    yields = np.empty(len(test))
    cold = np.empty(len(test), bool)
    for row, query, shown in test.select("list", "query", "ads").iter_rows():
        rows[query].append((row, shown))
    for query, own in rows.items():
        numbers, lists = map(list, zip(*own, strict=True))
        text = {ad: ads[ad] for shown in lists for ad in shown if ad in ads}
        body = msgspec.json.encode({"query": query, "lists": lists, "ads": text})
        answer = json.loads(client.post("/v1/rank", content=body).raise_for_status().content)
        yields[numbers] = answer["click_yields"]
        cold[numbers] = [not set(shown).isdisjoint(answer["cold_ads"]) for shown in lists]
    return yields, cold


def resamples(test: pl.DataFrame):
    """The rows of queries drawn with replacement, and a test in which each draw is a query of its own."""
    groups = test.group_by("query", maintain_order=True).agg("list")["list"]
    plain = test.drop("ads", "clicks")
    rng = np.random.default_rng(0)
    for _ in range(DRAWS):
        drawn = groups.gather(rng.integers(len(groups), size=len(groups)))
        rows = np.concatenate(drawn.to_numpy())
        yield rows, plain[rows].with_columns(query=np.repeat(np.arange(len(drawn)), drawn.list.len()))


def interval(value: float, draws: list[float], form: str) -> str:
    low, high = np.quantile(draws, (0.025, 0.975))
    return f"{value:{form}} [{low:{form}}, {high:{form}}]"


def compare(peer, name: str, test: pl.DataFrame, ours: np.ndarray, peers: dict) -> list[list[str]]:
    figures = {side: peer.measure(test, scores) for side, scores in {"cyp": ours, **peers}.items()}
    draws = [
        [peer.measure(drawn, scores[rows]) for scores in (ours, peers["lightgbm"])]
        for rows, drawn in resamples(test)
    ]
    table = []
    for key, label in (("regret", "regret"), ("rgcy", "RGCY@1"), ("rmse", "RMSE")):
        as_ratio = key != "rgcy"
        versus = [a[key] / b[key] if as_ratio else a[key] - b[key] for a, b in draws]
        mine, theirs, coec = (figures[side][key] for side in ("cyp", "lightgbm", "coec"))
        text = interval(mine / theirs, versus, ".3f") if as_ratio else interval(mine - theirs, versus, "+.3f")
        table.append([name, label, *(f"{figure:#.4g}" for figure in (mine, theirs, coec)), text])
    return table


def calibration(name: str, test: pl.DataFrame, ours: np.ndarray, cold: np.ndarray) -> list[str]:
    predicted, true = (values * test["impressions"].to_numpy() for values in (ours, test["truth"].to_numpy()))
    drawn = [rows for rows, _ in resamples(test)]
    cells = [name]
    for part in (~cold, cold):
        ratios = [(predicted * part)[rows].sum() / (true * part)[rows].sum() for rows in drawn]
        cells.append(interval(predicted[part].sum() / true[part].sum(), ratios, ".3f"))
    return cells


def measure(peer, folder: Path, store: str, comparisons: list, calibrations: list) -> None:
    ads = existing(folder / "ads.csv")
    all_ads = existing(folder / "all_ads.csv")
    options = ["--ads", ads] if ads else []
    cyp("train", folder / "train.csv", *options, "--store", store, "--name", folder.name)
    paths = [folder / "test.csv", folder / "fresh.csv"]
    tests = {path.stem: peer.read_lists(path) for path in paths if path.exists()}
    peers = peer.peer_scores(
        peer.read_lists(folder / "train.csv"), list(tests.values()), peer.read_ads(all_ads)
    )
    with Service(store, model_name=folder.name) as service, httpx.Client(base_url=service.url) as client:
        answers = [ask(client, test, read_ads(all_ads)) for test in tests.values()]
    for (part, test), theirs, (ours, cold) in zip(tests.items(), peers, answers, strict=True):
        comparisons += compare(peer, f"{folder.name} {part}", test, ours, theirs)
        if "truth" in test.columns:
            calibrations.append(calibration(f"{folder.name} {part}", test, ours, cold))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("peer", type=Path)
    parser.add_argument("folders", nargs="*", type=Path)
    arguments = parser.parse_args()
    comparisons = []
    calibrations = []
    spec = importlib.util.spec_from_file_location("peer", arguments.peer)
    peer = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(peer)
    with TemporaryDirectory() as work, RedisServer() as redis:
        for queries in (2_000, 20_000):
            arguments.folders.append(Path(work, f"simulator-{queries}"))
            cyp("simulate", arguments.folders[-1], "--queries", queries)
        for folder in arguments.folders:
            measure(peer, folder, redis.url, comparisons, calibrations)
    columns = ["Data", "Measure", "cyp-ranker", "LightGBM", "Two-step COEC", "Against LightGBM"]
    print(
        Table("", columns, comparisons),
        Table("", ["Data", "Warm lists", "Lists with a cold ad"], calibrations),
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
