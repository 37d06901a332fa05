"""LOG ADS FOLDER: fits and compiles the peer. It is built to be timed; its quality is not measured here."""

import pickle
import sys
from collections import defaultdict
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl

from benchmarks.speed.peers.trees import (
    DEPTH,
    FEATURES,
    AdNumbers,
    SentAd,
    Trees,
    TreesRequest,
    compiled,
    words_of,
)

TREES = 200
LEAVES = 31
_NUMBERS = list(AdNumbers.__struct_fields__)


def read_slots(path: str) -> pl.DataFrame:
    """A row for each of a list's first DEPTH ads, from a log of lists or one of single requests."""
    log = pl.read_csv(path, infer_schema=False)
    if "ads" in log.columns:
        log = log.with_row_index("request_id").with_columns(pl.col("ads", "clicks").str.split("|"))
        log = log.explode("ads", "clicks").rename({"ads": "ad_id"})
    else:
        log = log.with_columns(pl.col(_NUMBERS).cast(float).fill_null(0), impressions=pl.lit(1))
    log = log.with_columns(
        pl.col("clicks", "impressions").cast(int),
        rank=pl.int_range(pl.len()).over("request_id"),
        half=pl.col("request_id").rank("dense") % 2,
    )
    rate = (pl.col("clicks").sum() / pl.col("impressions").sum()).over("rank")
    return log.filter(pl.col("rank") < DEPTH).with_columns(rate=rate, expected=rate * pl.col("impressions"))


def histories(slots: pl.DataFrame, *keys: str) -> pl.DataFrame:
    expected = pl.col("expected").sum()
    return slots.group_by(keys).agg(lift=(pl.col("clicks").sum() + 2) / (expected + 2), expected=expected)


def history_by(slots: pl.DataFrame, key: str) -> dict[str, tuple]:
    return {row[0]: row[1:] for row in histories(slots, key).iter_rows()}


def tables(slots: pl.DataFrame, ads: dict[str, SentAd]) -> Trees:
    domains = {ad_id: ad.domain for ad_id, ad in ads.items()}
    words = pl.DataFrame({"ad_id": list(ads), "word": [list(words_of(ad)) for ad in ads.values()]})
    by_query = defaultdict(dict)
    for query, ad_id, lift, _ in histories(slots, "query", "ad_id").iter_rows():
        by_query[query][ad_id] = lift
    trees = Trees(
        position_rates=slots.unique("rank").sort("rank")["rate"].to_numpy().astype(np.float32),
        query_history=history_by(slots, "query"),
        ad_history=history_by(slots, "ad_id"),
        domain_history=history_by(slots.with_columns(pl.col("ad_id").replace_strict(domains)), "ad_id"),
        word_history=history_by(slots.join(words, "ad_id").explode("word"), "word"),
        query_ad_lift=dict(by_query),
        table=np.zeros((2 * len(ads), FEATURES), np.float32),
        bits=np.zeros(2 * len(ads), np.uint64),
    )
    for ad_id, ad in ads.items():
        trees.add(ad_id, ad)
    return trees


def request_of(shown: dict) -> TreesRequest:
    request = TreesRequest(shown["query"][0], [shown["ad_id"]])
    if _NUMBERS[0] in shown:
        for ad_id, *numbers in zip(shown["ad_id"], *(shown[name] for name in _NUMBERS), strict=True):
            request.ads[ad_id] = SentAd(features=AdNumbers(*numbers))
    return request


def fit(folder: Path, name: str, objective: str, rows: list[np.ndarray], counts: pl.DataFrame) -> None:
    shown = counts["impressions"].to_numpy()
    data = lightgbm.Dataset(np.vstack(rows), counts["clicks"].to_numpy() / shown, weight=shown)
    settings = {"objective": objective, "num_leaves": LEAVES, "learning_rate": 0.05, "verbose": -1}
    booster = lightgbm.train(settings | {"num_threads": 1}, data, TREES)
    assert (booster.num_trees(), booster.num_feature()) == (TREES, FEATURES)
    booster.save_model(folder / f"{name}.txt")
    compiled(folder, name)


def main(log_path: str, ads_path: str, folder: Path) -> None:
    texts = pl.read_csv(ads_path, infer_schema=False).select("ad_id", "title", "body", "domain").fill_null("")
    slots = read_slots(log_path)
    # Histories come from half of the lists, or the trees would only read their own labels back.
    trees = tables(slots.filter(half=0), {ad_id: SentAd(*text) for ad_id, *text in texts.iter_rows()})
    folder.mkdir()
    (folder / "tables.pickle").write_bytes(pickle.dumps(trees))

    lists = slots.filter(half=1).group_by("request_id", maintain_order=True).all()
    requests = list(map(request_of, lists.iter_rows(named=True)))
    counts = lists.select(pl.col("clicks").list.sum(), pl.col("impressions").list.first())
    fit(folder, "lists", "regression", list(map(trees.list_rows, requests)), counts)
    if _NUMBERS[0] in slots.columns:
        rows = [trees.candidate_rows(request, request.lists[0]) for request in requests]
        counts = lists.select("clicks", "impressions").explode("clicks", "impressions")
        fit(folder, "candidates", "binary", rows, counts)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
