import math
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import bernoulli, mannwhitneyu

from cyp_model.errors import CypError
from cyp_model.lists import Scores
from cyp_trainer.evaluation import Estimate, Judge, Table
from cyp_trainer.evaluation.bootstrap import Bootstrap
from cyp_trainer.evaluation.calibration import calibration_curve
from cyp_trainer.evaluation.judge import JudgedScores
from cyp_trainer.evaluation.log_loss import scores_of
from cyp_trainer.evaluation.measures import OF_CHOICES
from cyp_trainer.evaluation.ranking import Ranking
from cyp_trainer.simulator import Market, Marketplace
from tests.builders import context, make_log

ROWS = [
    ("shoes", ["a"], [30], 100),
    ("shoes", ["a", "b"], [15, 5], 100),
    ("shoes", ["b"], [20], 200),
    ("hats", ["c"], [10], 50),
    ("hats", ["d"], [20], 50),
    ("alone", ["e"], [50], 100),
]
PREDICTED = [0.2, 0.3, 0.1, 0.1, 0.4, 0.4]  # puts the best shoes second and the best hats first


def values(log, predicted, rates=None, **options):
    scores = Scores(np.array(predicted), rates and np.array(rates))
    return {name: figure.value for name, figure in Judge(log).measure(scores, **options).items()}


def test_every_measure_worked_by_hand():
    # Logged yields are 0.175 for shoes and 0.3 for hats. Only shoes has more than two lists.
    figures = values(make_log(ROWS), PREDICTED, cutoffs=(1, 2))
    del figures["log_loss"]
    assert figures == pytest.approx(
        {
            "click_gain": (400 * (0.2 - 0.175) + 100 * (0.4 - 0.3)) / 150,
            "precision@1": (0 + 1) / 2,
            "precision@2": 1,
            "map": (1 / 2 + 1) / 2,
            "rgcy@1": (400 * (0.2 - 0.175) + 100 * (0.4 - 0.3)) / (400 * (0.3 - 0.175) + 100 * (0.4 - 0.3)),
            "rgcy@2": 1,
            "regret": (0.1 + 0) / 2,
            "rmse": math.sqrt((100 + 100 + 50 + 100) * 0.1**2 / 600),
            "calibration": (20 + 30 + 20 + 5 + 20 + 40) / 150,
            "auc": math.nan,
            "pr_auc": math.nan,
        },
        nan_ok=True,
    )


def test_the_aucs_worked_by_hand():
    log = make_log([("q", ["a", "b"], [6, 1], 10), ("r", ["c"], [3], 10), ("r", ["d"], 9, 10)])
    # From the highest rate: 6 of 10 clicked, then a tie that brings it to 10 of 30. A total has no slots.
    figures = values(log, [0.6, 0.1, 0.9], rates=[0.5, 0.1, 0.1, 0.9])
    assert figures["pr_auc"] == pytest.approx(0.6 * 6 / 10 + 0.4 * 10 / 30)
    assert figures["auc"] == pytest.approx((6 * (16 + 4 / 2) + 4 * 16 / 2) / (10 * 20))


def test_the_measures_of_slots_agree_with_their_definitions_on_single_requests():
    shop = Marketplace(50, requests=3_000, max_depth=32)
    log, truth = shop.test.log, shop.test.truth
    scores = Scores(np.bincount(log.lists.list_of_slot, truth), truth)
    judge = Judge(log)
    measures = judge.measure(scores)
    clicked = log.slot_clicks > 0
    wins = mannwhitneyu(truth[clicked], truth[~clicked]).statistic
    assert measures["auc"].value == pytest.approx(wins / clicked.sum() / (~clicked).sum(), abs=1e-5)
    assert measures["log_loss"].value == pytest.approx(-bernoulli.logpmf(clicked, truth).mean(), rel=1e-4)
    assert judge.units == "requests" and judge.size.queries_with_a_choice > 0
    assert not any(measures[name].is_defined for name in OF_CHOICES)
    rows = [log.lists.ads_of(row) for row in range(len(log))]
    placements = np.array(log.lists.context_values("placement"))[log.lists.context]
    assert judge.size.lists == len(set(zip(log.lists.query, placements, map(tuple, rows), strict=True)))

    deep = log.lists.depth > 6
    part = JudgedScores(judge, scores).measure(deep)
    alone = Judge(log.take(deep))
    assert judge.size_of(deep) == alone.size
    for name, figure in alone.measure(scores_of(scores, log.lists, deep)).items():
        assert part[name].value == pytest.approx(figure.value, nan_ok=True)


def test_an_ad_alone_on_its_row_is_a_rival_only_of_those_in_its_place():
    log = make_log([("q", ["a"], [30], 100), ("q", ["b"], [5], 100), ("q", ["c"], [9], 100)])
    placed = replace(log.lists, stated_position=np.array([0, 2, 2]), stated_depth=np.array([3, 3, 3]))
    assert values(replace(log, lists=placed), [0.3, 0.2, 0.1])["regret"] == pytest.approx(0.04)


