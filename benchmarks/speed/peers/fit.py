"""LOG ADS OUTPUT: fits the LightGBM peer. It is built to be timed; its quality is not measured here."""

import pickle
import sys
from collections import defaultdict
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl

from benchmarks.speed.peers.trees import Request, Trees, words_of

TREES, FEATURES = 200, 40


def histories(slots: pl.DataFrame, *keys: str) -> dict:
    clicks, expected = pl.col("clicks").sum(), pl.col("expected").sum()
    rows = slots.group_by(keys).agg(ratio=(clicks + 2) / (expected + 2), expected=expected).iter_rows()
    if len(keys) == 1:
        return {row[0]: row[1:] for row in rows}
    nested = defaultdict(dict)
    for row in rows:
        nested[row[0]][row[1]] = row[2:]
    return dict(nested)


def main(log_path: str, ads_path: str, output: str) -> None:
    ads = {ad["ad_id"]: ad for ad in pl.read_csv(ads_path, infer_schema=False).iter_rows(named=True)}
    log = pl.read_csv(log_path, schema_overrides={"clicks": pl.String}).with_columns(
        pl.col("ads").str.split("|"), pl.col("clicks").str.split("|").cast(pl.List(pl.Int64))
    )
    # Histories come from half of the lists, or the trees would only read their own labels back.
    slots = log.gather_every(2).with_columns(position=pl.int_ranges(pl.col("ads").list.len()))
    rate = (pl.col("clicks").sum() / pl.col("impressions").sum()).over("position")
    slots = slots.explode("ads", "clicks", "position").with_columns(
        rate=rate,
        expected=rate * pl.col("impressions"),
        domain=pl.col("ads").replace_strict({ad_id: ad["domain"] for ad_id, ad in ads.items()}),
    )
    words = pl.DataFrame({"ads": list(ads), "word": [list(words_of(ad)) for ad in ads.values()]})
    by_word = histories(slots.select("ads", "clicks", "expected").join(words, "ads").explode("word"), "word")
    levels = (["query"], ["ads"], ["domain"], ["query", "ads"], ["query", "domain"])
    trees = Trees(
        slots.unique("position").sort("position")["rate"].to_numpy().astype(np.float32),
        *(histories(slots, *keys) for keys in levels),
        {word: ratio for word, (ratio, _) in by_word.items()},
    )
    trees.ads = {ad_id: trees.describe(ad_id, ad) for ad_id, ad in ads.items()}

    rest = log.gather_every(2, offset=1)
    rows = np.vstack([trees.features(Request(q, [ids])) for q, ids in rest.select("query", "ads").rows()])
    shown = rest["impressions"].to_numpy()
    data = lightgbm.Dataset(rows, rest["clicks"].list.sum().to_numpy() / shown, weight=shown)
    trees.booster = lightgbm.train({"learning_rate": 0.05, "verbose": -1, "num_threads": 1}, data, TREES)
    assert (trees.booster.num_trees(), trees.booster.num_feature()) == (TREES, FEATURES)
    Path(output).write_bytes(pickle.dumps(trees))


if __name__ == "__main__":
    main(*sys.argv[1:])
