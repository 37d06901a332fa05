"""The time, memory and quality of `cyp train` on simulated logs of single requests, beside its peers.

    python -m benchmarks.train WORK 200000 3000000 [--vw PYTHON] [--peer SLOT_PEER.py] [--spark 2,8,32]

WORK keeps the logs for the next run. `--vw` names a Python that has `vowpalwabbit`, which learns the same
features from its own text. `--peer` times that script's LightGBM. `--spark` also trains on a local cluster
of two executors, with each of these numbers of partitions.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pyspark
from scipy.special import expit, xlogy

from benchmarks.large_market import CATEGORY_FEATURES, NUMBER_FEATURES, POSITIONS, LargeMarket
from benchmarks.timing import timed
from cyp_model import Ranker
from cyp_trainer.evaluation import Table

FEATURES = ",".join(CATEGORY_FEATURES + NUMBER_FEATURES)
VW_LINE = """
    if(clicks > 0, '1', '-1') || ' |u ' || user_id || ' |s ' || segment || ' |q ' || replace(query, ' ', '_')
    || ' |a ' || ad_id || ' |b ' || brand || ' ' || campaign || ' |t ' || title || ' |p ' || position
    || format(' |n price:{:.3f} discount:{} rating:{:.1f} reviews:{:.2f} stock:{:.2f} score:{} pctr:{:.3f}',
        ln(price / 30), discount, rating - 4, ln(1 + reviews) - 4, stock / 12 - 1, retrieval_score,
        ln(pctr / (1 - pctr)) + 3)
"""
VW_RUN = "import sys, vowpalwabbit as vw; vw.Workspace(arg_list=sys.argv[1:], quiet=True).finish()"


def excess(test, rates):
    """The log loss above the truth's, with half the width of its 95% interval over requests."""
    truth = test["truth"].to_numpy().astype(float)
    losses = xlogy(truth, truth / rates) + xlogy(1 - truth, (1 - truth) / (1 - rates))
    by_request = losses.reshape(-1, len(POSITIONS)).mean(1)
    return f"{by_request.mean():.5f} ± {1.96 * by_request.std() / len(by_request) ** 0.5:.5f}"


def ours(log, work, test, partitions=None):
    options = ["--ads", work / "ads.parquet", "--feature", FEATURES]
    environment = {}
    if partitions:
        options += ["--engine", "spark", "--master", "local-cluster[2,1,2048]"]
        environment = {
            "PYSPARK_SUBMIT_ARGS": f"--conf spark.default.parallelism={partitions} pyspark-shell",
            "SPARK_HOME": str(Path(pyspark.__file__).parent),
            "SPARK_SCALA_VERSION": "2.13",
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_WORKER_DIR": str(work / "spark"),
        }
    with TemporaryDirectory() as store:
        cost = timed(
            [sys.executable, "-m", "cyp_cli", "train", log, *options, "--store", store], **environment
        )
        rates = Ranker.load(store).score(test.drop_columns(["truth", "clicks"]))
        return cost, excess(test, np.asarray(rates))


def vowpal_wabbit(log, work, test, python):
    """One pass. Writing its text is not timed."""
    with TemporaryDirectory(dir=work) as folder:
        for name, source in (("train", f"{log}/*"), ("test", work / "test.parquet")):
            rows = f"read_parquet('{source}') JOIN '{work / 'ads.parquet'}' USING (ad_id)"
            lines = f"SELECT {VW_LINE} FROM {rows} ORDER BY request_id, position"
            duckdb.sql(f"COPY ({lines}) TO '{folder}/{name}' (FORMAT csv, HEADER false, QUOTE '')")
        run = [python, "-c", VW_RUN]
        settings = ["--loss_function", "logistic", "-b", 24, "-l", 0.1, "-q", "qa", "-q", "sn"]
        cost = timed([*run, "-d", f"{folder}/train", *settings, "-f", f"{folder}/model"])
        timed([*run, "-d", f"{folder}/test", "-t", "-i", f"{folder}/model", "-p", f"{folder}/scores"])
        return cost, excess(test, expit(np.loadtxt(f"{folder}/scores")))


def lightgbm(log, work, test, script):
    with TemporaryDirectory(dir=work) as folder:
        pq.write_table(pq.read_table(log), f"{folder}/train.parquet")
        files = [f"{folder}/train.parquet", work / "test.parquet", "--ads", work / "ads.parquet"]
        return timed([sys.executable, script, *files, "--features", FEATURES]), "printed above"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", type=Path)
    parser.add_argument("sizes", nargs="+", type=int, metavar="REQUESTS")
    parser.add_argument("--vw")
    parser.add_argument("--peer")
    parser.add_argument("--spark", default="")
    arguments = parser.parse_args()
    work = arguments.work
    work.mkdir(parents=True, exist_ok=True)
    market = LargeMarket()
    test = market.test()
    pq.write_table(test, work / "test.parquet")
    pq.write_table(market.ads(), work / "ads.parquet")

    trainers = {"cyp train": (ours,)}
    trainers |= {f"Spark, {count} partitions": (ours, count) for count in arguments.spark.split(",") if count}
    if arguments.vw:
        trainers["Vowpal Wabbit"] = (vowpal_wabbit, arguments.vw)
    if arguments.peer:
        trainers["LightGBM"] = (lightgbm, arguments.peer)
    rows = []
    for requests in arguments.sizes:
        log = work / str(requests)
        if not log.exists():
            market.write(log, requests)
        for name, (train, *settings) in trainers.items():
            (seconds, cpu_seconds, memory), quality = train(log, work, test, *settings)
            rate = requests * len(POSITIONS) / seconds
            rows.append([f"{requests:,}", name, f"{seconds:.0f}", f"{cpu_seconds:.0f}", f"{rate:,.0f}"])
            rows[-1] += [f"{memory:.1f}", quality]
            print(*rows[-1], sep=" | ", file=sys.stderr)
    print(Table("", ["Requests", "Trainer", "Seconds", "CPU seconds", "Slots/s", "Peak GB", "Excess"], rows))


if __name__ == "__main__":
    main()
