"""Each kind of feature must learn an effect that is planted for it."""

from datetime import UTC, datetime

import numpy as np
import pytest

from cyp_model import Ranker
from cyp_model.ads import Ad
from cyp_model.format.model import Model
from cyp_model.schema import DEFAULT_SCHEMA
from cyp_trainer.settings import Feature
from tests.builders import context
from tests.trainer.logistic.planted import DAY, clicked, fit, names, random_lists


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_topic_codes_carry_a_known_querys_taste_to_cold_ads(rng):
    """Queries share no word with ads and every topic is as good, so only IM can tell the ads apart."""

    def ad(topic):
        return Ad(title=" ".join(rng.choice(names(f"t{topic}w", 25), 8, replace=False)))

    ads = {f"a{n}": ad(n % 4) for n in range(600)}
    shown = random_lists(rng, 2400, names("q", 40), list(ads), depths=(1,))
    log = clicked(
        rng, shown, lambda _, query, ids, p: 0.25 if int(query[1:]) % 4 == int(ids[p][1:]) % 4 else 0.08
    )
    model = fit(log, ads).model
    cold = [{f"new{topic}": ad(topic) for topic in range(4)} for _ in range(40)]

    def hit_rate(model):
        ranker = Ranker(model, warm_options=False)
        answers = [ranker.rank(f"q{n}", [[ad_id] for ad_id in cold[n]], cold[n]) for n in range(40)]
        assert all(len(answer.cold_ads) == 4 for answer in answers)
        return np.mean([answer.best.index == n % 4 for n, answer in enumerate(answers)])

    # With no probability in any topic, every inferred code is zero.
    dictionary = model.arrays["dictionary"].copy()
    dictionary[:, :-1] = 0
    zeroed = Model(model.arrays | {"dictionary": dictionary}, model.manifest | {"probes": []})
    assert Ranker(model, warm_options=False).encoder.records(["a0"]).records["codes"].any()
    assert hit_rate(model) > 0.9
    assert hit_rate(zeroed) < 0.5


@pytest.mark.parametrize(
    ("feature", "good", "plain"),
    [
        (Feature.WORDS, Ad("offer", "free"), Ad("offer", "paid")),
        (Feature.NGRAMS, Ad("{}gratis"), Ad("{}kosten")),
        (Feature.PRESENTATION, Ad("offer", "now!"), Ad("offer", "now.")),
        (Feature.HIERARCHY, Ad(campaign="good"), Ad(campaign="plain")),
    ],
)
def test_a_cold_ad_is_scored_from_what_it_shares_with_others(rng, feature, good, plain):
    def ad(n):
        kind = good if n % 2 else plain
        return Ad(kind.title and kind.title.format(f"{n:04}"), kind.body, campaign=kind.campaign)

    ads = {f"a{n}": ad(n) for n in range(200)}
    shown = random_lists(rng, 400, names("q", 10), list(ads))
    log = clicked(rng, shown, lambda _, query, ids, p: (0.2 if int(ids[p][1:]) % 2 else 0.1) / (p + 1))

    def lift(off):
        ranker = fit(log, ads, off={Feature.TOPICS, Feature.PRESENTATION, *off} - {feature} | set(off))
        return np.divide(*ranker.rank("q1", [["x"], ["y"]], {"x": ad(1001), "y": ad(1002)}).click_yields)

    assert lift([]) == pytest.approx(2, rel=0.2)
    assert lift([feature]) == pytest.approx(1, rel=0.1)


def test_one_ad_beats_three_for_an_unseen_query_that_names_a_brand(rng):
    ads = {f"a{n}": Ad(title="shop", domain=f"brand{n}.com") for n in range(200)}
    shown = random_lists(rng, 1200, ["x"], list(ads)[:199])
    shown = [
        (f"brand{ids[0][1:]} store" if n % 2 else f"thing{n % 50} store", ids)
        for n, (_, ids) in enumerate(shown)
    ]

    def rate(_, query, ids, position):
        return (0.02 if position else 0.5 / len(ids)) if "brand" in query else 0.1 / (position + 1)

    ranker = fit(clicked(rng, shown, rate), ads)
    brand = shown[1][1][0]
    lists = [[brand], [brand, "x", "y"]]
    assert ranker.rank(f"Brand {brand[1:]} outlet store", lists).best.index == 0
    assert ranker.rank("Brand 199 store", [["a199"], ["a199", "x", "y"]]).best.index == 1  # never shown
    assert ranker.rank("novel store", lists).best.index == 1


def test_an_ad_loses_to_its_twin_above(rng):
    ads = {f"a{n}": Ad(domain=f"d{n % 5}.com") for n in range(50)}

    def rate(_, query, ids, position):
        return 0.05 if ads[ids[position]].domain in [ads[ad].domain for ad in ids[:position]] else 0.15

    ranker = fit(clicked(rng, random_lists(rng, 600, ["q"], list(ads)), rate), ads)
    assert ranker.rank("q", [["a0", "a5"], ["a0", "a1"]]).click_yields == pytest.approx([0.2, 0.3], rel=0.1)


