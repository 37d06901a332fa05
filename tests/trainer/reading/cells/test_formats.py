import gzip
import json
import zipfile
from datetime import datetime

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import feather, orc

from cyp_model.errors import CypError
from cyp_trainer.reading import ReadOptions, read_lists, read_log
from cyp_trainer.reading.inputs.charsets import encoding_of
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


def test_a_damaged_workbook_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["query", "ads", "clicks", "impressions"])
    book.active.append(["q", "a", 1, 97531])
    book.save(tmp_path / "whole.xlsx")
    path = tmp_path / "log.xlsx"
    with zipfile.ZipFile(tmp_path / "whole.xlsx") as whole, zipfile.ZipFile(path, "w") as uncompressed:
        for name in whole.namelist():
            uncompressed.writestr(name, whole.read(name))
    path.write_bytes(path.read_bytes().replace(b"97531", b"17531"))
    with pytest.raises(CypError, match="the workbook is damaged"):
        read_log(path)


@pytest.mark.parametrize("last", ["total,", "Total recall,", ",total-1", "Total,7"])
def test_a_last_list_is_not_taken_for_a_total(tmp_path, last):
    assert len(read_lists(write(tmp_path / "lists.csv", f"query,ads\nq,a\n{last}\n"))) == 2


def test_quotes_in_unquoted_tsv_are_text(tmp_path):
    path = write(tmp_path / "lists.tsv", 'query\tads\n"best" shoes\ta\n"open\tb\n12" pizza\tc\n')
    assert read_lists(path).queries == ['"best" shoes', '"open', '12" pizza']


TEXTS = {
    "cp1252": ["été à côté", "räksmörgås", "men’s shoes"],
    "cp1251": ["купить телефон", "красные туфли"],
    "gbk": ["北京酒店预订", "笔记本电脑"],
    "shift_jis": ["東京 ホテル", "ランニングシューズ"],
    "utf-8": ["BMW größe", "Ã©", "a+AGE-b"],
    "utf-16": ["北京酒店预订", "café"],
    "utf-16-le": ["shoes", "купить"],
    "utf-16-be": ["shoes"],
}


@pytest.mark.parametrize(
    ("encoding", "suffix"), [*((name, "csv") for name in TEXTS), ("gbk", "jsonl"), ("utf-16", "jsonl")]
)
def test_an_encoding_is_detected_and_named_unless_it_is_unicode(tmp_path, encoding, suffix):
    line = "{},a\n" if suffix == "csv" else '{{"query": "{}", "ads": ["a"]}}\n'
    queries = [f"plain {number}" for number in range(2000)] + TEXTS[encoding]
    text = "query,ads\n" * (suffix == "csv") + "".join(map(line.format, queries))
    path = tmp_path / f"lists.{suffix}"
    path.write_bytes(text.encode(encoding))
    notices = []
    assert read_lists(path, ReadOptions(warn=notices.append)).queries == queries
    assert ["--encoding" in notice for notice in notices] == [True] * (not encoding.startswith("utf"))


def test_windows_text_is_found_past_a_long_ascii_start(tmp_path):
    text = "query,ads\n" + f"{'q' * 999},a\n" * 2000 + "5 €,a\n"
    (tmp_path / "lists.csv").write_bytes(text.encode("cp1252"))
    assert read_lists(tmp_path / "lists.csv").queries[-1] == "5 €"


@pytest.mark.parametrize("note", ["x" * 2**21, "é" * 2**20 + "x"], ids=["ascii", "accents"])
def test_a_long_first_line_stays_utf_8(tmp_path, note):
    path = write(tmp_path / "lists.jsonl", f'{{"note": "{note}", "query": "café", "ads": ["a"]}}\n')
    assert read_lists(path).queries == ["café"]


def test_a_given_encoding_settles_legacy_text_and_spares_unicode(tmp_path):
    (tmp_path / "a.csv").write_bytes("query,ads\nчайник,a\n".encode("cp866"))
    write(tmp_path / "b.csv", "query,ads\ncafé,a\n")
    notices = []
    assert read_lists(tmp_path, ReadOptions(encoding="cp866", warn=notices.append)).queries == [
        "чайник",
        "café",
    ]
    assert not notices
    with pytest.raises(CypError, match=r"a\.csv: some of the text is not utf-8"):
        read_lists(tmp_path, ReadOptions(encoding="utf8"))
    for name in ("klingon", "hex"):
        with pytest.raises(CypError, match="is not known"):
            ReadOptions(encoding=name)


ROW = {"query": "q", "ads": ["a"], "clicks": 1, "impressions": 9}


