import numpy as np
import pytest

from cyp_model.errors import CypError
from cyp_trainer.reading import ReadOptions, read_log
from tests.trainer.reading.files import MIDNIGHT, iso, write

ORDERS = ReadOptions(conversions="orders")
OUTCOMES = "clicks,orders,conversion_value,conversion_time\n"
HOUR = iso(MIDNIGHT + 3600)
DAY = iso(MIDNIGHT + 86400)
PER_AD = f"""request_id,time,query,position,ad_id,{OUTCOMES}
1,{MIDNIGHT},q,1,a,0,,,
1,{MIDNIGHT},q,2,b,0,0,0,
1,{MIDNIGHT + 5},,2,b,1,0,,
1,{MIDNIGHT + 3600},,2,b,0,1,"19,9",{HOUR}
2,{MIDNIGHT},q,1,a,0,1,7,{HOUR}
2,{MIDNIGHT},q,2,b,1,2,5,{DAY}
3,{MIDNIGHT},q,1,a,1,NULL,NA,NaT
3,{MIDNIGHT},q,2,b,0,0,,
4,{MIDNIGHT},q,1,a,0,0,,
4,{MIDNIGHT},q,2,b,0,0,,
"""
PER_LIST = f"""time,query,ads,{OUTCOMES}
{MIDNIGHT},q,a|b,0|1,0|1,|19.9,|{HOUR}
{MIDNIGHT},q,a|b,0|1,1|2,7|5,{HOUR}|{DAY}
{MIDNIGHT},q,a|b,1|0,0,0,
{MIDNIGHT},q,a|b,0,,,
"""


@pytest.mark.parametrize("text", [PER_AD, PER_LIST], ids=["per ad", "per list"])
def test_conversions_are_summed_by_slot_and_need_a_click(tmp_path, text):
    path = write(tmp_path / "log.csv", text)
    log = read_log(path, ORDERS)
    assert (log.impressions.tolist(), log.slot_clicks.tolist()) == ([4], [1, 2])
    expected = ([0, 2], [0, 5 + 19.9], [0, 3600 + 86400], MIDNIGHT + 86400)
    np.testing.assert_equal(tuple(log.conversions), expected)
    np.testing.assert_equal(log.take(np.array([0, 0])).conversions.counts, [0, 2, 0, 2])
    assert (log.counts()["conversions"], log.counts()["capped_conversions"]) == (2, 2)
    assert read_log(path).conversions is None


def test_values_and_times_that_the_log_lacks_are_unknown(tmp_path):
    log = read_log(
        write(tmp_path / "log.csv", "ad_id,clicks,impressions,orders\na,9,90,2\nb,0,9,0\n"), ORDERS
    )
    np.testing.assert_equal(tuple(log.conversions), ([2, 0], [np.nan, 0], [np.nan, 0], None))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ad_id,clicks\na,0\n", "no column for conversions"),
        ("ad_id,clicks,orders\na,0,0\na,1,some\n", "row 3: conversions is not a whole number"),
        ("ad_id,clicks,orders,conversion_time\na,0,0,\na,1,1,soon\n", "row 3: conversion_time is not"),
        ("query,ads,clicks,impressions,orders\nq,a|b,1|1,9,1\n", "conversions needs a value for each ad"),
        ("query,ads,clicks,impressions,orders\nq,a|b,2,9,1|0\n", "only a total"),
    ],
)
def test_conversions_that_cannot_be_placed_are_refused(tmp_path, text, message):
    with pytest.raises(CypError, match=message):
        read_log(write(tmp_path / "log.csv", text), ORDERS)


def test_a_late_conversions_row_on_the_top_ad_is_no_new_impression(tmp_path):
    rows = [(1, 0, 1, 0), (1, 7200, 0, 1), (2, 0, 0, 0)]
    text = "request_id,time,query,position,ad_id,clicks,orders\n"
    text += "".join(f"{name},{MIDNIGHT + time},q,1,a,{click},{order}\n" for name, time, click, order in rows)
    log = read_log(write(tmp_path / "log.csv", text), ORDERS)
    assert (log.impressions.tolist(), log.conversions.counts.tolist()) == ([2], [1])


def test_a_data_frames_floats_may_be_nan_or_zero(tmp_path):
    outcomes = [(1.0, 0.0, MIDNIGHT + 60.0), (np.nan, np.nan, np.nan), (0.0, 0.0, 0.0)]
    rows = [
        {
            "time": MIDNIGHT,
            "ad_id": n,
            "clicks": n < 2,
            "orders": orders,
            "conversion_value": value,
            "conversion_time": time,
        }
        for n, (orders, value, time) in enumerate(outcomes)
    ]
    log = read_log(write(tmp_path / "log.parquet", rows), ORDERS)
    np.testing.assert_equal(tuple(log.conversions), ([1, 0, 0], [0, 0, 0], [60, 0, 0], MIDNIGHT + 60))
