import numpy as np
import pytest

from cyp_model.lists import Scores
from cyp_trainer.evaluation import Judge
from cyp_trainer.evaluation.baseline import position_alone
from cyp_trainer.evaluation.judge import JudgedScores
from cyp_trainer.evaluation.slices import Slicer, slicings, weaknesses
from cyp_trainer.simulator import Marketplace


@pytest.fixture(scope="module")
def shop():
    return Marketplace(100, requests=20_000)


def sliced(shop, rates):
    log = shop.train.log
    scores = Scores(np.bincount(log.lists.list_of_slot, rates), rates)
    judge = Judge(log)
    slicer = Slicer(
        judge, JudgedScores(judge, scores), JudgedScores(judge, position_alone(log, scores).scores)
    )
    every = slicings(log.lists, shop.ads, log.lists.schema, by_slot=True)
    slices = [part for slicing in every for part in slicer.slices(slicing)]
    return slices, weaknesses(slices, rates.sum() / log.clicks.sum(), "position alone")


def styles(shop):
    lists = shop.train.log.lists
    return np.array([shop.ads[ad].features["style"] for ad in lists.ad_ids])[lists.ad]


def test_each_columns_slices_add_up_and_the_truth_has_no_weak_one(shop):
    slices, weak = sliced(shop, shop.train.truth)
    lists = shop.train.log.lists
    columns = {part.column for part in slices}
    assert columns >= {"position", "placement", "device", *(column.name for column in lists.schema.added)}
    for column in columns:
        assert sum(part.shown.value for part in slices if part.column == column) == len(lists.ad)
    assert weak == []

    price = lists.features["price"].values
    cheapest = next(part for part in slices if part.column == "price")
    rows = price < float(cheapest.name.removeprefix("under "))
    assert cheapest.shown.value == rows.sum() == pytest.approx(len(price) / 5, rel=0.1)
    observed = shop.train.log.slot_clicks[rows].sum()
    assert cheapest.calibration.value == pytest.approx(shop.train.truth[rows].sum() / observed)


def test_a_fault_in_one_slice_is_named_first_and_one_in_all_is_no_slices(shop):
    truth = shop.train.truth
    style = styles(shop)
    _, weak = sliced(shop, truth * np.where(style == style[0], 0.5, 1))
    assert (weak[0].part.column, weak[0].part.name) == ("style", style[0]) and "too few" in weak[0].fault
    assert sliced(shop, truth * 0.85)[1] == []


def test_a_slice_that_is_calibrated_but_loses_to_the_reference_is_weak(shop):
    rates = shop.train.truth.copy()
    top = shop.train.log.lists.position == 0
    rates[top] = np.random.default_rng(0).permutation(rates[top])
    weak = {(part.column, part.name): fault for part, fault, _ in sliced(shop, rates)[1]}
    assert "above that of position alone" in weak["position", "1"]
