import numpy as np
import pyarrow.csv
import pytest
from typer.testing import CliRunner

from cyp_cli.main import app
from cyp_model.errors import CypError
from cyp_model.times import DAY
from cyp_trainer.simulator import Market, Marketplace
from cyp_trainer.simulator.contexts import OPENING
from cyp_trainer.simulator.marketplace import FRESH_LISTS, KINDS_OF_USER, SCHEMA


@pytest.fixture(scope="module")
def marketplace():
    return Marketplace(100, seed=1, requests=20_000)


def labels_by_slot(lists, name):
    values, labels = lists.features[name]
    return np.array(labels)[values][lists.list_of_slot]


@pytest.mark.parametrize("users", KINDS_OF_USER)
def test_clicks_follow_the_truth_and_only_a_choice_has_one_at_most(users):
    visits = Marketplace(100, requests=15_000, users=users).train
    tenth = np.searchsorted(np.quantile(visits.truth, np.arange(1, 10) / 10), visits.truth)
    for group in (tenth, visits.log.lists.rank):
        expected = np.bincount(group, visits.truth)
        assert (abs(np.bincount(group, visits.log.slot_clicks) - expected) < 4 * np.sqrt(expected)).all()
    assert (visits.log.clicks.max() == 1) == (users == "choice")


def test_segments_differ_on_price_and_users_follow_their_interests(marketplace):
    lists = marketplace.train.log.lists
    lift = np.log(marketplace.train.truth / lists.features["pctr"].values)
    segment = labels_by_slot(lists, "segment")
    on_sale = lists.features["discount"].values >= 0.2

    def effect_of_a_sale(name):
        return lift[(segment == name) & on_sale].mean() - lift[(segment == name) & ~on_sale].mean()

    assert effect_of_a_sale("bargain") > 0.4 > 0 > effect_of_a_sale("premium")
    style = np.array([marketplace.ads[ad].features["style"] for ad in lists.ad_ids])[lists.ad]
    liked = np.char.find(labels_by_slot(lists, "interests"), style) >= 0
    assert lift[liked].mean() > lift[~liked].mean() + 0.25


def test_conversions_follow_clicks_and_late_ones_are_missing_from_training(marketplace):
    for visits in (marketplace.train, marketplace.test):
        clicked = visits.log.slot_clicks > 0
        converted = np.isfinite(visits.conversion_value)
        assert (np.isfinite(visits.dwell_time) == clicked).all()
        assert (visits.conversion_time > visits.click_time)[converted].all()
        assert converted.sum() == pytest.approx(visits.conversion_truth[clicked].sum(), rel=0.12)
    assert np.nanmax(marketplace.train.conversion_time) < OPENING + 28 * DAY
    assert np.nanmax(marketplace.test.conversion_time) > OPENING + 42 * DAY


def test_the_deepest_lists_have_distinct_ads_at_rising_positions_with_gaps():
    lists = Marketplace(10, requests=300, max_depth=32).train.log.lists
    assert lists.depth.max() == 32 and lists.position.max() == 93
    assert (np.diff(lists.position)[lists.rank[1:] > 0] > 0).all()
    assert all(len(set(lists.ads_of(row))) == depth for row, depth in enumerate(lists.depth))


def test_fresh_lists_are_other_ways_to_fill_one_page(marketplace):
    lists = marketplace.fresh.log.lists
    for values in (lists.query, lists.depth, lists.context, lists.features["user_id"].values):
        assert (np.ptp(values.reshape(-1, FRESH_LISTS), axis=1) == 0).all()
    assert marketplace.fresh.truth.mean() < marketplace.test.truth.mean()


def test_the_truth_about_an_answer_depends_on_the_rest_of_its_list(marketplace):
    requests = marketplace.requests(50)
    alone = marketplace.true_rates(requests, [body["candidates"][1:2] for body in requests])
    second = marketplace.true_rates(requests, [body["candidates"][:2] for body in requests])
    assert 0 < second[:, 1].sum() < alone.sum() == pytest.approx(alone[:, 0].sum())
    assert not marketplace.true_rates(requests[:1], [[]]).any()


def test_synonyms_change_only_the_words_of_queries():
    plain = Market(200)
    foreign = Market(200, synonyms=1)
    assert (plain.train.slot_clicks == foreign.train.slot_clicks).all() and plain.ads == foreign.ads
    words_of_ads = {word for ad in plain.ads.values() for word in ad.title.lower().split()}
    assert all(set(query.split()) - words_of_ads for query in foreign.queries)
    assert len(set(foreign.queries)) == len(plain.queries)


def test_the_files_hold_every_column_and_training_holds_no_truth(tmp_path):
    options = ["--shape", "marketplace", "--queries", "20", "--users", "choice"]
    assert CliRunner().invoke(app, ["simulate", str(tmp_path), *options]).exit_code == 0
    train = pyarrow.csv.read_csv(tmp_path / "train.csv")
    ads = pyarrow.csv.read_csv(tmp_path / "ads.csv")
    assert {column.name for column in SCHEMA.columns} <= {*train.column_names, *ads.column_names}
    assert "truth" not in train.column_names and ads["rating"].null_count > 0
    truth = Marketplace(20, requests=1_200, users="choice").test.truth
    assert pyarrow.csv.read_csv(tmp_path / "test.csv")["truth"].to_numpy() == pytest.approx(truth, abs=1e-7)


def test_mistakes_are_named(tmp_path):
    refused = CliRunner().invoke(app, ["simulate", str(tmp_path), "--users", "choice"])
    assert "add --shape marketplace" in str(refused.exception)
    with pytest.raises(CypError, match="choose from cascade, independent, choice"):
        Marketplace(users="robots")
    with pytest.raises(CypError, match="requests cannot be 9,000,000"):
        Marketplace(requests=9_000_000)
