import pytest

from cyp_model.errors import CypError
from cyp_trainer.reading import ReadOptions, read_ads, read_lists, read_log
from tests.trainer.reading.files import contents, write

HEADER = "Campaign,query,ads,impressions,clicks,Currency\n"
FIRST = "Total,total gym,Kettles,200,9,EUR\n"
LAST = "Home,,Toasters,100,3,EUR\n"
REPORTS = {
    "words beside the figures": FIRST
    + LAST
    + 'Total: Search terms,,,300,12,EUR\nTotal: Account, --, --,"1,450",61,EUR\n',
    "in the query's column": FIRST + LAST + ",Total: Other search terms,,5,0,EUR\n,Total,,300,12,EUR\n",
    "in the ad's column": FIRST + ",,Subtotal,200,9,\n" + LAST + ",,Total,300,12,EUR\n",
    "subtotals": FIRST + "Total - Sport,,,200,9,EUR\n" + LAST + "Campaign total,,,100,3,EUR\n",
    "first": ",,Total,300,12,EUR\n" + FIRST + LAST,
    "no label": ",,,300,12,EUR\n" + FIRST + LAST,
    "German": FIRST + LAST + "Gesamt: Konto,,,300,12,EUR\n",
    "a copyright line": FIRST + LAST + "Total,,,300,12,\n\n©2025 Ads Inc. All rights reserved.\n",
}


@pytest.mark.parametrize("name", REPORTS)
def test_totals_are_left_out_and_counted(tmp_path, name):
    log = read_log(write(tmp_path / "report.csv", HEADER + REPORTS[name]))
    assert contents(log) == {("total gym", "Kettles"): ([9], 200), ("", "Toasters"): ([3], 100)}
    assert log.source["total_rows"] == len(REPORTS[name].split("\n")) - 3 - REPORTS[name].count("\n\n")


def test_data_that_looks_like_a_total_is_kept(tmp_path):
    rows = "x,Total,,7,0,EUR\nx,,Total - Oil,50,2,EUR\n" + FIRST + "x,total,,5,0,EUR\n"
    assert read_log(write(tmp_path / "report.csv", HEADER + rows)).impressions.sum() == 262
    ads = "ad_id,impressions,clicks\na,100,3\nTotal - Oil,50,1\n"
    assert read_log(write(tmp_path / "report.csv", ads)).lists.ad_ids == ["Total - Oil", "a"]
    assert len(read_lists(write(tmp_path / "lists.csv", "query,ads\nTotal: x,\nq,a\n"))) == 2
    assert list(read_ads(write(tmp_path / "ads.csv", "ad_id,title\na,b\nTotal,Motor oil\n"))) == [
        "Total",
        "a",
    ]


def test_a_row_with_no_ad_that_is_no_sum_is_bad_and_keeps_its_number(tmp_path):
    path = write(tmp_path / "report.csv", HEADER + FIRST + "Subtotal,,,200,9,\n,,,50,2,EUR\n" + LAST)
    with pytest.raises(CypError, match="row 4: there are clicks but no ads"):
        read_log(path, ReadOptions())
