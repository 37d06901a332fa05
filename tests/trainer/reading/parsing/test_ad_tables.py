import numpy as np
import pytest

from cyp_model import Ranker
from cyp_model.errors import CypError
from cyp_model.features.lines import Lines
from cyp_model.scoring.editions import Editions
from cyp_trainer.builder import Catalogue, ModelBuilder
from cyp_trainer.features.matrices import EncodedLog
from cyp_trainer.reading import ReadOptions, read_ads, read_events, read_log_and_ads, read_slots
from cyp_trainer.train import train
from tests.trainer.reading.files import MIDNIGHT, per_ad, write

DAY = 86400
# Ad b is first listed on the third day, and ad a is not listed on the second.
CATALOGUE = """ad_id,snapshot_date,title,price,tags
a,2024-01-01,Old,10,x|y
a,2024-01-03,New,12,
a,2024-01-03,New,12,
b,2024-01-03,Bee,5,z
a,2024-01-04,Future,99,x
c,2024-01-04,Sea,1,x
"""
REQUESTS = [
    {
        "request_id": day,
        "time": MIDNIGHT + (day + 1) * DAY - 1,
        "query": f"q{day}",
        "ads": ["a", "b"],
        "clicks": [day % 2, 0],
    }
    for day in range(4)
]
NAN = np.nan


def options_for(tmp_path, text=CATALOGUE, **more):
    return ReadOptions(catalogue=write(tmp_path / "catalogue.csv", text), features=["price", "tags"], **more)


@pytest.mark.parametrize(("shape", "suffix"), [(per_ad, "parquet"), (per_ad, "csv"), (list, "jsonl")])
def test_an_impression_sees_its_own_days_values_and_the_ads_have_the_last(tmp_path, shape, suffix):
    path = write(tmp_path / f"log.{suffix}", shape(REQUESTS))
    log, ads = read_log_and_ads(path, None, options_for(tmp_path, until=MIDNIGHT + 3 * DAY))
    np.testing.assert_equal(log.lists.features["price"].values, [10, NAN, 10, NAN, 12, 5])
    tags = log.lists.features["tags"]
    assert [tags.labels[code] for code in tags.values] == ["x\ny", "", "x\ny", "", "", "z"]
    assert log.source["slots_without_snapshot"] == 2
    assert {ad_id: (ad.title, ad.features) for ad_id, ad in ads.items()} == {
        "a": ("New", {"price": 12}),
        "b": ("Bee", {"price": 5, "tags": ["z"]}),
    }


def test_a_later_value_never_fills_a_blank_in_training(tmp_path):
    log, ads = read_log_and_ads(write(tmp_path / "log.jsonl", REQUESTS), None, options_for(tmp_path))
    builder = ModelBuilder(4, log.lists.schema)
    encoded = EncodedLog(log.lists, np.zeros(len(log), np.int64), Catalogue.of(log, ads), builder)
    prices = encoded.matches.values[encoded.match_of_slot, 0]
    np.testing.assert_equal(prices, [10, NAN, 10, NAN, 12, 5, 99, 5])


def test_a_later_title_is_stored_and_never_learned_from(tmp_path):
    log, ads = read_log_and_ads(write(tmp_path / "log.jsonl", REQUESTS), None, options_for(tmp_path))
    catalogue = Catalogue.of(log, ads)
    editions = Editions.of(log.lists, len(catalogue.ids))

    def titles(texts):
        return np.array([Lines(log.lists.schema).to_ad(text).title for text in texts])

    by_slot = titles(catalogue.with_editions(editions).texts)[editions.row_of_slot]
    assert by_slot.tolist() == ["old", None, "old", None, "new", "bee", "future", "bee"]
    assert titles(catalogue.texts).tolist() == ["old", None, "sea"]
    assert titles(catalogue.last_texts).tolist() == ["future", "bee", "sea"]


