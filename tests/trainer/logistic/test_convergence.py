"""Logs whose clicks are far from independent converge, and a fit that does not converge gives no model."""

import numpy as np
import pytest

from cyp_model.errors import CypError
from cyp_trainer.logistic import rivalry
from cyp_trainer.logistic.weight_update import WeightGroup
from tests.builders import make_log
from tests.trainer.logistic.planted import fit
from tests.trainer.one_click import at_most_one, calibration, cascade, exactly_one, one_click_log


@pytest.mark.parametrize("seed", range(4))
def test_ads_seen_once_get_no_credit_for_a_lists_only_click(seed):
    log = one_click_log(at_most_one, 10, lists=1500, queries=900, spread=0)
    ranker = fit(log, seed=seed)
    assert calibration(ranker, log) == pytest.approx(1, abs=0.02)
    assert np.ptp(ranker.model.manifest["learning_curve"][-4:]) < 0.002
    assert ranker.model.manifest["prior_deviations"]["ad"] < 0.3


@pytest.mark.parametrize("depth", [2, 5, 10])
@pytest.mark.parametrize("chances", [at_most_one, exactly_one, cascade])
@pytest.mark.parametrize(
    "shape", [{}, {"impressions": 5000, "lists": 300}, {"totals": True}], ids=["requests", "sums", "totals"]
)
def test_a_log_of_one_click_a_list_is_predicted_within_two_percent(chances, depth, shape):
    log = one_click_log(chances, depth, **shape)
    assert calibration(fit(log), log) == pytest.approx(1, abs=0.02)


def test_huge_rows_that_the_model_cannot_fit_settle_in_further_sweeps():
    log = one_click_log(cascade, 10, lists=120, spread=2.5, impressions=10**9)
    ranker = fit(log)
    assert len(ranker.model.manifest["learning_curve"]) > 39
    assert calibration(ranker, log) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    "rows",
    [
        [("q", ["a"], [1], 1)],
        [("q", ["a", "b"], [0, 0], 10**9)],
        [("q", list("abcdefghij"), [5] * 10, 5)],
        [("q", ["a", "b"], 1, 3), ("q", ["b", "a"], [0, 1], 1), ("r", ["c"], [10**8], 10**9)],
    ],
    ids=["one click", "no click", "every ad clicked", "lopsided"],
)
def test_odd_logs_raise_no_false_alarm(rows):
    log = make_log(rows)
    predicted = fit(log).score(log.lists).click_yields @ log.impressions
    assert predicted == pytest.approx(log.clicks.sum(), rel=0.02, abs=3)


def test_a_fit_that_swings_gives_no_model(monkeypatch):
    update = rivalry.Rivalry.update

    def swing(self, *arguments):
        below = self.weights[rivalry.BELOW]
        update(self, *arguments)
        self.weights[rivalry.BELOW] = -0.3 - below
        self.refresh()

    monkeypatch.setattr(rivalry.Rivalry, "update", swing)
    with pytest.raises(CypError, match=r"did not converge.* for the log's [\d,]+"):
        fit(one_click_log(at_most_one, 10, lists=300))


def test_more_clicks_than_any_rate_can_give_are_refused():
    with pytest.raises(CypError, match="predicts 1,000 clicks for the log's 3,000"):
        fit(make_log([("q", ["a"], [3000], 1000)]))


def test_weights_that_are_not_numbers_give_no_model(monkeypatch):
    monkeypatch.setattr(WeightGroup, "update_variance", lambda group: setattr(group, "variance", np.nan))
    with pytest.raises(CypError, match="did not converge"):
        fit(one_click_log(cascade, 2))
