import gzip
import shutil

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cyp_model.errors import CypError
from cyp_trainer.reading import ReadOptions, read_ads, read_lists, read_log
from tests.trainer.reading.files import contents, per_ad, random_requests, reference, write

SUMS = [{"query": "café", "ads": ["a", "b"], "clicks": [3, 0], "impressions": 20}]


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(CypError, match="no such file"):
        read_log(tmp_path / "*.csv")


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_copy_counts_once_whatever_its_name_or_compression(tmp_path, suffix):
    log = write(tmp_path / f"log.{suffix}", SUMS)
    shutil.copy(log, tmp_path / "log (1)")
    (tmp_path / "backup=1").mkdir()
    for number in (1, 2):
        (tmp_path / "backup=1" / f"{number}.gz").write_bytes(gzip.compress(log.read_bytes(), mtime=number))
    write(tmp_path / f"same size.{suffix}", [SUMS[0] | {"clicks": [0, 3]}])
    notices = []
    read = read_log(tmp_path, ReadOptions(warn=notices.append))
    assert contents(read) == {("café", "a|b"): ([3, 3], 40)}
    assert len(read.source["inputs"]) == 2
    assert [notice.split(" (")[0] for notice in notices] == ["Files left out as copies of others: 3"]


def test_equal_files_of_two_partitions_are_no_copies(tmp_path):
    for device in ("mobile", "desktop"):
        write(tmp_path / f"device={device}" / "part.parquet", SUMS)
    assert read_log(tmp_path).impressions.tolist() == [20, 20]


def changed_content(whole):
    """Stored without compression, so that only the checksum shows the change."""
    return whole[:-8].replace(b"mobile", b"tablet") + whole[-8:]


DAMAGE = {
    "content": changed_content,
    "checksum": lambda whole: whole[:-8] + bytes(4) + whole[-4:],
    "length": lambda whole: whole[:-4] + bytes(4),
    "no trailer": lambda whole: whole[:-8],
    "half": lambda whole: whole[: len(whole) // 2],
    "second part cut": lambda whole: whole + whole[:40],
    "only the start": lambda whole: whole[:3],
}


@pytest.mark.parametrize(
    ("suffix", "read"), [("csv", read_log), ("jsonl", read_lists), ("parquet", read_ads)]
)
def test_a_damaged_gzip_is_refused(tmp_path, suffix, read):
    # The text is long, so that finding its header and its encoding does not reach the damage.
    rows = [row | {"note": "x" * 2000} for row in random_requests(700)]
    whole = gzip.compress(write(tmp_path / f"log.{suffix}", rows).read_bytes(), compresslevel=0)
    path = tmp_path / "log.gz"
    for damage in DAMAGE.values():
        path.write_bytes(damage(whole))
        with pytest.raises(CypError, match="the gzip file is damaged or cut short"):
            read(path)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_the_readers_take_tables(table):
    requests = random_requests(30)
    parts = [table(requests[:10]), table(per_ad(requests[10:]))]
    assert contents(read_log(parts)) == reference(requests)
    assert read_ads(table([{"Ad ID": 7, "title": "Kettle"}]))["7"].title == "Kettle"


def test_an_index_is_a_column_and_what_is_no_table_is_refused():
    assert list(read_ads(pd.DataFrame({"ad_id": ["a"], "title": ["x"]}).set_index("ad_id"))) == ["a"]
    with pytest.raises(CypError, match=r"the DataFrame cannot be read .*ad_id"):
        read_ads(pd.DataFrame({"ad_id": ["a", 1]}))
    with pytest.raises(CypError, match=r"^the DataFrame, row 2: an ad is in the list twice"):
        read_lists(pl.DataFrame({"query": ["q", "q"], "ads": ["a", "a|a"]}))
    with pytest.raises(CypError, match="A dict cannot be read"):
        read_log(SUMS)
