"""On a real Spark with two executor processes."""

import os
from pathlib import Path

import pyspark
import pytest

from cyp_model.errors import CypError
from cyp_trainer.aggregation import aggregate
from cyp_trainer.aggregation.spark import open_spark
from cyp_trainer.reading import ReadOptions, read_log
from tests.trainer.reading.files import MIDNIGHT, contents, per_ad, random_requests, reference, write


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", str(Path(pyspark.__file__).parent))
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_WORKER_DIR", str(tmp_path_factory.mktemp("workers")))
        patch.setenv("PYSPARK_SUBMIT_ARGS", "--conf spark.ui.enabled=false pyspark-shell")
        with open_spark("local-cluster[2,1,1024]") as engine:
            yield engine


def test_spark_writes_what_one_machine_writes(spark, tmp_path):
    requests = random_requests(2000, days=2)
    events = per_ad(requests[:1500], first=0)
    events += events[:100]
    for number, suffix in enumerate(["csv", "parquet", "jsonl"]):
        write(tmp_path / "logs" / f"{number}.{suffix}", events[number::3])
    write(tmp_path / "logs" / "lists.tsv", requests[1500:])
    bad = "request_id,time,query,position,ad_id,clicks,cost\n\n"
    bad += f"x,{MIDNIGHT + 40000},q,1,a,0,\ny,never,q,0,a,0,\n"
    write(tmp_path / "logs" / "bad.csv", bad)
    results = []
    for name, engine in [("spark", spark), ("local", None)]:
        options = ReadOptions(skip_bad_rows=True, bad_rows_file=tmp_path / f"{name}.csv")
        summary = aggregate([str(tmp_path / "logs")], tmp_path / name, options, engine)
        assert contents(read_log(tmp_path / name)) == reference(requests)
        results.append(
            (summary.read, [file.lists for file in summary.files], options.bad_rows_file.read_text())
        )
    assert results[0] == results[1]
    assert sum(results[0][0]["skipped_rows"].values()) == 2
    executors = spark.session.sparkContext.parallelize(range(8), 8).map(lambda _: os.getppid()).collect()
    assert len(set(executors)) == 2


def test_urls_and_a_click_after_midnight(spark, tmp_path):
    header = "request_id,time,query,position,ad_id,clicks\n"
    one = write(tmp_path / "one.csv", header + f"1,{MIDNIGHT - 9},q,1,a,0\n")
    two = write(
        tmp_path / "two.csv", header + f"1,{MIDNIGHT + 50_000},q,1,a,1\n2,{MIDNIGHT + 50_000},q,1,a,0\n"
    )
    aggregate([str(one)], tmp_path / "out")
    summary = aggregate([two.as_uri(), two.as_uri()], tmp_path / "out", engine=spark)
    assert [(file.impressions, file.clicks) for file in summary.files] == [(1, 1), (1, 0)]
    assert summary.read["rows"] == 2


def test_a_bad_row_is_one_line(spark, tmp_path):
    log = write(tmp_path / "log.csv", "query,ads,clicks,impressions\nq,a,x,5\n")
    with pytest.raises(CypError, match=r"^\S+log\.csv, row 2: clicks"):
        aggregate([str(log)], tmp_path / "out", engine=spark)
