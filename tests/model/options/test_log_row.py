import json
from datetime import UTC, datetime

import duckdb
import msgspec
import pytest

from cyp_model.options.log_row import request_of
from cyp_trainer.reading import read_events, read_log
from tests.model.composing.test_exploration import LISTS, POOL, RULES, rank
from tests.model.made_up import BIDS, made_up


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
        (ranker.rank, {"lists": LISTS, **money, "auction": {}}),
        (ranker.compose, {"candidates": POOL, **money, "auction": {"rule": "vcg", "reserve": 0.9}}),
        (ranker.compose, {"candidates": POOL, **money, "auction": {"reserve": {"a0": 0.5, "a2": 9, "x": 1}}}),
    ]
    for n, (ask, request) in enumerate(requests):
        request |= {"query": "Red Shoes", "request_id": n, "time": f"2024-03-01T12:00:0{n}+02:00"}
        response = ask(**request, explore={"rate": 1}, log=True)
        row = msgspec.to_builtins(response.log)
        assert (row["ads"], row["propensity"]) == (response.best.ads, response.propensity)
        assert row.get("prices") == response.best.prices
        assert row["click_rates"] == response.best.click_rates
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
        search["placement"] = lists.context_values("placement")[lists.context[n]]
        assert ranker.answer(request_of(search | events.decision(n))) == expected
