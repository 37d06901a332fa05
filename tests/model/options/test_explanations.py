import numpy as np
import pytest
from scipy.special import expit

from tests.model.made_up import made_up

NEW_AD = {"title": "Cheap golf shoes", "body": "Free returns for a year", "domain": "new.example"}


def test_parts_add_up_to_the_score_behind_each_click_rate(ranker, market):
    for query in market.queries[:5]:
        first, second, third, *_ = market.pool(query)
        ads = {"new": NEW_AD, second: {"title": "A changed title"}}
        response = ranker.rank(query, [[first, "new", second, "unknown"], [third]], ads, explain=True)
        slots = response.explanation.slots
        assert [slot.ad for slot in slots] == response.best.ads
        assert [slot.click_rate for slot in slots] == response.best.click_rates
        for slot in slots:
            assert list(slot.parts) == ["LB", "FM", "IM"]
            assert sum(slot.parts.values()) == pytest.approx(slot.score)
            assert expit(slot.score) == pytest.approx(slot.click_rate, rel=1e-4)
            sizes = [abs(feature.score) for feature in slot.features]
            assert sizes == sorted(sizes, reverse=True)


def test_each_feature_is_the_weight_that_was_planted():
    slots = made_up("rivals").rank("q", [["a5", "a6"]], explain=True).explanation.slots
    for slot, bias, place in zip(slots, (-1.2, -1.6), ("position 1", "position 2"), strict=True):
        features = {feature.name: feature for feature in slot.features}
        assert features["position"].score == slot.parts["LB"] == pytest.approx(bias)
        assert features["ad position"].about == f'ad "{slot.ad}", {place}'
        assert features["ad rivalry"].about == f'ad "{slot.ad}", the other ads in the list'
        assert sum(feature.score for feature in slot.features) == pytest.approx(slot.score)
        assert expit(slot.score) == pytest.approx(slot.click_rate, rel=1e-5)


def test_the_paper_forms_slots_and_list_score_give_its_yield():
    response = made_up("paper").compose("q", ["a1", "a2", "a3"], min_depth=2, explain=True)
    explanation = response.explanation
    assert explanation.list_score == -2
    assert {slot.click_rate for slot in explanation.slots} == {None}
    total = explanation.list_score + sum(slot.score for slot in explanation.slots)
    assert np.logaddexp(0, total) == pytest.approx(response.best.click_yield, rel=1e-5)


def test_a_cold_ad_has_its_topics_and_every_family_can_be_worded(ranker, monkeypatch):
    monkeypatch.setattr("cyp_model.options.explanation.FEATURES_NAMED", 1000)
    (slot,) = ranker.rank("golf shoes", [["new"]], {"new": NEW_AD}, explain=True).explanation.slots
    assert slot.topics and slot.topics[0].weight == max(topic.weight for topic in slot.topics)
    assert slot.topics[0].words in [words[:5] for words in ranker.model.manifest["topics"]]
    assert sum(feature.score for feature in slot.features) == pytest.approx(slot.score)
    said = " ".join(feature.about for feature in slot.features)
    assert 'query "golf shoes"' in said and 'title "cheap golf shoes"' in said


def test_a_click_score_averages_the_rate_over_the_logs_places():
    """The made-up log has 30 impressions of two ads and 10 of one."""
    ranker = made_up("rivals")

    def rate(*ads):
        return ranker.rank("q", [ads]).best.click_rates[ads.index("a7")]

    expected = (10 * rate("a7") + 30 * rate("a7", "unknown") + 30 * rate("unknown", "a7")) / 70
    assert ranker.rank("q", [["a7"]], click_scores=True).click_scores == {"a7": pytest.approx(expected)}
    scores = ranker.compose("q", ["a1", "a7", "a9"], click_scores=True).click_scores
    assert (list(scores), scores["a7"]) == (["a1", "a7", "a9"], pytest.approx(expected))
