import msgspec
import numpy as np
import pytest

from cyp_model.errors import RequestError
from tests.model.made_up import made_up

LISTS = [["a0", "a1"], [], ["a2"], ["a1", "a2", "a0"]]
BIDS = {"a0": 0.1, "a1": 0.2, "a2": 50}


def rank(lists=LISTS, **options):
    return made_up("rivals").rank("q", lists, **options)


@pytest.mark.parametrize(
    ("objective", "per_click", "per_money"),
    [("clicks", 1, 0), ("revenue", 0, 1), ({"clicks": 30, "revenue": 0.5}, 30, 0.5)],
)
def test_scores_follow_from_click_rates_and_bids(objective, per_click, per_money):
    alone = [rank([ads]).best for ads in LISTS]
    revenues = np.array([np.dot(best.click_rates, [BIDS[ad] for ad in best.ads]) for best in alone])
    expected = per_click * np.array([best.click_yield for best in alone]) + per_money * revenues

    response = rank(bids=BIDS, objective=objective)
    assert response.scores == pytest.approx(expected)
    assert response.click_yields == rank().click_yields
    assert (response.best.index, response.best.score) == (expected.argmax(), max(response.scores))
    assert response.best.revenue == (pytest.approx(revenues[expected.argmax()]) if per_money else None)


def test_bids_alone_change_nothing_and_a_plain_response_has_no_options_fields():
    assert rank(bids={"a2": 50}) == rank()
    plain = msgspec.to_builtins(rank())
    assert set(plain["best"]) == {"index", "ads", "click_yield", "click_rates"}
    assert not set(plain) & {"scores", "propensity", "log", "explanation", "click_scores"}


def test_only_empty_lists_earn_nothing():
    assert rank([[]], objective="revenue").scores == [0]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"objective": "revenue"}, "missing_bid"),
        ({"objective": {"revenue": 1}, "bids": {"a0": 1, "a1": 1}}, "missing_bid"),
        ({"objective": {}}, "invalid_request"),
        ({"objective": "profit"}, "invalid_request"),
        *[({"bids": BIDS | {"a0": bid}}, "invalid_request") for bid in (-1, np.nan, np.inf, "1")],
    ],
)
def test_both_routes_refuse(options, code):
    for call in (lambda: rank(**options), lambda: made_up("rivals").compose("q", list(BIDS), **options)):
        with pytest.raises(RequestError) as refusal:
            call()
        assert refusal.value.code == code


@pytest.mark.parametrize("unit", [1e-300, 1e13])
def test_the_currencys_unit_does_not_change_the_list(unit):
    def shown(bids):
        return made_up("rivals").compose("q", list(BIDS), bids=bids, objective="revenue").best.ads

    assert shown({ad: bid * unit for ad, bid in BIDS.items()}) == shown(BIDS)


def test_the_python_api_takes_integer_ids_as_keys():
    def revenue(ad):
        return rank([[ad]], ads={ad: {"title": "shoes"}}, bids={ad: 2}, objective="revenue").best.revenue

    assert revenue(7) == revenue(np.int64(7)) == revenue("7") > 0
