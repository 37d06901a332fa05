from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cyp_model import Ranker
from cyp_model.ads import Ad
from cyp_model.lists import FeatureColumn
from cyp_model.schema import DEFAULT_SCHEMA, Column
from cyp_trainer.checks.ads_file import describe_ads, running_ads
from cyp_trainer.checks.mending import mend
from cyp_trainer.coec import reference_rates
from cyp_trainer.gate import Gate, Refused
from cyp_trainer.paper.settings import PaperSettings
from cyp_trainer.settings import DEFAULT_FEATURES, Feature, Settings
from cyp_trainer.simulator import Market, Marketplace
from cyp_trainer.train import train
from tests.builders import make_log
from tests.trainer.checks.traffic import BROKEN, ODD_NIGHTS, OUTAGES, POOL, QUERIES, REAL_CHANGES, week

ADS = {f"a{n}": Ad(title=f"thing {n % 7}", domain=f"shop{n % 40}.com") for n in range(QUERIES * POOL)}


def served(log, ads=None, **options):
    return Ranker(train(log, ads or {}, **options), warm_options=False)


def as_first_released(ranker, **changes):
    """With only the figures that release 0.1.0 recorded."""
    manifest = {k: v for k, v in ranker.model.manifest.items() if k not in ("volume", "ads_file", "mended")}
    recorded = ("held_out_lists", "rmse", "calibration", "baseline_rmse", "rmse_gain")
    manifest["quality"] = {key: manifest["quality"][key] for key in recorded}
    return Ranker(replace(ranker.model, manifest=manifest | changes), warm_options=False)


def check(active, log, ads=ADS):
    """Every check that needs no fit."""
    gate = Gate(active)
    log, _, _, ongoing = mend(log)
    gate.check_log(log, ongoing)
    gate.check_ads(log, ads, describe_ads(ads, running_ads(log)))
    gate.check_trial(log, ads, None)


@pytest.fixture(scope="module")
def latest():
    return served(week(0).log(), ADS)


@pytest.fixture(scope="module", params=["latest", "first release"])
def active(request, latest):
    return latest if request.param == "latest" else as_first_released(latest)


@pytest.mark.parametrize("name", REAL_CHANGES | ODD_NIGHTS)
def test_a_real_change_or_an_odd_night_passes(active, name):
    log = (REAL_CHANGES | ODD_NIGHTS)[name](week(1)).log()
    check(active, log)
    check(None, log)


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_log_is_refused(active, name):
    cause = "shuffled" if "shuffled" in name else "truncated" if "cut" in name else "missing"
    with pytest.raises(Refused, match=f"{cause}.*--force"):
        check(active, BROKEN[name](week(1)).log())


@pytest.mark.parametrize("form", [{"timed": False}, {"totals": True}])
def test_sums_are_gated_too(form):
    def sums(first_day):
        return week(first_day, disorder=0.1)

    active = served(sums(0).log(**form))
    check(active, sums(1).log(**form))
    with pytest.raises(Refused, match="no longer follow the ads"):
        check(active, BROKEN["shuffled within positions"](sums(1)).log(**form))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.scaled(t.hours(0, 168), 0), "has no clicks"),
        (OUTAGES["no clicks on the last day"], "--until 2024-01-07T00:00Z"),
        (OUTAGES["80% of the last day's clicks lost"], "most clicks are missing.*--until 2024-01-07T00:00Z"),
        (BROKEN["shuffled"], "neither position nor ad nor query"),
        (OUTAGES["no clicks past position 2 at the end"], "positions 3 to 4 from 2024-01-07"),
        (BROKEN["no clicks at position 1"], "at position 1:"),
        (BROKEN["no clicks at position 4"], "at position 4:"),
        (BROKEN["two middle days shuffled"], "on 2024-01-03, 2024-01-04"),
    ],
)
def test_a_first_log_is_checked_too(change, cause):
    with pytest.raises(Refused, match=cause):
        train(change(week(0)).log(), {}, gate=Gate())


@pytest.mark.parametrize("lone", [False, True])
def test_positions_are_named_as_the_page_has_them(lone):
    for change in REAL_CHANGES.values():
        check(None, change(week(0, 1000)).log(gaps=True, lone=lone))
    with pytest.raises(Refused, match="positions 7 to 40 from 2024-01-07"):
        check(None, OUTAGES["no clicks past position 2 at the end"](week(0)).log(gaps=True, lone=lone))
    with pytest.raises(Refused, match="at positions 2 to 40:"):
        check(None, BROKEN["no clicks past position 1"](week(0)).log(gaps=True, lone=lone))


@pytest.mark.parametrize(("first", "where"), [(0, "times:"), (144, "times on 2024-01-07")])
def test_doubled_clicks_in_sums_are_refused(first, where):
    log = week(0, 6000, disorder=0.05).log()
    factor = np.where(log.lists.time >= log.lists.time.min() + first * 3600, 2, 1)
    row = log.lists.list_of_slot
    slot_clicks = np.minimum(log.slot_clicks * factor[row], log.impressions[row])
    with pytest.raises(Refused, match=f"counted 2 {where}"):
        check(None, replace(log, clicks=np.bincount(row, slot_clicks), slot_clicks=slot_clicks))


