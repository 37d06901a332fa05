import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cyp_cli.reading import log_and_ads
from cyp_model.errors import CypError
from cyp_trainer.reading import ReadOptions, read_ads, read_lists, read_log
from tests.trainer.reading.files import contents, write

FORMATS = ["csv", "jsonl", "parquet"]
SUMS = {"query": "q", "ads": ["a"], "clicks": 1, "impressions": 9}


def write_nested(path, rows):
    """CSV holds nested cells as JSON text."""
    if path.suffix == ".csv":
        rows = [{k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in r.items()} for r in rows]
    return write(path, rows)


def mapped(**columns):
    return ReadOptions(columns=columns)


SEARCHES = [
    {
        "id": 1,
        "search": {"text": "kettle", "page.kind": "grid"},
        "items": [{"ad": {"id": 9007199254740993}, "hit": True}, {"ad": {"id": 7}, "hit": False}],
    },
    {"id": 2, "search": {"text": '{"a": 1}'}, "items": [{"ad": {"id": 7}, "hit": False}]},
    {"id": 3, "search": {"text": None}, "items": []},
]
NESTED = {"request_id": "id", "query": "search.text", "ads": "items.ad.id", "clicks": "items.hit"}


@pytest.mark.parametrize("suffix", FORMATS)
def test_dotted_names_reach_through_structs_and_lists(tmp_path, suffix):
    path = write_nested(tmp_path / f"log.{suffix}", SEARCHES)
    assert contents(read_log(path, mapped(**NESTED))) == {
        ("kettle", "9007199254740993|7"): ([1, 0], 1),
        ('{"a": 1}', "7"): ([0], 1),
        ("", ""): ([], 1),
    }
    for ours, theirs, message in [
        ("ads", "items.ad", "items.ad holds objects"),
        ("query", "items.hit", "holds lists"),
        ("device", "search.txet", "No file has the column 'search.txet'"),
    ]:
        with pytest.raises(CypError, match=message):
            read_lists(path, mapped(**{"query": "id", "ads": "id", ours: theirs}))


def test_an_item_without_the_field_does_not_shift_the_others(tmp_path):
    items = [{"id": "a"}, {"id": "b", "clicks": 1}]
    path = write(tmp_path / "log.jsonl", [{"request_id": 1, "query": "q", "items": items}])
    with pytest.raises(CypError, match="row 1: clicks is not a whole number"):
        read_log(path, mapped(ads="items.id", clicks="items.clicks"))


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_items_give_positions_and_features_too(tmp_path, suffix):
    items = [{"id": "a", "at": 1, "price": 2.5}, {"id": "b", "at": 4, "price": 7.0}]
    path = write(tmp_path / f"lists.{suffix}", [{"query": "q", "items": items}])
    options = ReadOptions(columns={"ads": "items.id", "position": "items.at"}, features=["items.price"])
    lists = read_lists(path, options)
    assert (lists.position.tolist(), lists.features["items.price"].values.tolist()) == ([0, 3], [2.5, 7])


def test_a_map_is_reached_by_its_keys_and_a_name_may_hold_a_dot(tmp_path):
    tags = pa.array([[("os", "ios")]], pa.map_(pa.string(), pa.string()))
    table = pa.Table.from_pylist([SUMS | {"geo.city": "oslo"}]).append_column("tags", tags)
    pq.write_table(table, tmp_path / "log.parquet")
    log = read_log(tmp_path, mapped(device="tags.os", location="geo.city"))
    assert log.lists.contexts == [("", "ios", "oslo")]
    with pytest.raises(CypError, match=r"No file has the column 'tags\.so'"):
        read_log(tmp_path, mapped(device="tags.so"))


@pytest.mark.parametrize("suffix", FORMATS)
def test_several_columns_are_joined_as_text_and_else_fill_blanks(tmp_path, suffix):
    ads = [
        {"ad_id": "a", "H 1": "Steel kettles", "H 2": "Order today", "brand": "", "seller": 7},
        {"ad_id": "b", "H 1": " ", "H 2": "Free returns", "brand": "acme", "seller": 8},
    ]
    read = read_ads(
        write(tmp_path / f"ads.{suffix}", ads), mapped(title=["H 1", "H 2"], account=["brand", "seller"])
    )
    assert [(ad.title, ad.account) for ad in read.values()] == [
        ("Steel kettles Order today", "7"),
        ("Free returns", "acme"),
    ]


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_list_of_texts_is_joined(tmp_path, suffix):
    path = write_nested(
        tmp_path / f"ads.{suffix}", [{"ad_id": "a", "lines": [{"text": "A b"}, {"text": "C"}]}]
    )
    assert read_ads(path, mapped(title="lines.text"))["a"].title == "A b C"


