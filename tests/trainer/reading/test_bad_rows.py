import csv

import polars as pl
import pytest

from cyp_model.errors import CypError
from cyp_trainer.reading import ReadOptions, read_ads, read_events, read_log
from tests.trainer.reading.files import contents, write

LISTS = 'query,ads,clicks,impressions,time\n"two\nlines",a,1,9,\n\n'
BAD_LISTS = {
    "q,a|a,0|0,5,": "in the list twice",
    "q,a||b,0,5,": "ad id is blank",
    "q,a|b|c,1|0,5,": "neither one total nor a count",
    "q,a,-1,5,": "clicks is not a whole number",
    "q,a,,5,": "clicks is blank",
    "q,a,1,1.000,": "impressions is not a whole number",
    "q,a,1,,": "no impressions, request_id or time",
    "q,a,0,,2024-01-01": "impressions is blank",
    "q,a,1,5,452": "not a known spelling of a time",
    "q,1.23457E+18,1,5,": "rounded",
    "q,,1,5,": "clicks but no ads",
    "q,r,a,1,5,x": "more cells",
    '"q,a,1,5,': "quote is not closed",
}
EVENTS = "request_id,query,position,ad_id,clicks\n" + "".join(f"{n},q,1,a,0\n" for n in range(9))
BAD_EVENTS = {
    "x,q,2,a,1\nx,q,3,b,1": "lacks the rows above",
    "y,q,1,a,0\ny,q,1,b,0": "two ads at one position",
    "z,q,1,a,0\nz,r,2,b,0": "differ in query",
    "v,q,1,a,0\nv,q,2,a,0": "in the list twice",
    "w,q,0,a,0\nw,q,1,b,0": "position outside",
    "u,q,2,b,maybe\nu,q,1,a,0": "clicks is not",
}


def skipping(tmp_path, **options):
    return ReadOptions(skip_bad_rows=True, bad_rows_file=tmp_path / "bad.csv", **options)


def skipped(tmp_path):
    with (tmp_path / "bad.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LISTS + "q,a|a,0|0,5,\n", "row 5: an ad is in the list twice: 'q,a|a,0|0,5,'"),
        (EVENTS + "x,q,3,b,1\n", "row 11: the request has only clicks"),
        (
            '{"query":"q","ads":["a"],"clicks":0,"impressions":2}\n\n{"query":\n',
            "row 3: the line is not a JSON",
        ),
    ],
)
def test_a_bad_row_stops_the_run(tmp_path, text, message):
    with pytest.raises(CypError) as error:
        read_log(write(tmp_path / "log", text))
    assert f"{tmp_path / 'log'}, {message}" in str(error.value)


def test_a_bad_parquet_row_is_found_in_its_file(tmp_path):
    row = {"query": "q", "ads": [1.0], "clicks": 1.0, "impressions": 5}
    write(tmp_path / "a.parquet", [row] * 3)
    assert contents(read_log(tmp_path)) == {("q", "1"): ([3], 15)}
    write(tmp_path / "b.parquet", [row, row | {"clicks": 0.5}])
    with pytest.raises(CypError, match=r"b\.parquet, row 2: clicks is not"):
        read_log(tmp_path)


def test_skipped_rows_are_counted_by_cause_and_written_out(tmp_path):
    warnings = []
    path = write(tmp_path / "log.csv", LISTS + "\n".join(BAD_LISTS) + "\nlast,a,1,9,\n")
    log = read_log(path, skipping(tmp_path, warn=warnings.append))
    assert contents(log) == {("two lines", "a"): ([1], 9), ("last", "a"): ([1], 9)}
    for number, (row, (text, cause)) in enumerate(zip(skipped(tmp_path), BAD_LISTS.items(), strict=True), 5):
        assert (row["row"], row["content"]) == (str(number), text)
        assert cause in row["cause"]
        assert log.source["skipped_rows"][row["cause"]] == 1
    assert sum(line.startswith("Rows skipped") for line in warnings) == len(BAD_LISTS)


def test_a_request_is_skipped_whole(tmp_path):
    log = read_log(write(tmp_path / "log.csv", EVENTS + "\n".join(BAD_EVENTS)), skipping(tmp_path))
    assert contents(log) == {("q", "a"): ([0], 9)}
    assert sum(log.source["skipped_rows"].values()) == 2 * len(BAD_EVENTS)
    for row, cause in zip(skipped(tmp_path)[::2], BAD_EVENTS.values(), strict=True):
        assert cause in row["cause"]


def test_one_command_has_one_file_of_bad_rows_and_overwrites_no_other(tmp_path):
    options = skipping(tmp_path)
    log = write(tmp_path / "log.csv", LISTS + "=cmd(),a,x,5,\n")
    read_log(log, options)
    read_ads(write(tmp_path / "ads.csv", "ad_id,title\n,nameless\n"), options)
    assert [row["content"] for row in skipped(tmp_path)] == ["'=cmd(),a,x,5,", ",nameless"]
    with pytest.raises(CypError, match="something other than bad rows"):
        read_log(log, ReadOptions(skip_bad_rows=True, bad_rows_file=log))


def test_a_second_reading_adds_the_bad_rows_that_only_it_meets(tmp_path):
    def table(name, bad_clicks, bad_propensity):
        rows = [{"request_id": f"{name}{n}", "ads": "a", "clicks": "0", "propensity": "1"} for n in range(3)]
        rows[bad_clicks]["clicks"] = "x"
        rows[bad_propensity]["propensity"] = "x"
        return pl.DataFrame(rows).with_columns(query=pl.lit("q"))

    tables = [table("a", 0, 1), table("b", 1, 0)]
    options = ReadOptions(skip_bad_rows=True, bad_rows_file=tmp_path / "bad.csv", trust_log=True)
    read_log(tables, options)
    read_events(tables, options.again())
    assert pl.read_csv(tmp_path / "bad.csv")["row"].to_list() == [1, 2, 2, 1]