@pytest.mark.parametrize("weight", [2, 10])
def test_sums_that_were_scaled_up_from_a_sample_pass(weight):
    log = week(0, disorder=0.05).log(timed=False)
    counts = {name: weight * getattr(log, name) for name in ("impressions", "clicks", "slot_clicks")}
    check(None, replace(log, **counts))


def test_positions_are_checked_on_unfamiliar_queries(active):
    def renamed(log):
        return replace(log, lists=replace(log.lists, queries=[f"new {q}" for q in log.lists.queries]))

    Gate(active).check_log(renamed(week(1).log(timed=False)), [])
    with pytest.raises(Refused, match="no longer follow position"):
        Gate(active).check_log(renamed(BROKEN["shuffled"](week(1)).log(timed=False)), [])


def test_one_dud_at_a_position_is_not_a_dead_feed():
    check(None, make_log([("q", ["a", "b"], [3500, 0], 70_000)]))


def test_a_stale_log_is_refused(active):
    with pytest.raises(Refused, match=r"ends 5\.0 days earlier"):
        check(active, week(-5).log())


@pytest.mark.parametrize("timed", [True, False])
def test_a_scraper_in_the_active_models_log_locks_nothing_out(timed):
    traffic = week(0, requests=1000)
    active = served(traffic.scraped(traffic.hours(24, 48), 12).log(timed))
    for each in (active, as_first_released(active)):
        check(each, week(7, requests=1000).log(timed))


@pytest.mark.parametrize("market", range(3))
def test_an_active_model_of_a_tiny_log_locks_nothing_out(market):
    active = served(week(0, 60, market).log())
    for each in (active, as_first_released(active)):
        check(each, week(7, 3000, market).log())


@pytest.mark.parametrize("factor", [0, 0.3, [1, 1, 0.4, 0.25], [1, 0, 0, 0], [1, 1, 0, 1], [0, 1, 1, 1]])
def test_an_active_model_of_a_broken_log_locks_nothing_out(factor):
    traffic = week(0, 1500)
    active = served(traffic.scaled(traffic.hours(0, 168), np.array(factor)).log())
    check(active, week(1, 1500).log())


def test_a_wrong_clock_in_the_active_models_log_locks_nothing_out(latest):
    check(as_first_released(latest, latest_log_time=2**31), week(1).log())
    months_ahead = latest.model.manifest | {"latest_log_time": 1_720_000_000}
    check(Ranker(replace(latest.model, manifest=months_ahead), warm_options=False), week(1).log())


@pytest.mark.parametrize(
    ("ads", "cause"),
    [
        ({}, "--ads gives none"),
        (dict(list(ADS.items())[:600]), "cut short"),
        ({ad_id: Ad(title=ad.title) for ad_id, ad in ADS.items()}, "lost a column: it has domain for 0"),
        ({ad_id.upper(): ad for ad_id, ad in ADS.items()}, "0% of the running ones|gives none"),
    ],
)
def test_a_damaged_ads_file_is_refused(active, ads, cause):
    with pytest.raises(Refused, match=cause):
        check(active, week(1).log(), ads)


def test_a_model_stored_by_the_first_release_guards_its_ads():
    stored = Ranker.load(Path(__file__).parents[1] / "model/format/stored/format-1")
    ids = [ad_id for ad_id in (f"ad{n}" for n in range(500)) if not stored.cold([ad_id])[0]]
    ads = dict(zip(ids, stored.encoder.ads(ids), strict=True))
    log = make_log([("q", [ad_id], [1], 9) for ad_id in ids])
    gate = Gate(stored, enforced=False)
    for given in (ads, {ad_id: ads[ad_id] for ad_id in ids[::2]}):
        gate.check_ads(log, given, describe_ads(given, ids))
    [objection] = gate.objections
    assert "cut short" in objection


def test_the_active_model_changes_no_version(latest):
    log = week(1, requests=2000).log()
    log = log.take(log.lists.time < log.lists.time.max() - 15 * 3600)  # Few lists are new to `latest`.
    gate = Gate(latest)
    assert train(log, ADS, gate=gate).version == train(log, ADS).version
    assert "lists that neither model has seen" in gate.notes[0]


def test_a_greater_depth_carries_over_and_changes_no_score():
    log = week(0, requests=300).log()
    deep = served(log, settings=Settings(max_depth=6))
    gate = Gate(served(week(-1, requests=300).log(), settings=Settings(max_depth=6)))
    assert train(log, {}, gate=gate).version == deep.version
    assert "--max-depth 6" in gate.notes[0]
    assert np.array_equal(deep.score(log.lists).click_rates, served(log).score(log.lists).click_rates)