def test_a_replayed_candidate_has_the_title_of_its_day(tmp_path):
    history = read_events(write(tmp_path / "log.jsonl", REQUESTS), options_for(tmp_path)).history
    on_third_day = history.earlier_editions(["a", "b", "c", "unknown"], MIDNIGHT + 2 * DAY)
    assert on_third_day == {"a": {"title": "New"}, "c": {"title": None}}


def test_training_and_scoring_see_each_days_title_and_category(tmp_path):
    """Every ad is on sale on one of two days, and is then clicked three times as often."""
    rows = []
    snapshots = []
    for day, date in enumerate(["2024-01-01", "2024-01-02"]):
        for ad in range(30):
            on_sale = ad % 2 == day
            text = (
                {"title": "big sale", "category": "deals"} if on_sale else {"title": "usual", "category": "x"}
            )
            snapshots.append({"ad_id": f"a{ad}", "snapshot_date": date, **text})
            clicks = 150 if on_sale else 50
            rows.append(
                {"time": date, "query": "q", "ad_id": f"a{ad}", "impressions": 1000, "clicks": clicks}
            )
    path = write(tmp_path / "log.csv", rows)
    options = ReadOptions(catalogue=write(tmp_path / "catalogue.csv", snapshots))
    ranker = Ranker(train(*read_log_and_ads(path, None, options)), warm_options=False)
    slots = read_slots(path, options)
    rates = ranker.score(slots.lists, read_ads(None, options)).click_rates[slots.slot]
    assert rates == pytest.approx([row["clicks"] / 1000 for row in rows], rel=0.2)
    assert ranker.rank("q", [["a0"], ["a1"]]).click_yields == pytest.approx([0.05, 0.15], rel=0.2)


def test_slots_to_score_keep_their_order_and_with_no_time_see_the_last_snapshot(tmp_path):
    text = "ad_id,time\nb,2024-01-02\na,\nunknown,\na,2024-01-03T00:00:00\n"
    slots = read_slots(write(tmp_path / "slots.csv", text), options_for(tmp_path))
    assert slots.ids["ad_id"].to_pylist() == ["b", "a", "unknown", "a"]
    np.testing.assert_equal(slots.lists.features["price"].values[slots.slot], [NAN, 99, NAN, 12])


def test_the_catalogue_is_laid_over_the_ads_file_and_folders_may_date_it(tmp_path):
    write(tmp_path / "catalogue" / "dt=2024-01-01" / "part.csv", "ad_id,title\na,First\n")
    write(tmp_path / "catalogue" / "dt=2024-01-02" / "part.csv", "ad_id,title\na,Second\n")
    ads = write(tmp_path / "ads.csv", "ad_id,title,body\na,Static,Words\nb,Other,\n")
    read = read_ads(ads, ReadOptions(catalogue=tmp_path / "catalogue", columns={"snapshot_date": "dt"}))
    assert [(ad.title, ad.body) for ad in read.values()] == [("Second", "Words"), ("Other", None)]


def test_a_contradiction_is_one_bad_row_and_dates_are_needed(tmp_path):
    log = write(tmp_path / "log.jsonl", REQUESTS)
    bad = tmp_path / "bad.csv"
    text = CATALOGUE + "b,2024-01-03,Bee,6,z\n"
    read_log_and_ads(log, None, options_for(tmp_path, text, skip_bad_rows=True, bad_rows_file=bad))
    assert bad.read_text().count("describes this ad differently") == 1
    with pytest.raises(CypError, match="no column for snapshot_date"):
        read_log_and_ads(log, None, options_for(tmp_path, "ad_id,price\na,1\n"))
    with pytest.raises(CypError, match="--catalogue needs a time column"):
        read_log_and_ads(
            write(log, "query,ads,clicks,impressions\nq,a,1,9\n").rename(bad), None, options_for(tmp_path)
        )
    with pytest.raises(CypError, match="dated snapshots go in --catalogue"):
        read_ads(tmp_path / "catalogue.csv")
