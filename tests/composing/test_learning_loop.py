import json
from collections import Counter
from datetime import UTC, datetime

import duckdb
import msgspec
import pytest
from scipy.stats import chisquare

from cyp_model.errors import RequestError
from cyp_model.options.log_row import request_of
from cyp_trainer.reading import read_events, read_log
from tests.composing.made_up import ADS, BIDS, IDS, made_up

POOL = IDS[:8]
LISTS = [["a0", "a1"], ["a1", "a0"], ["a0", "a1"], ["a2", "a3"], ["a4"], []]
RULES = {"pinned": {"a3": 2}, "blocked_domains": ["shop1.example"], "min_click_rate": 0.03, "max_depth": 3}


def rank(**options):
    return made_up("rivals").rank("q", LISTS, **options)


def compose(**options):
    return made_up("rivals").compose("q", POOL, **RULES, **options)


@pytest.mark.parametrize("ask", [rank, compose])
def test_each_list_is_shown_as_often_as_its_propensity_says(ask):
    responses = [ask(request_id=n, explore={"rate": 0.5, "within": 0.5, "lists": 6}) for n in range(3000)]
    counts = Counter((tuple(response.best.ads), response.propensity) for response in responses)
    assert 2 < len(counts) == len({ads for ads, _ in counts}) <= 6
    assert sum(propensity for _, propensity in counts) == pytest.approx(1)
    assert chisquare(list(counts.values()), [3000 * propensity for _, propensity in counts]).pvalue > 0.001

    best = ask().best
    assert list(counts.most_common(1)[0][0][0]) == best.ads
    assert all(0.5 <= response.best.click_yield / best.click_yield <= 1 for response in responses)


def test_explored_lists_keep_the_constraints_and_report_their_own_numbers():
    options = {"explore": {"rate": 1, "within": 1, "lists": 1000}, "objective": "revenue", "bids": BIDS}
    ranker, depths = made_up("rivals"), set()
    for n in range(200):
        best = ranker.compose(
            "q", [*POOL, "a40"], one_per_advertiser=True, request_id=n, **RULES, **options
        ).best
        assert best.ads[1] == "a3" and "a1" not in best.ads and min(best.click_rates) >= 0.03
        assert len({ADS[ad].domain for ad in best.ads}) == len(best.ads)
        assert best.score == pytest.approx(
            ranker.rank("q", [best.ads], objective="revenue", bids=BIDS).best.score
        )
        depths.add(len(best.ads))
    assert depths == {2, 3}


@pytest.mark.parametrize("ask", [rank, compose])
def test_the_draw_depends_on_the_request_id_alone(ask):
    explore = {"rate": 1, "within": 1}
    assert all(
        ask(request_id=n, explore=explore) == ask(request_id=str(n), explore=explore) for n in range(20)
    )
    assert all(ask(request_id=n) == ask() for n in range(20))
    assert ask(request_id=1, explore={"rate": 0}).propensity == 1
    with pytest.raises(RequestError) as refusal:
        ask(explore=True)
    assert refusal.value.field == "request_id"


def test_a_log_row_has_a_time_an_id_and_a_propensity_even_if_the_request_has_none():
    row = rank(log=True).log
    assert row.request_id != rank(log=True).log.request_id
    assert abs((datetime.now(UTC) - row.time).total_seconds()) < 60
    assert (row.propensity, row.model_version) == (1, made_up("rivals").version)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_logged_rows_are_a_click_log_and_turn_back_into_their_requests(tmp_path, suffix):
    ranker, rows, greedy = made_up("rivals"), [], []
    money = {"bids": BIDS, "objective": {"clicks": 1, "revenue": 2}}
    requests = [
        (ranker.rank, {"lists": [["a0", 7], []], "device": "phone", "location": 12}),
        (ranker.rank, {"lists": LISTS, "bids": BIDS, "objective": "revenue"}),
        (ranker.compose, {"candidates": POOL, "placement": "top"}),
        (ranker.compose, {"candidates": POOL, **RULES, **money}),
        (
            ranker.compose,
            {"candidates": POOL, "pinned": {"a5": 1}, "min_depth": 4, "one_per_advertiser": True},
        ),
        (ranker.compose, {"candidates": POOL, "max_depth": 0}),
    ]
    for n, (ask, request) in enumerate(requests):
        request |= {"query": "Red Shoes", "request_id": n, "time": f"2024-03-01T12:00:0{n}+02:00"}
        response = ask(**request, explore={"rate": 1}, log=True)
        row = msgspec.to_builtins(response.log)
        assert (row["ads"], row["propensity"]) == (response.best.ads, response.propensity)
        greedy.append(ask(**request))
        assert ranker.answer(request_of(row)) == greedy[-1]
        rows.append(row | {"clicks": [n % 2] * len(row["ads"])})

    path = tmp_path / "log.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    if suffix == "parquet":
        duckdb.read_json(str(path)).write_parquet(str(path := tmp_path / "log.parquet"))
    assert read_log(path).clicks.sum() == sum(sum(row["clicks"]) for row in rows)
    events = read_events(path)
    assert events.propensity.tolist() == [row["propensity"] for row in rows]
    for n, expected in enumerate(greedy):
        lists = events.log.lists
        search = {"query": lists.queries[lists.query[n]], "time": datetime.fromtimestamp(lists.time[n], UTC)}
        assert ranker.answer(request_of(search | events.decision(n))) == expected
