import csv
import hashlib
from collections import defaultdict

import numpy as np
import pytest
from typer.testing import CliRunner

from cyp_cli.main import app
from cyp_model.errors import CypError
from cyp_model.times import DAY
from cyp_trainer.simulator import Market
from cyp_trainer.simulator.contexts import OPENING
from cyp_trainer.simulator.users import Cascade
from tests.builders import context, make_lists


@pytest.fixture(scope="module")
def market():
    return Market(1_000, seed=1)


def simulate(folder, *options):
    return CliRunner().invoke(app, ["simulate", str(folder), "--queries", "50", *options])


def read(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def shown(log):
    return {(log.lists.queries[q], *log.lists.ads_of(row)) for row, q in enumerate(log.lists.query)}


def test_the_cascade_worked_by_hand():
    cascade = Cascade(np.array([0.8]), *np.array([[[0.5, 0.25]], [[0.4, 0.9]], [[0.5, 0.1]]]))
    assert cascade.click_rates()[0] == pytest.approx([0.8 * 0.5, 0.8 * (1 - 0.5 * 0.4) * 0.5 * 0.25])


def test_sampled_clicks_follow_the_truth(market):
    lists = market.fresh.lists
    users = 100_000
    rates = market.truth(lists).click_rates
    clicks = market.show(lists, users, np.random.default_rng(0)).slot_clicks
    surprise = (clicks - users * rates) / np.sqrt(users * rates * (1 - rates))
    assert abs(surprise.mean()) < 0.05 and surprise.std() == pytest.approx(1, abs=0.05)


def test_an_ad_does_worse_lower_down_and_in_a_longer_list(market):
    query = market.queries[0]
    a, b, c = market.pool(query)[:3]
    rates = market.truth(market.lists([(query, [a]), (query, [a, b, c]), (query, [b, c, a])])).click_rates
    assert rates[0] > rates[1] > rates[6]


def test_one_ad_beats_three_when_the_query_names_its_brand_and_not_otherwise(market):
    wins = defaultdict(list)
    for query in market.queries[:500]:
        pool = market.pool(query)
        alone = market.truth(make_lists([(query, [ad]) for ad in pool])).click_yields
        top = [pool[n] for n in np.argsort(-alone)[:3]]
        named = market.ads[top[0]].domain == f"{query.split()[0]}.example"
        wins[named].append(alone.max() > market.truth(make_lists([(query, top)])).click_yields[0])
    assert np.mean(wins[True]) > 0.8 and np.mean(wins[False]) < 0.3


def test_ads_of_one_advertiser_steal_from_each_other(market):
    pairs = [(query, market.pool(query)[:2]) for query in market.queries]
    together = market.truth(make_lists(pairs)).click_rates[1::2]
    kept = together / market.truth(make_lists([(query, ads[1:]) for query, ads in pairs])).click_yields
    twins = np.array([market.ads[a].account == market.ads[b].account for _, (a, b) in pairs])
    assert kept[twins].mean() < 0.75 * kept[~twins].mean()


def test_placement_device_and_weekday_matter(market):
    query = market.queries[0]
    contexts = [context("top", "desktop"), context("bottom", "desktop"), context("top", "mobile")]
    times = [OPENING + 4 * DAY] * 3 + [OPENING + 5 * DAY]
    lists = make_lists([(query, market.pool(query)[:3])] * 4, times, [*contexts, contexts[0]])
    friday, bottom, mobile, saturday = market.truth(lists).click_yields
    assert bottom < mobile < friday < saturday


def test_the_later_period_has_new_ads_and_queries_and_fresh_lists_were_never_shown(market):
    train = market.train.lists
    test = market.test.lists
    assert len(train.queries) == 1_000 and market.train.impressions.sum() == 600_000
    assert 0.1 < len(set(test.ad_ids) - set(market.train_ads)) / len(test.ad_ids) < 0.4
    assert 0.1 < len(set(test.queries) - set(train.queries)) / len(test.queries) < 0.3
    assert shown(market.train) & shown(market.test)
    assert not shown(market.fresh) & (shown(market.train) | shown(market.test))
    for log in (market.train, market.test, market.fresh):
        assert len(shown(log)) == len(log)
        assert all(len(set(ads)) == len(ads) for _, *ads in shown(log))
    assert all(set(ads) <= set(market.pool(query)) for query, *ads in shown(market.test))


def test_text_is_distinct(market):
    assert len(set(market.queries)) == len(market.queries)
    assert len({(ad.title, ad.body) for ad in market.ads.values()}) == len(market.ads)


def test_a_timed_log_splits_the_same_traffic():
    plain = Market(50, max_depth=10)
    timed = Market(50, max_depth=10, timed=True)
    assert shown(timed.train) == shown(plain.train) and plain.fresh.lists.depth.max() == 10
    assert timed.train.impressions.sum() == plain.train.impressions.sum()
    assert timed.train.lists.time.max() < timed.test.lists.time.min()


def test_the_seed_decides_the_files(tmp_path):
    for name, seed in (("a", "1"), ("b", "1"), ("c", "2")):
        assert simulate(tmp_path / name, "--seed", seed).exit_code == 0
    a, b, c = ({path.name: path.read_bytes() for path in (tmp_path / name).iterdir()} for name in "abc")
    assert a == b and len(a) == 5 and all(a[name] != c[name] for name in a)


@pytest.mark.parametrize(
    ("shape", "digest"), [("lists", "768dee1ad768"), ("timed", "5ca7299e6969"), ("events", "8d969f51b083")]
)
def test_a_seed_gives_the_files_that_the_first_release_gave(tmp_path, shape, digest):
    simulate(tmp_path, "--seed", "1", "--shape", shape)
    content = (tmp_path / "train.csv").read_bytes() + (tmp_path / "ads.csv").read_bytes()
    assert hashlib.sha256(content).hexdigest().startswith(digest)


def test_files_hold_the_market_and_training_holds_no_truth(tmp_path):
    simulate(tmp_path)
    train = read(tmp_path / "train.csv")
    test = read(tmp_path / "test.csv")
    assert list(train[0]) == ["query", "ads", "clicks", "impressions"]
    truth = Market(50).truth(make_lists([(row["query"], row["ads"].split("|")) for row in test]))
    assert [float(row["truth"]) for row in test] == pytest.approx(truth.click_yields, abs=1e-6)
    ads = {ad for row in train for ad in row["ads"].split("|")}
    assert ads == {row["ad_id"] for row in read(tmp_path / "ads.csv")}


def test_events_have_a_row_a_shown_ad_and_a_time_a_click(tmp_path):
    simulate(tmp_path, "--shape", "events")
    rows = read(tmp_path / "train.csv")
    assert len({row["request_id"] for row in rows}) == sum(row["position"] == "1" for row in rows) == 3_000
    assert all((row["click_time"] > row["time"]) == (row["clicks"] == "1") for row in rows)


def test_existing_files_are_kept_unless_forced(tmp_path):
    (tmp_path / "train.csv").write_text("a real log")
    assert "--force" in str(simulate(tmp_path).exception)
    assert (tmp_path / "train.csv").read_text() == "a real log"
    assert simulate(tmp_path, "--force").exit_code == 0


def test_mistakes_are_named(market):
    with pytest.raises(CypError, match="choose from 10 to 600,000"):
        Market(0)
    with pytest.raises(CypError, match="no 'stranger'"):
        market.truth(make_lists([(market.queries[0], ["stranger"])]))
