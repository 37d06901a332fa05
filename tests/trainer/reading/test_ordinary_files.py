from datetime import datetime

import duckdb
import openpyxl
import pytest

from cyp_model.errors import CypError
from cyp_trainer.reading import ReadOptions, read_lists, read_log, values
from tests.trainer.reading.files import MIDNIGHT, contents, write

CLEAN = "query,ads,clicks,impressions\ncafé,007|7,3|1,1234\nNA,1234567890123456789,0,3\n,7,1,5\ntotal,7,2,9\n"
EXPECTED = {
    ("café", "007|7"): ([3, 1], 1234),
    ("na", "1234567890123456789"): ([0], 3),
    ("", "7"): ([1], 5),
    ("total", "7"): ([2], 9),
}
VARIANTS = {
    "semicolons": CLEAN.replace(",", ";").replace("1234\n", "1,234\n").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n").encode(),
    "titles": ('Ad report\n"Jan 1, 2024 - Jan 31, 2024"\n\n' + CLEAN).encode(),
    "totals": (CLEAN + 'Total: search, --,7,"1,251"\nTotal,,7,1251\n\n').encode(),
    "dashes": CLEAN.replace("\n,", "\n --,").encode(),
    "headers": CLEAN.replace("query,ads", " Query ,ADS").encode(),
    "spaces": CLEAN.replace(",", ", ").replace("|", " | ").encode(),
    "trailing commas": CLEAN.replace("3\n", "3,,\n").encode(),
    "arrays": CLEAN.replace("007|7,3|1", '''"['007', '7']","[3.0, true]"''').encode(),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_the_clean_log(tmp_path, name):
    (tmp_path / "log.csv").write_bytes(VARIANTS[name])
    assert contents(read_log(tmp_path / "log.csv")) == EXPECTED


def test_a_clean_parquet_column_and_an_untidy_one_are_read_alike(tmp_path):
    shown = {"request_id": "r", "query": "q", "position": 1, "ad_id": "a", "clicks": 0}
    again = {"request_id": "r ", "query": None, "position": 1, "ad_id": " a", "clicks": 0}
    for rows in ([shown], [shown, again]):
        assert contents(read_log(write(tmp_path / "log.parquet", rows))) == {("q", "a"): ([0], 1)}


def test_columns_can_be_renamed(tmp_path):
    path = write(tmp_path / "log.csv", CLEAN.replace("query", "Search term").replace("impressions", "Impr."))
    options = ReadOptions(columns={"query": "search term", "impressions": "Impr.", "title": "Headline"})
    assert contents(read_log(path, options)) == EXPECTED


def test_a_workbook_is_read_from_the_sheet_with_the_log(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    noon = datetime(2024, 1, 1, 12)
    for row in [
        ["Report"],
        [],
        ["Time", "Query", "Ads", "Clicks"],
        [noon, 2012, 7, True],
        [noon, 2012, 7, 0.0],
    ]:
        sheet.append(row)
    book.save(tmp_path / "log.xlsx")
    assert contents(read_log(tmp_path / "log.xlsx")) == {("2012", "7", MIDNIGHT + 43200, ""): ([1], 2)}
    sheet.append([noon, "q", 1234567890123456789, 0])
    book.save(tmp_path / "log.xlsx")
    with pytest.raises(CypError, match="row 6: an ad id was rounded"):
        read_log(tmp_path / "log.xlsx")


@pytest.mark.parametrize("last", ["total,", "Total recall,", ",total-1", "Total,7"])
def test_a_last_list_is_not_taken_for_a_total(tmp_path, last):
    assert len(read_lists(write(tmp_path / "lists.csv", f"query,ads\nq,a\n{last}\n"))) == 2


def test_quotes_in_unquoted_tsv_are_text(tmp_path):
    path = write(tmp_path / "lists.tsv", 'query\tads\n"best" shoes\ta\n"open\tb\n12" pizza\tc\n')
    assert read_lists(path).queries == ['"best" shoes', '"open', '12" pizza']


def test_windows_text_is_found_past_a_long_ascii_start(tmp_path):
    (tmp_path / "lists.csv").write_bytes(
        ("query,ads\n" + f"{'q' * 999},a\n" * 2000 + "5 €,a\n").encode("cp1252")
    )
    assert read_lists(tmp_path / "lists.csv").queries[-1] == "5 €"


def test_text_rich_in_accents_or_in_another_script_is_read(tmp_path):
    path = tmp_path / "lists.csv"
    path.write_bytes(("query,ads\n" + "été à côté,1\nräksmörgås,2\n" * 50).encode("cp1252"))
    assert read_lists(path).queries == ["été à côté", "räksmörgås"]
    path.write_bytes(("query,ads\n" + "北京酒店预订,1\n" * 50).encode("gbk"))
    assert read_lists(path).queries == ["北京酒店预订"]


def evaluate(sql, cells):
    rows = duckdb.execute(f"SELECT cell, {sql} FROM unnest(?) AS cells(cell)", [list(cells)]).fetchall()
    return dict(rows)


def test_spellings_of_counts():
    counts = {"3": 3, " 3.0": 3, "3,00": 3, "1,234": 1234, "1,000": 1000, "1,234.00": 1234, "1 234": 1234}
    counts |= {"1'234": 1234, "1.234.000": 1234000, "1.234,00": 1234, "1,23,456": 123456, "1.5E+3": 1500}
    counts |= {"TRUE": 1, "false": 0, "0.000": 0}
    counts |= dict.fromkeys(["1.000", "1.234", "2.5", "1,5", "-1", "0x10", "nan", "", "9" * 20])
    assert evaluate(values.count("cell", "VARCHAR"), counts) == counts


def test_spellings_of_times():
    spellings = [
        *["2024-01-02T15:04:00Z", "2024-01-02 15:04", "2024-01-02T17:04:00.000+02:00", "2024-01-02T10:04-05"],
        *[
            "2024-01-02 15:04:00 UTC",
            "2024-01-02 20:34:00 +0530",
            "2024-01-02 15:04:00,000",
            "2024/01/02 15:04",
        ],
        *[
            "1/2/2024 3:04 PM",
            "01/02/24 15:04",
            "02.01.2024 15:04",
            "02-Jan-2024 15:04",
            "2 January 2024 15:04",
        ],
        *["Jan 2, 2024, 3:04:00 pm", "Tue, 02 Jan 2024 15:04:00 GMT", "02/Jan/2024:16:04:00 +0100"],
        *[
            "Tue Jan  2 15:04:00 UTC 2024",
            "January 2nd, 2024 at 3:04 PM",
            "20240102T150400Z",
            "20240102150400",
        ],
        *["1704207840", "1704207840.0", "1704207840000", "1704207840000000", "1704207840000000000"],
    ]
    moments = dict.fromkeys(spellings, 1704207840)
    moments |= dict.fromkeys(["2024-01-01", "20240101", "1/1/2024 12:00 AM", "Jan 1, 2024"], MIDNIGHT)
    moments |= {"1/1/2024 12:00 PM": MIDNIGHT + 43200, "45292.5": MIDNIGHT + 43200}
    moments |= dict.fromkeys(["2024-01-02 15:04 EST", "2024-02-30", "soon", "15:04"])
    assert evaluate(f"({values.time('cell', 'VARCHAR', 'mdy')}) // 1000000", moments) == moments


def test_day_and_month_are_never_guessed(tmp_path):
    path = write(tmp_path / "lists.csv", "query,ads,time\nq,a,02/01/2024\n")
    with pytest.raises(CypError, match=r"lists.csv.*02/01/2024.*--date-order"):
        read_lists(path)
    assert read_lists(path, ReadOptions(date_order="mdy")).time[0] == MIDNIGHT + 31 * 86400
    write(path, path.read_text() + "q,a,13/01/2024\n")
    assert read_lists(path).time[0] == MIDNIGHT + 86400