@pytest.mark.parametrize("field", DEFAULT_SCHEMA.names("request"))
def test_the_context_changes_the_best_list(rng, field):
    shown = random_lists(rng, 600, names("q", 30), ["a", "b", "c"], depths=(1,))
    contexts = [context(**{field: "xy"[n % 2]}) for n in range(600)]
    log = clicked(rng, shown, lambda n, _, ids, p: 0.2 if ids[p] == "ab"[n % 2] else 0.1, contexts=contexts)
    ranker = fit(log)
    assert [ranker.rank("q0", [["a"], ["b"]], **{field: value}).best.ads for value in "XY"] == [["a"], ["b"]]


def test_the_day_of_the_week_and_time_of_day_count(rng):
    shown = random_lists(rng, 800, names("q", 5), names("a", 5), (1,))
    times = rng.integers(112, size=800) * DAY // 4

    def rate(n, *_):
        return 0.05 * (2 if times[n] // DAY % 7 == 2 else 1) * (1.5 if times[n] % DAY == 0 else 1)

    ranker = fit(clicked(rng, shown, rate, 500, times=times))
    moments = [datetime.fromtimestamp(days * DAY, UTC) for days in (70.5, 72.5, 70)]
    yields = [ranker.rank("q0", [["a0"]], time=moment).best.click_yield for moment in moments]
    assert yields == pytest.approx([0.05, 0.1, 0.075], rel=0.15)


@pytest.mark.parametrize(("drifts", "queries"), [(False, 40), (True, 40), (False, 1), (True, 1)])
def test_old_clicks_are_forgotten_only_if_tastes_change(rng, drifts, queries):
    shown = random_lists(rng, 3000, names("q", queries), ["a", "b"], (1,))
    days = rng.integers(90, size=3000)

    def rate(n, _, ids, position):
        return 0.2 if (ids[0] == "b") == (drifts and days[n] >= 60) else 0.1

    days[0] = 100_000  # a mistyped year
    log = clicked(rng, shown, rate, times=days * DAY)
    ranker = fit(log)
    assert (ranker.model.manifest["half_life_days"] is not None) == drifts
    assert ranker.rank("q0", [["a"], ["b"]]).best.ads == (["b"] if drifts else ["a"])
    assert fit(log, off=[Feature.RECENCY]).rank("q0", [["a"], ["b"]]).best.ads == ["a"]


@pytest.mark.parametrize("feature", [Feature.COEC, Feature.MIXTURE])
def test_click_feedback_alone_carries_an_advertisers_history_to_a_new_ad(rng, feature):
    ads = {f"a{n}": Ad(account=f"c{n % 30}") for n in range(3000)}
    shown = random_lists(rng, 1500, names("q", 20), list(ads))
    log = clicked(rng, shown, lambda _, query, ids, p: 0.2 if int(ids[p][1:]) % 2 else 0.07)
    new = {"x": {"account": "c1"}, "y": {"account": "c2"}}
    good, poor = (
        fit(log, ads, on=[feature], off=[Feature.HIERARCHY]).rank("q0", [["x"], ["y"]], new).click_yields
    )
    assert (good, poor) == pytest.approx((0.2, 0.07), rel=0.25)


def test_segments_carry_a_phrase_to_an_unseen_query_without_spaces(rng):
    """The two phrases have the same characters, so single words cannot tell them apart."""
    fillers = [chr(0x5000 + n) for n in range(301)]
    shown = [(phrase + filler, ["a"]) for filler in fillers[:300] for phrase in ("東京", "京東")]
    log = clicked(rng, shown, lambda _, query, *rest: 0.3 if query.startswith("東京") else 0.1)
    ranker = fit(log, on=[Feature.SEGMENTS])
    yields = [ranker.rank(phrase + fillers[300], [["a"]]).best.click_yield for phrase in ("東京", "京東")]
    assert yields == pytest.approx([0.3, 0.1], rel=0.2)


def four_weeks(rng, level_of_day, weeks=4):
    """The rates predicted for the next Friday and Saturday, over the usual one. Day 2 is a Saturday."""
    days = rng.integers(7 * weeks, size=1500)
    shown = random_lists(rng, len(days), names("q", 5), names("a", 5), (1,))
    ranker = fit(clicked(rng, shown, lambda n, *_: 0.05 * level_of_day(days[n]), 500, times=days * DAY))
    moments = [datetime.fromtimestamp((7 * weeks + day) * DAY, UTC) for day in (1, 2)]
    return [ranker.rank("q0", [["a0"]], time=moment).best.click_yield / 0.05 for moment in moments]


@pytest.mark.parametrize(("weeks", "sale"), [(2, (2, 3)), (2, (9, 10)), (4, (23, 24)), (4, (26, 27))])
def test_a_sale_is_taken_neither_for_the_weekend_nor_for_a_trend(rng, weeks, sale):
    assert four_weeks(rng, lambda day: 1.7 if day in sale else 1, weeks) == pytest.approx([1, 1], abs=0.06)


def test_a_weekend_that_is_always_busier_is_learned_beside_a_sale(rng):
    levels = four_weeks(rng, lambda day: (1.3 if day % 7 in (2, 3) else 1) * (1.7 if day in (16, 17) else 1))
    assert levels == pytest.approx([1, 1.3], abs=0.07)
