from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from cyp_model.lists import FeatureColumn, Scores
from cyp_trainer.evaluation.baseline import incumbent
from tests.builders import context, make_log

LISTS = 600


@pytest.fixture(scope="module")
def world():
    """A log in which position matters more on one placement, the true rates, and those that ignore it."""
    rng = np.random.default_rng(0)
    appeal = rng.normal(-1, 0.7, (LISTS, 3))
    steepness = np.where(np.arange(LISTS) % 2, 1.2, 0.3)
    truth = expit(appeal - np.outer(steepness, np.arange(3)))
    rows = [("q", list("abc"), clicks, 200) for clicks in rng.binomial(200, truth)]
    return make_log(rows, contexts=[context(str(n % 2)) for n in range(LISTS)]), truth, expit(appeal)


def judged(log, column, model):
    log = replace(log, lists=replace(log.lists, features={"pctr": FeatureColumn(column.ravel())}))
    return incumbent(log, "pctr", Scores(model.sum(axis=1), model.ravel()))


def test_a_column_that_ignores_position_gets_each_placements_own_offsets(world):
    log, truth, blind = world
    reference = judged(log, blind, truth)
    assert reference.got_offsets and reference.scores.click_rates == pytest.approx(truth.ravel(), rel=0.06)


def test_a_column_that_is_right_or_no_more_wrong_than_the_model_stays_as_logged(world):
    log, truth, blind = world
    for column, model in ((truth, truth), (truth, blind), (blind, blind)):
        reference = judged(log, column, model)
        assert not reference.got_offsets and reference.scores.click_rates == pytest.approx(column.ravel())
