import numpy as np
import pytest

from cyp_trainer.coec import ReferenceRates, clicks_by_slot, coec, reference_rates
from tests.builders import make_log


def test_little_history_stays_near_one():
    ratios = coec(np.array([0, 1, 2000]), np.array([0, 0.1, 1000]))
    assert ratios == pytest.approx([1, 6 / 5.1, 2], rel=0.01)


def test_a_total_is_shared_out_by_reciprocal_position():
    log = make_log([("q", ["a", "b"], 9, 100), ("q", ["b", "a"], [1, 4], 100)])
    assert clicks_by_slot(log) == pytest.approx([6, 3, 1, 4])


def test_reference_rates_come_from_the_counted_lists():
    log = make_log([("q", ["a", "b"], [300, 100], 1000), ("q", ["b", "a"], [500, 300], 1000)])
    assert reference_rates(log) == pytest.approx([0.4, 0.2] * 2, rel=0.01)
    assert reference_rates(log, np.array([True, False])) == pytest.approx([0.3, 0.1] * 2, rel=0.01)


def test_a_deeper_list_takes_the_rates_of_its_positions():
    clicks = np.array([500, 300, 100])
    rates = ReferenceRates(np.array([0, 0, 1]), np.array([1, 2, 2]), clicks, np.full(3, 1000))
    assert rates.at(np.array([0, 1, 39]), np.full(3, 40)) == pytest.approx([0.4, 0.1, 0.1], rel=0.01)
