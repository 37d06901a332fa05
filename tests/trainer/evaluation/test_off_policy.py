import numpy as np
import pytest

from cyp_trainer.evaluation.off_policy import ShownSlots, estimate_by_list, estimate_by_slot
from cyp_trainer.simulator import Market


def test_the_estimators_worked_by_hand():
    rows = [(1, 0.5, True, 0.4), (0, 0.5, False, 0.4), (2, 0.5, False, 0.2), (0, 0.25, True, 0.2)]
    rows += [(0, 0.75, False, 0.2), (0, 0.75, False, 0.2)]
    value = estimate_by_list(*(np.tile(column, 500) for column in zip(*rows, strict=True)))
    robust = (1.6 + 2 * (1 - 0.4) + 4 * (0 - 0.2)) / 6
    assert {name: figure.value for name, figure in value.figures.items()} == pytest.approx(
        {"logged": 0.5, "support": 1, "self_normalised": 2 / 6, "doubly_robust": robust, "gain": robust - 0.5}
    )
    assert value.effective_sample_size == pytest.approx(500 * (2 + 4) ** 2 / (4 + 16))
    assert value.figures["gain"].verdict == "worse"


def test_intervals_cover_the_truth_though_the_predictions_are_wrong():
    market = Market(100)
    rng = np.random.default_rng(0)
    lists = market.fresh.lists
    truth = market.truth(lists).click_yields
    first = np.unique(lists.query, return_index=True)[1]
    first = first[np.bincount(lists.query) >= 3]
    covered = []
    for _ in range(60):
        # The log favours each query's first list, and the model chooses its second.
        start = rng.choice(first, 4000)
        arm = rng.choice(3, 4000, p=[0.6, 0.2, 0.2])
        clicks = market.show(lists.take(start + arm), 1, rng).clicks
        value = estimate_by_list(clicks, np.where(arm == 0, 0.6, 0.2), arm == 1, 1.5 * truth[start + 1])
        if value.obstacle is None:
            intervals = [value.figures[name].interval for name in ("self_normalised", "doubly_robust")]
            covered.append([low < truth[first + 1].mean() < high for low, high in intervals])
            assert all(high - low < 0.1 for low, high in intervals)
    assert len(covered) >= 55 and np.mean(covered, axis=0).min() > 0.88


@pytest.mark.parametrize(
    ("impressions", "agreeing", "propensity", "click_rate", "reason"),
    [
        (5_000, 0, 1, 0.3, "never shows"),
        (1_000, 0.1, 0.1, 0.3, "effective sample"),
        (5_000, 1, 1, 0.001, "20 clicks"),
        (5_000, 0.7, 1, 0.3, "about 30% of impressions"),
        (5_000, 0.8, 0.5, 0.3, "more often than their propensities allow"),
    ],
)
def test_a_log_that_cannot_answer_says_why(impressions, agreeing, propensity, click_rate, reason):
    clicks = np.random.default_rng(0).binomial(1, click_rate, impressions)
    agrees = np.arange(impressions) < agreeing * impressions
    ones = np.ones(impressions)
    value = estimate_by_list(clicks, propensity * ones, agrees, 0.3 * ones)
    result = value.to_json()
    assert not result["answerable"] and reason in result["reason"] and reason in value.table().note
    assert result["self_normalised"]["value"] is None and result["doubly_robust"]["value"] is None


def explored_pair(rng, count=20_000, chance=0.1):
    """The log shows [a, b], or by `chance` [a, c]. The model would show [c, a], and overrates c by half."""
    true_appeal = {"a": 0.2, "b": 0.1, "c": 0.3}
    thought_appeal = true_appeal | {"c": 0.45}
    seen = np.tile([1, 0.5], count)
    ad = np.column_stack([["a"] * count, np.where(rng.random(count) < chance, "c", "b")]).ravel()

    def by_ad(values):
        return np.array([values[name] for name in ad])

    return ShownSlots(
        impression=np.arange(count).repeat(2),
        clicks=1.0 * (rng.random(2 * count) < seen * by_ad(true_appeal)),
        propensity=by_ad({"a": 1, "b": 1 - chance, "c": chance}),
        rate_as_shown=seen * by_ad(thought_appeal),
        rate_as_chosen=by_ad({"a": 0.1, "b": 0, "c": 0.45}),
        position_as_shown=np.tile([1, 2], count),
        position_as_chosen=by_ad({"a": 2, "b": 0, "c": 1}),
    )


def test_by_slot_finds_the_yield_of_a_list_that_was_never_shown_and_corrects_the_model():
    value = estimate_by_slot(explored_pair(np.random.default_rng(0)), np.full(20_000, 0.55))
    assert value.estimator == "by slot" and "assumes" in value.table().note
    for name in ("self_normalised", "doubly_robust"):
        low, high = value.figures[name].interval
        assert 0.33 < low < 0.3 + 0.1 < high < 0.47
    assert value.figures["support"].value == pytest.approx(1, abs=0.05)


def test_by_slot_gives_half_credit_for_what_is_claimed_beyond_position_and_spans_the_rest():
    slots = explored_pair(np.random.default_rng(0))
    honest = estimate_by_slot(slots, np.full(20_000, 0.55)).figures["self_normalised"]
    boastful = slots._replace(rate_as_chosen=1.44 * slots.rate_as_chosen)
    figure = estimate_by_slot(boastful, np.full(20_000, 1.44 * 0.55)).figures["self_normalised"]
    assert figure.value == pytest.approx(1.2 * honest.value)
    assert figure.interval[0] < honest.value < 1.44 * honest.value < figure.interval[1]


def test_by_slot_declines_when_most_of_the_choice_was_never_shown():
    slots = explored_pair(np.random.default_rng(0), chance=1e-9)
    value = estimate_by_slot(slots, np.full(20_000, 0.55))
    assert "too few of the ads" in value.obstacle and "gain" not in value.figures


def test_by_slot_allows_that_an_ad_was_passed_over_for_a_reason():
    """The model claims 0.1 for a, which is checked, and then 0.1 more for an ad that was never shown."""
    slots = explored_pair(np.random.default_rng(0), chance=1e-9)
    checked = estimate_by_slot(slots, np.full(20_000, 0.1)).figures["doubly_robust"].value
    figure = estimate_by_slot(slots, np.full(20_000, 0.2)).figures["doubly_robust"]
    assert figure.value - checked == pytest.approx(0.085, abs=0.005)
    assert figure.interval[0] < checked + 0.05 < checked + 0.1 < figure.interval[1]
