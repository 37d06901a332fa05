from pathlib import Path

import pytest
from pyarrow import fs

from cyp_model.errors import CypError
from cyp_trainer import s3
from cyp_trainer.aggregation import aggregate
from cyp_trainer.reading import ReadOptions, read_ads, read_log
from tests.processes.s3_server import s3_server
from tests.trainer.reading.files import MIDNIGHT, contents, per_ad, random_requests, reference, write

SUMS = b"query,ads,clicks,impressions\nq,a,1,9\n"


@pytest.fixture(scope="module")
def client():
    with s3_server() as client:
        yield client


def put(client, objects):
    for key, content in objects.items():
        with client.open_output_stream(f"ads/{key}", compression=None) as stream:
            stream.write(content)


def stored(client, folder):
    found = client.get_file_info(fs.FileSelector(f"ads/{folder}", recursive=True))
    files = [info.path for info in found if info.is_file]
    return {key.removeprefix(f"ads/{folder}/"): client.open_input_file(key).read() for key in files}


def test_files_folders_and_globs_are_read_as_local_ones_are(client):
    put(client, {f"logs/device={device}/part 1.csv": SUMS for device in ("app", "web")})
    put(client, {"logs/_SUCCESS": b"done", "logs-2/part.csv": SUMS, "ads[1].csv": b"ad_id,title\na,Kettle\n"})
    for url in ("s3://ads/logs", "s3://ads/lo?s/**/*.csv"):
        assert read_log(url).lists.context_values("device") == ["app", "web"]
    assert read_ads("s3://ads/ads[1].csv")["a"].title == "Kettle"


def test_errors_and_bad_rows_name_the_url(client, monkeypatch):
    put(client, {"bad.csv": SUMS + b"q,b,x,9\n", "cut.gz": b"\x1f\x8b\x08"})
    options = ReadOptions(skip_bad_rows=True, bad_rows_file=Path("s3://ads/out/bad-rows.csv"))
    for _ in range(2):
        read_log("s3://ads/bad.csv", options)
    assert stored(client, "out")["bad-rows.csv"].count(b'"s3://ads/bad.csv",3,') == 2
    for url, message in {
        "s3://ads/none.csv": r"^s3://ads/none\.csv: no such file",
        "s3://nothing/log.csv": "^s3://nothing/log.csv: there is no such bucket",
        "s3://ads/cut.gz": r"^s3://ads/cut\.gz: the gzip file is damaged",
        "s3://ads/../../log.csv": "cannot be used",
    }.items():
        with pytest.raises(CypError, match=message):
            read_log(url)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(CypError, match=r"ACCESS_DENIED.*Check the bucket, the AWS credentials"):
        read_log("s3://ads/bad.csv")


def test_a_folder_of_days_counts_each_request_once_and_only_needed_days_are_fetched(client, tmp_path):
    requests = random_requests(60, days=2)
    early = [request for request in requests if request["time"] < MIDNIGHT + 86400]
    for name, rows in {"first": early, "second": requests}.items():
        put(client, {f"job/{name}.csv": write(tmp_path / "log.csv", per_ad(rows)).read_bytes()})
        summary = aggregate(["s3://ads/job"], Path("s3://ads/job/days"))
    assert summary.files[-1].path == "s3://ads/job/days/2024-01-02.parquet"
    assert contents(read_log("s3://ads/job/days")) == reference(requests)
    aggregate(["s3://ads/job/days"], Path("s3://ads/all.parquet"))
    assert contents(read_log("s3://ads/all.parquet")) == reference(requests)

    put(client, {"job/days/2024-01-01.parquet": b"PAR1, but never opened"})
    assert read_log("s3://ads/job/days", ReadOptions(since=MIDNIGHT + 86400)).impressions.sum() == 60 - len(
        early
    )


def test_of_two_runs_at_once_one_writes_nothing(client):
    with (
        pytest.raises(CypError, match="Another run is changing s3://ads/both"),
        s3.output_folder("s3://ads/both") as slow,
    ):
        with s3.output_folder("s3://ads/both") as quick:
            write(quick / "day", "quick")
        write(slow / "day", "slow")
    assert stored(client, "both") == {"day": b"quick"}


def test_the_next_run_finishes_one_that_was_interrupted(client, monkeypatch):
    put(client, {"cut/old": b"old", "cut/kept": b"kept", "cut/day": b"before"})
    with monkeypatch.context() as patch, s3.output_folder("s3://ads/cut") as folder:
        (folder / "old").unlink()
        write(folder / "day", "after")
        patch.setattr(s3, "_finish_uploads", lambda client, root: None)
    assert stored(client, "cut")["day"] == b"before"
    with pytest.raises(KeyError), s3.output_folder("s3://ads/cut") as folder:
        write(folder / "kept", "from a run that fails")
        raise KeyError
    assert stored(client, "cut") == {"day": b"after", "kept": b"kept"}
