"""On a real Spark with two executor processes, each with the memory that 3g leaves a core out of four."""

import os
import pickle

import pyspark
import pytest

from cyp_model.errors import CypError
from cyp_trainer.aggregation import aggregate, spark_tasks
from cyp_trainer.reading import ReadOptions, read_log
from cyp_trainer.reading.workspace import Workspace
from tests.processes.spark import local_cluster
from tests.trainer.aggregation.logs import NEXT, assert_same_log, one_day, request, run, stored, without_ids
from tests.trainer.reading.files import MIDNIGHT, contents, per_ad, random_requests, reference, write
from tests.trainer.reading.loading.test_features import NAMED, as_slots, searches


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with local_cluster(
        tmp_path_factory.mktemp("workers"), {"spark.executor.pyspark.memory": "768m"}
    ) as engine:
        yield engine


def test_spark_writes_what_one_machine_writes(spark, tmp_path):
    requests = random_requests(2000, days=2)
    events = per_ad(requests[:1500], first=0)
    events += events[:100]
    for number, suffix in enumerate(["csv", "parquet", "jsonl"]):
        write(tmp_path / "logs" / f"{number}.{suffix}", events[number::3])
    write(tmp_path / "logs" / "lists.tsv", requests[1500:])
    bad = "request_id,time,query,position,ad_id,clicks,cost\n\n"
    bad += f"x,{MIDNIGHT},q,0,a,0,\nx,{MIDNIGHT},q,1,a,0,\ny,never,q,0,a,0,\n"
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
    assert sum(results[0][0]["skipped_rows"].values()) == 3
    executors = spark.session.sparkContext.parallelize(range(8), 8).map(lambda _: os.getppid()).collect()
    assert len(set(executors)) == 2


def test_no_request_goes_to_the_driver(spark, tmp_path, monkeypatch):
    received = []
    collect = pyspark.RDD.collect

    def recording(rdd):
        received.append(collect(rdd))
        return received[-1]

    first = one_day(3000)
    late = request("late", NEXT - 9000, [0, 0])
    run(tmp_path / "out", write(tmp_path / "one.csv", [*first, late]))
    second = one_day(3000, day=1, seed=1)
    click = late | {"time": NEXT + 50_000, "clicks": [0, 1]}
    log = write(tmp_path / "two.csv", [*second, click, *first[-9:]])
    queries = []
    execute = Workspace.run
    monkeypatch.setattr(pyspark.RDD, "collect", recording)
    monkeypatch.delattr(pyspark.RDD, "toLocalIterator")
    monkeypatch.setattr(Workspace, "run", lambda work, sql: queries.append(sql) or execute(work, sql))

    run(tmp_path / "out", log, engine=spark)

    assert 0 < len(pickle.dumps(received)) < 6000
    assert not any(".requests.parquet" in sql for sql in queries)
    assert stored(tmp_path / "out") == reference([*first, *second, late | {"clicks": [0, 1]}])


def test_urls_keep_their_partition_columns_and_count_once(spark, tmp_path):
    rows = [{"time": MIDNIGHT, "query": "q", "ads": ["a"], "clicks": [0], "impressions": 1}]
    logs = tmp_path / "my logs"
    for folder in ("device=smart tv", "device=a%2Fb", "device=a%2Fb/copy"):
        write(logs / folder / "part.parquet", rows)
    out = logs / "sums.parquet"
    write(out, rows)
    run(out, f"file://{logs}", f"file://{logs}", engine=spark)
    assert stored(out) == reference([rows[0] | {"device": device} for device in ("smart tv", "a/b")])


def test_one_file_of_sums_counts_no_overlap_twice_and_notices_reach_the_user(spark, tmp_path):
    rows = without_ids(one_day(60))
    morning = write(tmp_path / "morning.csv", rows[:40])
    morning.write_bytes(morning.read_text().encode("cp1252"))
    notices = []
    options = ReadOptions(warn=notices.append)
    with pytest.raises(CypError, match="may repeat a part of"):
        run(
            tmp_path / "x.parquet",
            morning,
            write(tmp_path / "b.csv", rows[30:]),
            engine=spark,
            options=options,
        )
    assert "morning.csv is not UTF-8" in notices[0]


def test_features_positions_and_conversions_are_kept(spark, tmp_path):
    rows = [row | {"orders": row["clicks"], "bucket": row["position"]} for row in as_slots(searches(), "")]
    rows += [row | {"request_id": f"{row['request_id']} again"} for row in rows]
    logs = [write(tmp_path / "a.csv", rows[::2]), write(tmp_path / "b.parquet", rows[1::2])]
    options = ReadOptions(features=[*NAMED.features, "bucket"], conversions="orders")
    outputs = [tmp_path / "days", tmp_path / "one.parquet"]
    for out in outputs:
        run(out, *logs, engine=spark, options=options)
    assert_same_log(logs, outputs, options)


def test_a_task_that_dies_after_writing_and_is_tried_again_counts_once(spark, tmp_path, monkeypatch):
    def draft_and_die_once(work, parcels, **arguments):
        from cyp_trainer.aggregation.spark_tasks import draft  # On an executor, this is the real one.

        drafted, faulty = draft(work, parcels, **arguments)
        task = pyspark.TaskContext.get()
        if task.partitionId() == task.attemptNumber() == 0:
            (tmp_path / "first attempt").write_text(str(len(drafted.files)))
            raise RuntimeError("the executor is lost")
        return drafted, faulty

    monkeypatch.setattr(spark_tasks, "draft", draft_and_die_once)
    requests = one_day(80)
    logs = [write(tmp_path / "a.csv", requests[:40]), write(tmp_path / "b.csv", without_ids(requests[40:]))]
    run(tmp_path / "out", *logs, engine=spark)
    assert int((tmp_path / "first attempt").read_text()) > 0
    assert stored(tmp_path / "out") == reference(requests)


def test_a_bad_row_is_one_line(spark, tmp_path):
    log = write(tmp_path / "log.csv", "query,ads,clicks,impressions\nq,a,x,5\n")
    with pytest.raises(CypError, match=r"^\S+log\.csv, row 2: clicks"):
        aggregate([str(log)], tmp_path / "out", engine=spark)
