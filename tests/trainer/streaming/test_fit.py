import os
import pickle
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyspark
import pytest

from cyp_model import Ranker
from cyp_model.errors import CypError
from cyp_model.features.families import Family
from cyp_model.kernels.hashing import keys_of
from cyp_model.kernels.index import find_all
from cyp_trainer import train as training
from cyp_trainer.gate import Gate, Refused
from cyp_trainer.large_log import LargeLog
from cyp_trainer.reading import ReadOptions, open_log_and_ads, read_log_and_ads
from cyp_trainer.reading.splitting import plan
from cyp_trainer.settings import Feature, Settings
from cyp_trainer.streaming import totals
from cyp_trainer.streaming.spark import read_on_spark
from cyp_trainer.train import train
from tests.builders import context, make_log
from tests.processes.spark import local_cluster
from tests.trainer.logistic.planted import DAY, clicked, fit, names, random_lists
from tests.trainer.reading.files import write
from tests.trainer.streaming.large_shop import LargeShop


@pytest.fixture(scope="module")
def large_shop(tmp_path_factory):
    return LargeShop(tmp_path_factory.mktemp("large"))


@pytest.fixture(scope="module")
def streamed(large_shop):
    with large_shop.limits():
        return large_shop.streamed(large_shop.log, conversions="conversions")


@pytest.fixture(scope="module")
def whole(large_shop):
    return read_log_and_ads(large_shop.log, large_shop.ads, large_shop.options(conversions="conversions"))


@pytest.fixture(scope="module")
def swept(large_shop, whole):
    return train(*whole, large_shop.settings)


@pytest.fixture
def always_streams(monkeypatch):
    monkeypatch.setattr(training, "MAX_SWEPT_SLOTS", 0)
    monkeypatch.setattr(training, "SUMMED", np.inf)


def test_a_streamed_log_gives_nearly_the_model_that_the_sweeps_give(large_shop, streamed, swept):
    excess, level = large_shop.judged(streamed)
    swept_excess, swept_level = large_shop.judged(swept)
    assert 0.4 < streamed.manifest["data"]["sample_share"] < 0.7
    assert excess < 1.3 * swept_excess  # Its slopes and curves are from only 25,000 slots.
    assert level == pytest.approx(swept_level, abs=0.04)
    assert streamed.manifest["conversions"]["count"] == swept.manifest["conversions"]["count"]
    assert streamed.manifest["volume"]["clicks"] == pytest.approx(swept.manifest["volume"]["clicks"], rel=0.1)


def test_its_counts_are_those_of_the_whole_log(streamed, swept):
    counted = dict(streamed.manifest["data"])
    del counted["sample_share"]
    assert counted == swept.manifest["data"]


def test_the_order_of_rows_and_files_changes_no_weight(large_shop, streamed, tmp_path):
    header, *rows = large_shop.log.read_text().splitlines(keepends=True)
    np.random.default_rng(0).shuffle(rows)
    for number in range(3):
        (tmp_path / f"{number}.csv").write_text("".join([header, *rows[number::3]]))
    with large_shop.limits():
        shuffled = large_shop.streamed(tmp_path, conversions="conversions")
    np.testing.assert_equal(shuffled.arrays, streamed.arrays)


def test_the_gate_passes_it_after_the_swept_model_and_stops_shuffled_clicks(large_shop, whole, swept):
    active = Ranker(swept, warm_options=False)
    options = large_shop.options(conversions="conversions")
    with large_shop.limits(), open_log_and_ads(large_shop.log, large_shop.ads, options) as (large, ads):
        gate = Gate(active)
        gate.check_log(large.sample, [])
        clicks = np.random.default_rng(0).permutation(large.sample.slot_clicks)
        totals = np.add.reduceat(clicks, large.sample.lists.starts[:-1])
        shuffled = replace(large, sample=replace(large.sample, slot_clicks=clicks, clicks=totals))
        with pytest.raises(Refused, match="shuffled"):
            train(shuffled, ads, large_shop.settings, gate)


def test_an_ad_that_the_sample_lacks_has_its_clicks_and_its_logged_value(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "CELLS_IN_MEMORY", 3000)
    rng = np.random.default_rng(0)
    ad = rng.integers(1500, size=6000)
    rows = {"request_id": np.arange(6000), "position": np.ones(6000, int), "ad_id": [f"a{n}" for n in ad]}
    rows |= {"stars": ad % 5, "clicks": (rng.random(6000) < 0.05 + 0.1 * (ad % 5)).astype(int)}
    pyarrow.csv.write_csv(pa.table(rows | {"query": ["q"] * 6000}), tmp_path / "log.csv")
    with open_log_and_ads(tmp_path / "log.csv", None, ReadOptions(features=["stars"])) as (large, ads):
        sampled = {large.sample.lists.ad_ids[n] for n in large.sample.lists.ad}
        ranker = Ranker(train(large, ads), warm_options=False)
    others = sorted({n for n in ad.tolist() if f"a{n}" not in sampled})[:500]
    answer = ranker.rank("q", [[f"a{n}"] for n in others])
    assert len(others) == 500
    assert not answer.cold_ads
    assert np.corrcoef(answer.click_yields, np.array(others) % 5)[0, 1] > 0.9


