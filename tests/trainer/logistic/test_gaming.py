"""What an advertiser can write, or register, must not buy a cold ad a better place."""

import numpy as np
import pytest
from msgspec.structs import replace

from cyp_model.ads import Ad
from tests.trainer.logistic.planted import clicked, fit


def mean_yield(ranker, market, ad_for):
    queries = market.queries[:60]
    return np.mean(
        [ranker.rank(query, [["new"]], {"new": ad_for(query)}).best.click_yield for query in queries]
    )


@pytest.mark.parametrize("title", ["???", "", " ", "🔥🔥🔥", "qzxv wkjq"])
def test_text_with_no_known_words_is_irrelevant_and_not_average(ranker, market, title):
    titles = [ad.title for ad in market.train_ads.values()]
    rng = np.random.default_rng(0)
    off_topic = mean_yield(ranker, market, lambda _: {"title": rng.choice(titles)})
    wordless = mean_yield(ranker, market, lambda _: {"title": title})
    assert wordless < 1.05 * off_topic
    assert wordless < 0.9 * mean_yield(ranker, market, lambda _: {})


def test_a_new_domain_that_spells_the_query_gains_nothing(ranker, market):
    spelt = mean_yield(
        ranker, market, lambda query: {"title": query, "domain": f"{query.replace(' ', '-')}.biz"}
    )
    assert spelt == mean_yield(ranker, market, lambda query: {"title": query, "domain": "other.biz"})


def test_a_logged_domain_is_a_brand_only_if_it_beats_its_rivals():
    rng = np.random.default_rng(0)
    ads = {f"name{n}": Ad(title="shop", domain=f"name{n}.com") for n in range(40)}
    shown = [(f"name{n % 40}", [f"name{(n + step) % 40}" for step in rng.permutation(3)]) for n in range(400)]

    def rate(_, query, ids, position):
        own = 0.09 if query == "name0" else 0.4
        return (own if ids[position] == query else 0.1) / (position + 1)

    ranker = fit(clicked(rng, shown, rate), ads)

    def lift(name):
        sent = {"own": replace(ads[name], title="shop"), "rival": Ad(title="shop", domain="rival.com")}
        return np.divide(*ranker.rank(f"{name} outlet", [["own"], ["rival"]], sent).click_yields)

    assert lift("name1") > 2.5
    assert lift("name0") < 1.2


def test_an_untried_domain_is_a_brand_only_if_it_earned_more_than_it_could_take():
    rng = np.random.default_rng(0)
    ads = {f"name{n}": Ad(title="shop", domain=f"name{n}.com") for n in range(40)}
    shown = [(f"name{n % 40}", [f"name{(n + step) % 40}" for step in rng.permutation(3)]) for n in range(400)]
    ads |= {name: Ad(title="shop", domain=f"{name}.com") for name in ("kettles", "acme")}
    shown += [("kettles", ["name1", "name2"])] * 30 + [("acme", ["name1", "name2"])]
    shown += [("gifts", ["kettles", "acme"]), ("gifts", ["acme", "kettles"])] * 3
    ranker = fit(
        clicked(rng, shown, lambda _, query, ids, p: (0.4 if ids[p] == query else 0.1) / (p + 1)), ads
    )

    def lift(name):
        sent = {"own": ads[name], "rival": Ad(title="shop", domain="rival.com")}
        return np.divide(*ranker.rank(name, [["own"], ["rival"]], sent).click_yields)

    assert lift("acme") > 2.5
    assert lift("kettles") < 1.2


def test_a_rewritten_ad_keeps_its_history_as_far_as_it_keeps_its_words():
    rng = np.random.default_rng(0)
    ads = {f"a{n}": Ad(title="one two three four") for n in range(30)}
    shown = [("q", [ad_id]) for ad_id in ads for _ in range(5)]
    ranker = fit(
        clicked(
            rng, shown, lambda _, query, ids, p: 0.4 if ids == ["a0"] else 0.05 + 0.003 * int(ids[0][1:])
        ),
        ads,
    )

    def answer(ad_id, **sent):
        return ranker.rank("q", [[ad_id]], {ad_id: sent})

    stored = answer("a0").best.click_yield
    edited = answer("a0", title="one two three five")
    rewritten = answer("a0", title="all new words here")
    assert answer("a0", title="Four three two one", campaign="c").best.click_yield == pytest.approx(stored)
    assert stored * 0.9 > edited.best.click_yield > rewritten.best.click_yield * 1.5
    assert rewritten.click_yields == pytest.approx(answer("new", title="all new words here").click_yields)
    assert (edited.cold_ads, rewritten.cold_ads) == ([], ["a0"])
