import pytest

from cyp_model.schema.domains import brand_of, host_of, registrable_domain
from tests.model.made_up import made_up


@pytest.mark.parametrize(
    "url",
    [
        "HTTPS://www.Example.com/Sale",
        "//example.com/a//b",
        "example.com:443",
        "example.com?a=b@c",
        "https://user:secret@example.com./",
        "*.example.com",
        "Example.com \u203a Watches",
        "https://www.example.com\u203awatches\u203asale.html",
        "example.com > a@b.org",
        "Ad \xb7 www.example.com \xbb Sale",
        "Example.com - Official Site",
        "example.com|sale",
        "example.com\\sale",
        "\u200eexam\u200bple.com",
        "example\u3002com",
    ],
)
def test_a_display_url_is_its_host(url):
    assert host_of(url) == "example.com"


@pytest.mark.parametrize("name", ["acme outlet", "dr. smith", "b\xfccher.example", "blue-fox.co.uk"])
def test_a_name_or_a_bare_host_stays_whole(name):
    assert host_of(name) == name


@pytest.mark.parametrize(
    ("host", "domain", "brand"),
    [
        ("shop.bmw.com", "bmw.com", "bmw"),
        ("bbc.com.au", "bbc.com.au", "bbc"),
        ("international.blue-fox.co.uk", "blue-fox.co.uk", "blue-fox"),
        ("kettles.myshopify.com", "kettles.myshopify.com", "kettles"),
        ("shop.acme.example", "acme.example", "acme"),
        ("acme", "acme", "acme"),
        ("10.0.0.1", "10.0.0.1", "10"),
        ("", "", ""),
    ],
)
def test_the_brand_comes_from_the_registrable_domain(host, domain, brand):
    assert (registrable_domain(host), brand_of(host)) == (domain, brand)


def test_one_per_advertiser_joins_subdomains_and_no_others():
    domains = ["bmw.com", "shop.bmw.com", "bbc.com.au", "abc.com.au", "a.myshopify.com", "b.myshopify.com"]
    ads = {domain: {"domain": domain} for domain in domains}
    shown = made_up("additive").compose("q", domains, ads, one_per_advertiser=True, min_depth=5).best.ads
    assert len(shown) == 5
    assert set(domains[2:]) < set(shown)


def test_a_query_names_the_brand_of_a_subdomain_and_of_no_lookalike(ranker, market, monkeypatch):
    monkeypatch.setattr("cyp_model.options.explanation.FEATURES_NAMED", 1000)

    def names_it(query, domain):
        slot = ranker.rank(query, [["new"]], {"new": {"domain": domain}}, explain=True).explanation.slots[0]
        return next(feature.score for feature in slot.features if feature.name == "brand match") > 0

    sites = sorted({ad.domain for ad in market.train_ads.values()})
    site = next(site for site in sites if names_it(brand_of(site), site))
    assert names_it(f"{brand_of(site)} parts", f"shop.{site}")
    assert not names_it("shop parts", f"shop.{site}")
    assert not names_it(f"{brand_of(site)} parts", f"{brand_of(site)}.biz")