@pytest.mark.usefixtures("always_streams")
def test_the_held_out_days_are_learned_and_an_outage_is_not():
    rng = np.random.default_rng(0)
    shown = random_lists(rng, 3000, names("q", 10), names("a", 10))
    times = np.sort(rng.integers(120, size=3000)) * DAY // 4
    is_new = times >= 28 * DAY
    devices = [context(device="watch" if new and n % 2 else "phone") for n, new in enumerate(is_new)]

    def rate(n, query, ids, position):
        return 0 if times[n] // DAY == 9 else 0.1 * (1 + (ids[position] == "a0") + (is_new[n] and n % 2))

    ranker = fit(clicked(rng, shown, rate, 30, times=times, contexts=devices))
    yields = [
        ranker.rank("q0", [["a1"], ["a0"]], device=device).click_yields for device in ("phone", "watch")
    ]
    assert ranker.model.manifest["mended"]["outages"]
    assert yields[0] == pytest.approx([0.1, 0.2], rel=0.1)
    assert yields[1][0] == pytest.approx(0.2, rel=0.15)


@pytest.mark.usefixtures("always_streams")
def test_lists_with_only_a_total_are_streamed_too():
    rng = np.random.default_rng(0)
    log = clicked(
        rng, random_lists(rng, 1000, ["q"], names("a", 6)), lambda n, q, ids, p: 0.1 + 0.2 * (ids[p] == "a0")
    )
    totals_only = replace(log, slot_clicks=np.full(len(log.slot_clicks), np.nan))
    yields = fit(totals_only).rank("q", [["a1", "a2"], ["a0", "a2"]]).click_yields
    assert yields == pytest.approx([0.2, 0.4], rel=0.1)


@pytest.mark.usefixtures("always_streams")
def test_rare_keys_stay_within_the_limit_and_common_ones_stay(monkeypatch):
    monkeypatch.setattr(totals, "MAX_WEIGHTS", 300)
    monkeypatch.setattr(totals, "MAX_QUERIES", 300)
    rng = np.random.default_rng(0)
    queries = [f"rare{n}" if n % 2 else f"common{n % 10}" for n in range(4000)]
    model = fit(make_log([(query, ["a"], [rng.random() < 0.3], 1) for query in queries])).model
    keys = Family("query", ("query.id",)).keys(keys_of(sorted(set(queries))))
    has_weight = find_all(model.arrays["weight_index"], keys) >= 0
    assert has_weight[:5].all()
    assert has_weight.sum() <= 300
    assert (~Ranker(model, warm_options=False).unseen(sorted(set(queries)))).sum() <= 300


def test_a_title_that_was_written_after_the_clicks_teaches_nothing(tmp_path, monkeypatch):
    """Once the log has ended, the ads that did well are called bestsellers. Most are not in the sample."""
    monkeypatch.setattr(plan, "CELLS_IN_MEMORY", 800)
    snapshots = [
        {"ad_id": f"a{n}", "snapshot_date": "2024-01-01", "title": f"kettle w{n % 7}"} for n in range(1000)
    ]
    later = [row | {"snapshot_date": "2024-02-01", "title": "kettle bestseller"} for row in snapshots[::2]]
    rows = [
        {"time": "2024-01-02", "ad_id": f"a{n}", "impressions": 100, "clicks": 5 if n % 2 else 15}
        for n in range(1000)
    ]
    options = ReadOptions(catalogue=write(tmp_path / "catalogue.csv", snapshots + later))
    with open_log_and_ads(write(tmp_path / "log.csv", rows), None, options) as (large, ads):
        ranker = Ranker(train(large, ads), warm_options=False)
    cold = {"plain": {"title": "kettle"}, "praised": {"title": "kettle bestseller"}}
    plain, praised = ranker.rank("", [["plain"], ["praised"]], cold).click_yields
    assert large.sample.sample_share < 0.3
    assert praised == pytest.approx(plain, rel=0.1)


def test_what_needs_the_whole_log_says_so(whole):
    log, ads = whole
    large = LargeLog.in_memory(replace(log, source=log.source | {"sample_share": 0.5}), seed=0)
    with pytest.raises(CypError, match="too large for --preset paper, --with coec"):
        train(large, ads, Settings(features=frozenset([Feature.COEC])))


def test_a_cluster_that_loses_an_executor_learns_what_one_machine_does(
    large_shop, streamed, tmp_path, monkeypatch
):
    lessons = []
    run_job = pyspark.SparkContext.runJob

    def run_and_kill(context, rdd, task, partitions=None):
        """After the third round, an executor dies with its half of the parts."""
        if partitions == [6, 7]:
            os.kill(min(executors), signal.SIGKILL)
        results = run_job(context, rdd, task, partitions)
        lessons.extend(result for result in results if hasattr(result, "evidence"))
        return results

    with large_shop.limits(), local_cluster(tmp_path, {"spark.default.parallelism": "2"}) as engine:
        large, ads = read_on_spark(engine, [str(large_shop.log)], large_shop.ads, large_shop.options())
        executors = set(
            engine.session.sparkContext.parallelize(range(8), 8).map(lambda _: os.getppid()).collect()
        )
        monkeypatch.setattr(pyspark.SparkContext, "runJob", run_and_kill)
        on_cluster = train(large, ads, large_shop.settings)
        assert not Path(f"/proc/{min(executors)}").exists()

    assert len(executors) == 2
    assert len(lessons) == 20
    assert b"ClickLog" not in pickle.dumps(lessons)
    assert on_cluster.manifest["data"]["impressions"] == 12_000
    assert large_shop.judged(on_cluster)[0] < 1.1 * large_shop.judged(streamed)[0]
