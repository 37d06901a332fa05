"""A WARP epoch of the paper preset beside lightfm-next's, at equal rank and example count, on one core.

    pip install lightfm-next
    python benchmarks/warp_epoch.py [--queries 49500] [--epochs 20]

The log is simulated, at the size of the paper's Table 2. An example is a list: for LightFM, the query and the
list's top ad. Our epoch is all of it: clicks, CTR regularisation, topical coding, priors and Omega.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from lightfm import LightFM
from scipy import sparse

from cyp_trainer.evaluation import Table
from cyp_trainer.paper.descent import Descent
from cyp_trainer.paper.examples import History
from cyp_trainer.paper.inputs import Inputs
from cyp_trainer.paper.settings import PaperSettings
from cyp_trainer.simulator import Market


def contenders(inputs: Inputs, settings: PaperSettings) -> dict[str, Callable[[float], object]]:
    history = History(inputs.pooled)
    lists = inputs.pooled.lists
    words = inputs.ad_words
    data = inputs.examples(inputs.pooled, history, settings.parts)
    ads = len(lists.ad_ids)
    top_ads = lists.ad[lists.starts[:-1]]
    shown = sparse.coo_matrix((np.ones(len(lists), "f4"), (lists.query, top_ads)), (len(lists.queries), ads))
    lengths = np.diff(words.starts)
    bags = sparse.csr_matrix((np.repeat(lengths.clip(1) ** -0.5, lengths), words.words, words.starts))
    features = sparse.hstack([sparse.eye(ads), bags], "csr", "f4")
    plain = LightFM(settings.rank, loss="warp", random_state=0)
    worded = LightFM(settings.rank, loss="warp", random_state=0)
    return {
        "cyp, paper preset": Descent(data, history.pairs(), inputs.coding, settings).epoch,
        "lightfm-next, ids alone": lambda _: plain.fit_partial(shown),
        "lightfm-next, ids and the ad's words": lambda _: worded.fit_partial(shown, item_features=features),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=49_500)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--json", type=Path, help="Also write our seconds, and those of the faster peer.")
    args = parser.parse_args()
    market = Market(args.queries)
    settings = PaperSettings()
    inputs = Inputs(market.train, market.train_ads, settings.rank, 0)
    epochs = contenders(inputs, settings)
    seconds: dict[str, list[float]] = {name: [] for name in epochs}
    for epoch in range(args.epochs + 1):
        for name, run in epochs.items():
            start = time.thread_time()
            run(1 - epoch / (args.epochs + 1))
            seconds[name].append(time.thread_time() - start)

    times = np.array(list(seconds.values()))[:, 1:]  # The first epoch compiles and allocates.
    if args.json:
        args.json.write_text(json.dumps({"ours": times[0].tolist(), "peer": times[1].tolist()}))
    rows = []
    for name, own in zip(seconds, times, strict=True):
        median, low, high = np.quantile(times[0] / own, (0.5, 0.1, 0.9))
        rows.append([name, f"{np.median(own) * 1000:.0f}", f"{median:.2f} [{low:.2f}, {high:.2f}]"])
    title = f"{len(inputs.pooled):,} examples, rank {settings.rank}, {args.epochs} interleaved epochs"
    columns = ["Trainer", "Median epoch, CPU ms", "Our time over its [10th, 90th percentile]"]
    print(Table(title, columns, rows))


if __name__ == "__main__":
    main()
