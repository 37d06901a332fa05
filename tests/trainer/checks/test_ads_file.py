from cyp_model.ads import Ad, ad_from
from cyp_trainer.checks.ads_file import describe_ads, lost_ads, running_ads
from tests.builders import make_log

IDS = [f"a{n}" for n in range(100)]
ADS = {ad_id: ad_from({"domain": "shop.com", "price": 0}) for ad_id in IDS}


def lost(ads, running):
    return lost_ads(describe_ads(ads, running), describe_ads(ADS, IDS))


def test_ads_that_ended_may_leave_the_file():
    log = make_log([("q", [ad_id], [1], 10) for ad_id in IDS], times=[0] * 30 + [86_400] * 70)
    assert lost({ad_id: ADS[ad_id] for ad_id in IDS[30:]}, running_ads(log)) is None


def test_new_ads_may_be_missing_from_a_whole_file():
    assert lost(ADS, [*IDS, *(f"new{n}" for n in range(30))]) is None


def test_a_tenth_cut_off_is_noticed():
    assert "cut short" in lost({ad_id: ADS[ad_id] for ad_id in IDS[:90]}, IDS)


def test_a_users_own_column_is_watched_too():
    assert "it has price for 0 ads" in lost(dict.fromkeys(IDS, Ad(domain="shop.com")), IDS)


def test_a_column_that_one_ad_had_may_go():
    before = describe_ads(ADS | {"a0": Ad(domain="shop.com", keyword="kettle")}, IDS)
    assert lost_ads(describe_ads(ADS, IDS), before) is None