def test_a_mapping_that_matches_in_no_file_is_refused(tmp_path):
    ads = write(tmp_path / "ads.csv", "ad_id,Headline 1,Headline 2,Description\na,b,c,d\n")
    with pytest.raises(
        CypError, match=r"'Descripton', which was given for body\. Did you mean 'Description'"
    ):
        read_ads(ads, mapped(body="Descripton"))
    with pytest.raises(CypError, match="'Headlin 2'"):
        read_ads(ads, mapped(title=["Headline 1", "Headlin 2"]))
    old = write(tmp_path / "logs" / "old.csv", [SUMS])
    for read in (read_log, read_lists):
        with pytest.raises(CypError, match="'Search term'"):
            read(old, mapped(query="Search term"))
    write(tmp_path / "logs" / "new.csv", [SUMS | {"os": "ios"}])
    assert len(read_log(tmp_path / "logs", mapped(device="os", ad_id="sku", title="Headline 1"))) == 2


def test_training_refuses_a_mapping_for_a_file_that_was_not_given(tmp_path):
    log = str(write(tmp_path / "log.csv", [SUMS]))
    for ours in ("title", "ad_id"):
        with pytest.raises(CypError, match=f"--column {ours}=... matches no column"):
            log_and_ads([log], None, mapped(**{ours: "Theirs"}))


def test_standing_mappings_spare_files_that_have_our_names(tmp_path):
    options = ReadOptions(columns={"query": "term", "device": "os"}, standing_columns=["query", "device"])
    assert len(read_log(write(tmp_path / "ours.csv", [SUMS]), options)) == 1
    with pytest.raises(CypError, match="'os'"):
        read_log(write(tmp_path / "theirs.csv", [SUMS | {"term": "t", "system": "ios"}]), options)


def test_an_ad_groups_name_may_hold_a_separator(tmp_path):
    report = 'query,Ad group,clicks,impressions\nk,Kettles | Exact,4,90\nt,"[Brand] Toasters, all",3,70\n'
    log = read_log(write(tmp_path / "report.csv", report + "Total: all,,7,160\n"), mapped(ads="Ad group"))
    assert sorted(log.lists.ad_ids) == ["Kettles | Exact", "[Brand] Toasters, all"]
    with pytest.raises(CypError, match="pass --column ad_id='Targeting'"):
        read_log(
            write(tmp_path / "report.csv", report.replace("Ad group", "Targeting")), mapped(ads="Targeting")
        )
    lists = write(tmp_path / "lists.csv", "query,Ad group,clicks,impressions\nk,a|b,4|1,90\n")
    assert read_log(lists, mapped(ads="Ad group")).lists.ad_ids == ["a", "b"]


@pytest.mark.parametrize(("ads", "clicks"), [("11 12 13", "1"), ("ab cd ef", "0 1 0")])
def test_lists_with_spaces_are_refused_by_their_separator(tmp_path, ads, clicks):
    text = f"request_id\tquery\tads\tclicks\n1\t5\t{ads}\t{clicks}\n2\t5\t{ads[::-1]}\t0\n"
    with pytest.raises(CypError, match=r"eparate ads and their clicks with \|"):
        read_log(write(tmp_path / "log.tsv", text))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_long_text_is_cut_with_a_notice_and_an_id_is_not(tmp_path, suffix):
    notices = []
    options = ReadOptions(warn=notices.append)
    ads = [
        {"ad_id": "a", "body": "é" * 5000, "category": "c" * 300},
        {"ad_id": "b", "body": "é" * 2048, "category": ""},
    ]
    read = read_ads(write(tmp_path / f"ads.{suffix}", ads), options)
    assert (read["a"].body, read["a"].category, read["b"].body) == ("é" * 2048, "c" * 256, "é" * 2048)
    log = read_log(write(tmp_path / f"log.{suffix}", [SUMS | {"query": "q" * 3000}]), options)
    assert (log.lists.queries, log.source["cut_texts"]) == (["q" * 2048], 1)
    assert [notice[-3:] for notice in notices] == [": 2", ": 1"]
    with pytest.raises(CypError, match="an ad id is over 256"):
        read_ads(write(tmp_path / f"ads.{suffix}", [{"ad_id": "a" * 257}]))
