import csv
import io
import json

import numpy as np
import pytest

from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.lists import NO_TIME
from cyp_trainer.reading import ReadOptions, read_ads, read_events, read_lists, read_log, write_scores
from tests.builders import make_lists
from tests.trainer.reading.files import MIDNIGHT, iso, write


def rows_of(lists):
    return [(lists.queries[lists.query[row]], lists.ads_of(row)) for row in range(len(lists))]


def test_ads_keep_their_ids_and_blanks_are_none(tmp_path):
    text = "Ad ID,Title,Ad group,Cost\n007,null, --,1\n7,,12,2\n7,,12,3\nTotal,,,6\n"
    assert read_ads(write(tmp_path / "ads.csv", text)) == {"007": Ad(title="null"), "7": Ad(ad_group="12")}
    assert read_ads(write(tmp_path / "ads.parquet", [{"ad_id": 7, "account": 3.0}])) == {"7": Ad(account="3")}
    assert read_ads(None) == {}


def test_an_ad_described_in_two_ways_is_refused(tmp_path):
    with pytest.raises(CypError, match="row 3: an earlier row describes"):
        read_ads(write(tmp_path / "ads.csv", "ad_id,title\na,One\na,Other\n"))


def test_lists_come_in_input_order_with_raw_queries(tmp_path):
    text = f"request_id,query,ads,device,time\n1,Zoo  A,b|a,Mobile,{MIDNIGHT + 1}\n1,Zoo  A,,,\n1,ant,a,,\n"
    lists = read_lists(write(tmp_path / "lists.csv", text))
    assert rows_of(lists) == [("Zoo  A", ["b", "a"]), ("Zoo  A", []), ("ant", ["a"])]
    assert [lists.contexts[code] for code in lists.context] == [
        ("", "Mobile", ""),
        ("", "", ""),
        ("", "", ""),
    ]
    assert lists.time.tolist() == [MIDNIGHT + 1, NO_TIME, NO_TIME]
    events = "request_id,query,position,ad_id\n9,z,2,b\n1,y,1,c\n9,z,1,a\n"
    assert rows_of(read_lists(write(tmp_path / "events.csv", events))) == [("z", ["a", "b"]), ("y", ["c"])]


@pytest.mark.parametrize("ads", ["a|b", " a | b", '"[""a"",""b""]"', "a|b "])
def test_clean_and_untidy_lists_are_read_alike(tmp_path, ads):
    lists = read_lists(write(tmp_path / "lists.csv", f"query,ads\nq,b\nq,\n,b\nq,{ads}\n"))
    assert rows_of(lists) == [("q", ["b"]), ("q", []), ("", ["b"]), ("q", ["a", "b"])]


@pytest.mark.parametrize(
    "row", ["q,a|b|a,", "q,a|,", "q,a,soon", "q,1E+18,", "q," + "|".join("abcdefghijka") + ","]
)
def test_a_bad_list_is_found_among_clean_ones(tmp_path, row):
    with pytest.raises(CypError, match="row 3: "):
        read_lists(write(tmp_path / "lists.csv", f"query,ads,time\nq,b|a,\n{row}\nq,a,\n"))


def test_no_lists_give_a_header(tmp_path):
    stream = io.BytesIO()
    write_scores(read_lists(write(tmp_path / "lists.csv", "query,ads\n")), np.zeros(0), stream)
    assert stream.getvalue() == b"query,ads,click_yield\n"


def test_scores_round_trip_and_text_is_no_formula():
    lists = make_lists([("=1+1", ["-a", "-b"]), ('say "hi",\nthen', []), (" @x", ["b", "-a"])])
    yields = np.array([0.1 + 0.2, 0, 1e-9 / 3])
    stream = io.BytesIO()
    write_scores(lists, yields, stream)
    _, *rows = csv.reader(io.StringIO(stream.getvalue().decode()))
    assert [row[:2] for row in rows] == [["'=1+1", "'-a|-b"], ['say "hi",\nthen', ""], ["' @x", "b|-a"]]
    assert [float(row[2]) for row in rows] == yields.tolist()


def test_events_have_each_slots_first_click_time(tmp_path):
    rows = [
        (2, 1, "a", 0, ""),
        (1, 2, "b", 1, MIDNIGHT + 9),
        (1, 2, "b", 1, MIDNIGHT + 2.5),
        (1, 1, "a", 0, ""),
    ]
    text = "".join(f"{r},{MIDNIGHT + r},Q,{p},{ad},{c},{t}\n" for r, p, ad, c, t in rows)
    events = read_events(
        write(tmp_path / "log.csv", "request_id,time,query,position,ad_id,clicks,click_time\n" + text)
    )
    assert rows_of(events.log.lists) == [("q", ["a", "b"]), ("q", ["a"])]
    assert events.log.lists.time.tolist() == [MIDNIGHT + 1, MIDNIGHT + 2]
    assert events.log.slot_clicks.tolist() == [0, 1, 0]
    np.testing.assert_equal(events.click_time, [np.nan, MIDNIGHT + 2.5, np.nan])


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_a_responses_log_is_a_row(tmp_path, suffix):
    decisions = [
        {
            "lists": [["a", "b"], []],
            "bids": {"a": 1.5, "b": 2.0},
            "objective": "revenue",
            "model_version": "12e3",
        },
        {"candidates": ["c", "A"], "bids": {"c": 1.0, "d/'": 2.0}, "constraints": {"max_depth": 2}},
    ]
    blank = dict.fromkeys(decisions[0] | decisions[1])
    shown = [
        {"ads": ["a", "b"], "clicks": [0, 1], "propensity": 0.25},
        {"ads": ["c"], "clicks": [0], "propensity": 1.0},
    ]
    rows = [
        {"request_id": f"r{n}", "time": iso(MIDNIGHT + n), "query": "q"} | shown[n] | blank | decisions[n]
        for n in (0, 1)
    ]
    if suffix == "csv":
        rows = [
            {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in row.items()} for row in rows
        ]
    path = write(tmp_path / f"log.{suffix}", rows)
    events = read_events(path)
    assert [events.decision(row) for row in (0, 1)] == decisions
    assert events.propensity.tolist() == [0.25, 1]
    assert read_log(path).source["ignored_columns"] == []


def test_counts_are_not_events(tmp_path):
    with pytest.raises(CypError, match="holds counts"):
        read_events(write(tmp_path / "log.csv", "query,ads,clicks,impressions\nq,a,1,5\n"))


def test_lists_of_several_files_keep_their_order_without_the_skipped_ones(tmp_path):
    write(tmp_path / "in" / "1.parquet", [{"query": "one", "ads": ["a"]}])
    write(tmp_path / "in" / "2.csv", "query,ads\ntwo,a\nbad,a|a\nthree,b\n")
    options = ReadOptions(skip_bad_rows=True, bad_rows_file=tmp_path / "bad.csv")
    assert rows_of(read_lists(tmp_path / "in", options)) == [("one", ["a"]), ("two", ["a"]), ("three", ["b"])]
