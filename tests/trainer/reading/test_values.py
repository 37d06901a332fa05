import duckdb
import pytest

from cyp_model.errors import CypError
from cyp_trainer.reading import ReadOptions, read_lists, values
from tests.trainer.reading.files import MIDNIGHT, write


def evaluate(sql, cells):
    rows = duckdb.execute(f"SELECT cell, {sql} FROM unnest(?) AS cells(cell)", [list(cells)]).fetchall()
    return dict(rows)


def test_spellings_of_counts():
    counts = {"3": 3, " 3.0": 3, "3,00": 3, "1,234": 1234, "1,000": 1000, "1,234.00": 1234, "1 234": 1234}
    counts |= {"1'234": 1234, "1.234.000": 1234000, "1.234,00": 1234, "1,23,456": 123456, "1.5E+3": 1500}
    counts |= {"TRUE": 1, "false": 0, "0.000": 0}
    counts |= dict.fromkeys(["1.000", "1.234", "2.5", "1,5", "-1", "0x10", "nan", "", "9" * 20])
    assert evaluate(values.count("cell", "VARCHAR"), counts) == counts


def test_spellings_of_amounts():
    amounts = {"19.9": 19.9, "19,90 €": 19.9, "$1,234.5": 1234.5, "1.234,5": 1234.5, "1\xa0234,5": 1234.5}
    amounts |= dict.fromkeys(["1,234", "free", "inf", ""])
    assert evaluate(values.amount("cell", "VARCHAR"), amounts) == amounts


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
            "202401021504",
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