@pytest.mark.parametrize(
    ("folder", "columns", "renames", "device"),
    [
        ("device=mobile", {}, {}, "mobile"),
        ("Device=smart%20tv/day=1", {}, {}, "smart tv"),
        ("device=__HIVE_DEFAULT_PARTITION__", {}, {}, ""),
        ("device=it's", {}, {}, "it's"),
        ("device=mobile", {"device": "tablet"}, {}, "tablet"),
        ("device=mobile", {"Device": "tablet"}, {}, "tablet"),
        ("device=mobile", {"os": "ios"}, {"device": "os"}, "ios"),
        ("os=ios", {}, {"device": "os"}, "ios"),
        ("query=x/clicks=7/impressions=all/ads=v2", {}, {}, ""),
    ],
)
def test_a_folder_supplies_only_a_column_that_the_file_lacks(tmp_path, folder, columns, renames, device):
    path = write(tmp_path / folder / "part.parquet", [ROW | columns])
    if renames:
        path.write_bytes(gzip.compress(path.read_bytes()))  # Then a copy is read, in another folder.
    log = read_log(tmp_path, ReadOptions(columns=renames))
    assert contents(log) == {("q", "a"): ([1], 9)}
    assert log.lists.context_values("device") == [device]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_folders_supply_columns_to_text_files_too(tmp_path, suffix):
    for device in ("mobile", "desktop"):
        write(tmp_path / "dt=2024-01-01" / f"device={device}" / f"part.{suffix}", [ROW])
    assert contents(read_log(tmp_path, ReadOptions(columns={"time": "dt"}))) == {
        ("q", "a", MIDNIGHT, device): ([1], 9) for device in ("mobile", "desktop")
    }


def test_one_json_array_is_read_unless_it_is_cut_short(tmp_path):
    text = json.dumps([ROW, ROW], indent=2)
    assert contents(read_log(write(tmp_path / "log.json", text))) == {("q", "a"): ([2], 18)}
    for end in (-1, -20):
        with pytest.raises(CypError, match="the JSON is damaged or cut short"):
            read_log(write(tmp_path / "log.json", text[:end]))


@pytest.mark.parametrize("save", [orc.write_table, feather.write_feather])
def test_orc_and_arrow_files_are_read(tmp_path, save):
    save(pa.Table.from_pylist([ROW]), tmp_path / "log")
    assert contents(read_log(tmp_path)) == {("q", "a"): ([1], 9)}


@pytest.mark.parametrize("title", ["", "A title\n"], ids=["by DuckDB", "by Python"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            [r'"27\" monitor"', r'"32\""', '""', r'"a\\b, \"c\",d"', r"e\f"],
            ['27" monitor', '32"', "", r'a\b, "c",d', r"e\f"],
        ),
        ([r'"27\""', r'"32\""'], ['27"', '32"']),
        (['"27\\" and\nsay \\"x\\", more"'], ['27" and\nsay "x", more']),
        ([r'"C:\"', r'"say ""a\""b"""', r'"\\x"'], ["C:\\", r'say "a\"b"', r"\\x"]),
    ],
    ids=["Spark", "Spark, only at the end", "Spark, over two lines", "not Spark"],
)
def test_quotes_may_be_escaped_as_spark_does(tmp_path, title, cells, expected):
    text = title + "query,ads\n" + "".join(f"{cell},a\n" for cell in cells)
    assert read_lists(write(tmp_path / "lists.csv", text)).queries == expected


def test_files_with_and_without_the_column_each_keep_their_own_value(tmp_path):
    write(tmp_path / "device=a" / "real.parquet", [ROW | {"device": "b"}])
    write(tmp_path / "device=c" / "part.parquet", [ROW])
    write(tmp_path / "device=d" / "part.parquet", [ROW])
    write(tmp_path / "bare.parquet", [ROW])
    assert read_log(tmp_path).lists.context_values("device") == ["", "b", "c", "d"]


def test_a_column_may_be_named_like_one_of_duckdbs_own(tmp_path):
    rows = [ROW | {"file_index": 7, "file_row_number": 7, "clicks": clicks} for clicks in (1, -1)]
    with pytest.raises(CypError, match=r"log\.parquet, row 2: clicks"):
        read_log(write(tmp_path / "log.parquet", rows))


def test_a_folder_does_not_change_the_shape_of_a_log(tmp_path):
    shown = {"request_id": 1, "query": "q", "position": 1, "ad_id": "a", "clicks": 0}
    assert contents(read_log(write(tmp_path / "ads=v2" / "part.parquet", [shown]))) == {("q", "a"): ([0], 1)}


@pytest.mark.parametrize("word", ["blåbær", "niño", "þór", "città", "crème brûlée", "£20", "søk", "preço"])
def test_one_western_word_is_not_taken_for_another_alphabet(tmp_path, word):
    (tmp_path / "lists.csv").write_bytes(f"query,ads\n{word},a\n".encode("cp1252"))
    assert encoding_of(tmp_path / "lists.csv", "lists.csv", ReadOptions()) == "cp1252"