def test_tied_scores_share_their_yields():
    figures = values(make_log(ROWS), [0.2] * 6)
    assert figures["precision@1"] == pytest.approx((1 / 3 + 1 / 2) / 2)
    assert figures["regret"] == pytest.approx(0.1)


@given(st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=1, max_size=5))
def test_average_precision_is_the_mean_over_every_order_of_the_ties(items):
    items = [(items[0][0], True), *items[1:]]
    precisions = []
    for order in permutations(items):
        hits = np.array([relevant for _, relevant in sorted(order, key=lambda item: -item[0])])
        precisions.append((hits.cumsum() / (np.arange(len(hits)) + 1))[hits].mean())
    scores, relevant = (np.tile(column, 2) for column in zip(*items, strict=True))
    ranking = Ranking(np.repeat([0, 1], len(items)), scores)
    assert ranking.average_precision(relevant) == pytest.approx([np.mean(precisions)] * 2)


def test_a_list_shown_in_several_periods_and_on_several_devices_counts_once():
    rows = [("shoes", ["a"], [29], 40), ("shoes", ["a"], [1], 60), *ROWS[1:]]
    contexts = [context(device="mobile")] + [context()] * 6
    split = values(
        make_log(rows, times=[0, 86_400, 0, 0, 0, 0, 0], contexts=contexts), [0.35, 0.1, *PREDICTED[1:]]
    )
    pooled = values(make_log(ROWS), PREDICTED)
    assert split.pop("log_loss") < pooled.pop("log_loss")
    assert split == pytest.approx(pooled, nan_ok=True)


def test_order_tells_lists_apart_and_the_empty_list_is_one():
    log = make_log([("q", ["a", "b"], [1, 1], 10), ("q", ["b", "a"], [0, 1], 10), ("q", [], [], 10)])
    assert Judge(log).size.lists == 3
    assert values(log, [0.1, 0.2, 0])["regret"] == pytest.approx(0.1)


def test_lists_of_different_placements_are_no_choice():
    log = make_log(ROWS[:2], contexts=[context("top"), context("bottom")])
    assert Judge(log).size.queries_with_a_choice == 0
    assert math.isnan(values(log, [0.3, 0.2])["rgcy@1"])


def test_a_log_with_no_clicks_gives_no_ratios_and_a_thin_log_no_intervals():
    log = make_log([("q", ["a"], [0], 5), ("q", ["b"], [0], 5)])
    figures = Judge(log).measure(Scores(np.array([0.1, 0.1]), np.array([0.1, 0.1])))
    assert [str(figures[name]) for name in ("rgcy@1", "calibration", "pr_auc")] == ["n/a"] * 3
    assert figures["rmse"].to_json() == {"value": pytest.approx(0.1), "low": None, "high": None}
    assert figures["rmse"].within_noise


def test_a_score_that_is_not_finite_is_refused():
    with pytest.raises(CypError, match="finite"):
        values(make_log(ROWS), [math.nan, *PREDICTED[1:]])


@pytest.mark.parametrize("units", [200, 20_000])
def test_the_interval_has_the_textbook_width_however_many_rows_a_unit_has(units):
    figures = np.random.default_rng(1).normal(size=units)
    low, high = Bootstrap(units).mean(np.arange(units).repeat(5), figures.repeat(5)).interval
    assert high - low == pytest.approx(2 * 1.96 * figures.std() / math.sqrt(units), rel=0.12)


def test_a_paired_difference_sees_what_overlapping_intervals_hide():
    market = Market(500)
    truth = market.truth(market.test.lists)
    judge = Judge(market.test)
    exact = judge.measure(truth)
    high = judge.measure(Scores(truth.click_yields * 1.005, truth.click_rates))
    assert high["calibration"].interval[0] < exact["calibration"].interval[1]
    assert not (high["calibration"] - exact["calibration"]).within_noise
    assert (high["regret"] - exact["regret"]).within_noise
    for name in ("pr_auc", "rmse", "map", "rgcy@1"):
        assert exact[name].interval[0] < exact[name].value < exact[name].interval[1]
    assert exact["regret"].value > 0 == Judge(market.test, truth.click_yields).measure(truth)["regret"].value


def test_the_calibration_curve_splits_impressions_evenly():
    predicted, observed = calibration_curve(make_log(ROWS), Scores(np.array(PREDICTED), None), bins=2)
    assert predicted == pytest.approx([25 / 250, 110 / 350])
    assert observed == pytest.approx([30 / 250, 120 / 350])


def test_a_table_prints_as_markdown():
    table = Table("Title", ["Name", "MAP"], [["ours", Estimate(0.5)]], "Note.")
    assert str(table) == "Title\n\n| Name | MAP    |\n| ---- | ------ |\n| ours | 0.5000 |\n\nNote."