def test_a_worse_model_is_noticed_on_single_requests_and_can_be_forced(latest):
    traffic = week(1)
    forced = Gate(latest, enforced=False)
    misleading = traffic.scaled(traffic.hours(0, 150), np.where(traffic.ads % 2, 0.4, 1.6))
    train(misleading.log(), ADS, gate=forced)
    assert "the new model is worse" in forced.objections[-1]


def test_a_retrain_may_add_features_but_not_lose_them_or_leak_the_click():
    shop = Marketplace(30, requests=2500, max_depth=4)
    log = shop.train.log

    def with_columns(schema, **features):
        return replace(log, lists=replace(log.lists, schema=schema, features=features))

    plain = with_columns(DEFAULT_SCHEMA)
    active = served(log, shop.ads, gate=Gate(served(plain, shop.ads)))
    with pytest.raises(Refused, match=r"lose a feature: user_id is not among .*--force"):
        train(plain, shop.ads, gate=Gate(active))

    # Forced, the other checks must get through a price that has become a category.
    schema = DEFAULT_SCHEMA.plus(Column("dwell_time", "slot", "number"), Column("price", "slot"))
    price = FeatureColumn((log.lists.ad % 2).astype(np.int32), ["low", "high"])
    leaking = with_columns(schema, dwell_time=FeatureColumn(shop.train.dwell_time), price=price)
    with pytest.raises(Refused, match="dwell_time gives away the click"):
        train(leaking, shop.ads, gate=Gate())
    forced = Gate(active, enforced=False)
    train(leaking, shop.ads, gate=forced)
    assert "price is now the ad's category" in forced.objections[1]


def test_a_worse_model_of_the_same_log_is_refused():
    market = Market(1500, seed=1)
    log = market.train
    gate = Gate(served(log, market.train_ads), enforced=False)
    train(log, market.train_ads, Settings(features=DEFAULT_FEATURES - {Feature.TOPICS}), gate)
    assert "same held-out lists" in gate.notes[0]
    assert not gate.objections
    train(log, market.train_ads, PaperSettings(parts="lb", epochs=1), gate)
    assert "worse on the same held-out lists" in gate.objections[0]


def test_users_who_now_like_other_ads_are_a_real_change(latest):
    log = week(7, market=1).log()
    with pytest.raises(Refused, match="no longer follow the ads"):
        check(latest, log)
    assert train(log, ADS, gate=Gate(latest)).version != latest.version


def test_shuffled_clicks_of_unfamiliar_queries_are_refused(market, ranker):
    log = market.train
    rng = np.random.default_rng(0)
    queries = [f"new {query}" for query in log.lists.queries]
    clicks = rng.binomial(log.impressions.astype(int)[log.lists.list_of_slot], reference_rates(log)) * 1.0
    totals = np.bincount(log.lists.list_of_slot, clicks)
    shuffled = replace(log, lists=replace(log.lists, queries=queries), clicks=totals, slot_clicks=clicks)
    with pytest.raises(Refused, match="learned little"):
        train(shuffled, market.train_ads, gate=Gate(ranker))


def test_a_feed_that_dies_for_one_device_is_refused(latest):
    traffic = week(1)
    check(latest, traffic.log(devices=True))
    check(None, traffic.scaled(traffic.mobile, 0.05).log(devices=True))  # a weak device, in a first log
    with pytest.raises(Refused, match="missing for device 'mobile': the log has 0"):
        check(latest, traffic.scaled(traffic.mobile, 0).log(devices=True))
    with pytest.raises(Refused, match=r"missing for device 'mobile' from 2024-01-0.*where the log ends"):
        check(None, traffic.scaled(traffic.mobile & traffic.hours(96, 168), 0).log(devices=True))


@pytest.mark.parametrize("name", REAL_CHANGES)
def test_a_real_change_is_no_outage_of_a_device(name):
    assert mend(REAL_CHANGES[name](week(1)).log(devices=True)).changes["outages"] == []


@pytest.mark.parametrize(("first", "last"), [(144, 168), (48, 96)])
def test_days_that_have_only_their_clicked_requests_are_left_out(first, last):
    log = week(1).log()
    hours = (log.lists.time - log.lists.time.min()) / 3600
    broken = (hours >= first) & (hours < last)
    kept, changes, _, _ = mend(log.take(~broken | (log.clicks >= log.impressions)))
    assert len(kept) == pytest.approx((~broken).sum(), rel=0.05)
    assert kept.clicks.sum() <= log.clicks[~broken].sum()
    assert "impressions with no click are missing" in changes["outages"][0]


def test_the_end_of_a_sale_passes_if_an_earlier_model_had_that_yield(latest):
    traffic = week(7)
    in_sale = served(traffic.scaled(traffic.hours(0, 168), 3).log())
    after = week(14).log()
    with pytest.raises(Refused, match="click yield"):
        Gate(in_sale).check_log(after, [])
    gate = Gate(in_sale, earlier=[latest.model.manifest])
    gate.check_log(after, [])
    assert "the last day has only 3" in gate.notes[0]
