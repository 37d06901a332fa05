import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from typer.testing import CliRunner

from cyp_cli.main import app
from cyp_model import Ranker
from cyp_model.errors import CypError
from cyp_model.stores import open_store
from cyp_trainer.evaluation.assessment import assess
from cyp_trainer.reading import read_log
from cyp_trainer.simulator import write_market
from tests.builders import make_log

TIME = "2026-02-09T12:00:00Z"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, market, model):
    folder = tmp_path_factory.mktemp("market")
    write_market(market, folder)
    open_store(str(folder / "store"), "default").publish(model)
    return folder


@pytest.fixture
def evaluate(folder):
    def run(log, *options):
        arguments = [log, "--ads", folder / "all_ads.csv", "--store", folder / "store", *options]
        return CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False).stdout

    return run


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_the_model_beats_one_score_for_all_and_the_slices_add_up(evaluate, folder, market, ranker):
    result = json.loads(evaluate(folder / "test.csv", "--json"))
    measures = result["measures"]
    constant = result["constant_score"]
    assert measures["rgcy@1"]["low"] > constant["rgcy@1"]["high"]
    errors = ranker.score(market.test.lists, market.ads).click_yields - market.test.click_yield
    rmse = np.sqrt(np.average(errors**2, weights=market.test.impressions))
    assert measures["rmse"]["value"] == pytest.approx(rmse, rel=1e-4)

    shown = {name: part["impressions"] for name, part in result["slices"].items()}
    total = market.test.impressions.sum()
    lists = market.test.lists
    assert sum(shown[f"depth_{depth}"] for depth in (1, 2, 3, 4)) == total == result["impressions"]
    cold = [not market.train_ads.keys() >= set(lists.ads_of(row)) for row in range(len(lists))]
    unseen = ~np.isin(lists.queries, market.train.lists.queries)[lists.query]
    assert shown["cold_ads"] == total - shown["warm_ads"] == market.test.impressions[cold].sum()
    assert shown["unseen_queries"] == total - shown["seen_queries"] == market.test.impressions[unseen].sum()
    assert result["off_policy"] is None and result["warnings"] == []


def test_the_terminal_and_the_report_show_the_same_figures(evaluate, folder, model, tmp_path):
    text = evaluate(folder / "test.csv", "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    figure = next(line for line in text.splitlines() if line.startswith("| RGCY@1")).split()[3]
    assert f">{figure} <small>" in page and model.version in page and model.version in text
    assert "Learning curves" in page and ", ".join(model.manifest["topics"][0]) in page


def test_lists_that_are_too_deep_are_left_out_aloud(ranker):
    deep = ("q", list("abcde"), 1, 70)
    totals_only = ("q", ["a"], 1, 5)
    result = assess(ranker, make_log([deep, totals_only]), {})
    assert result.whole.impressions == 5 and "70 impressions of lists deeper" in result.warnings[0]
    with pytest.raises(CypError, match="--max-depth"):
        assess(ranker, make_log([deep]), {})


def test_a_log_that_training_may_have_seen_gets_a_warning(model, folder):
    log = read_log(folder / "train.csv")
    manifest = model.manifest | {"inputs": log.source["inputs"], "latest_log_time": 100_000}
    ranker = Ranker(replace(model, manifest=manifest), warm_options=False)
    assert "trained on train.csv" in assess(ranker, log, {}).warnings[0]
    timed = make_log([("q", ["a"], [1], 7), ("q", ["a"], [1], 9)], times=[0, 172_800])
    assert assess(ranker, timed, {}).warnings[0].startswith("7 impressions are older")


@pytest.mark.parametrize("route", ["rank", "compose"])
def test_logged_responses_give_the_true_yield_of_the_best_lists(route, evaluate, market, ranker, tmp_path):
    def ask(query, **options):
        pool = market.pool(query)
        options |= {"ads": {ad: market.ads[ad] for ad in pool}, "time": TIME, "device": "mobile"}
        if route == "rank":
            return ranker.rank(query, [pool[:1], pool[1:4], pool[-2:]], **options)
        bids = {ad: market.bids[ad] for ad in pool}
        return ranker.compose(query, pool, bids=bids, objective="revenue", max_depth=2, **options)

    queries = market.queries[:100] * 25
    explore = {"rate": 0.6, "within": 1, "lists": 3}
    rows = [
        msgspec.to_builtins(ask(query, request_id=n, explore=explore, log=True).log)
        for n, query in enumerate(queries)
    ]
    clicks = market.show(
        market.lists([(r["query"], r["ads"]) for r in rows]), 1, np.random.default_rng(0)
    ).clicks
    log = write_rows(tmp_path / "log.jsonl", (r | {"clicks": c} for r, c in zip(rows, clicks, strict=True)))
    result = json.loads(evaluate(log, "--json"))["off_policy"]

    best = [(query, ask(query).best.ads) for query in queries[:100]]
    truth = market.truth(market.lists(best)).click_yields.mean()
    assert result["answerable"] and result["impressions"] == len(rows)
    for name in ("self_normalised", "doubly_robust"):
        assert result[name]["low"] < truth < result[name]["high"] < truth + 0.06
    weights = [(row["ads"] == best[n % 100][1]) / row["propensity"] for n, row in enumerate(rows)]
    assert result["support"]["value"] == pytest.approx(np.mean(weights))


def test_rows_that_cannot_be_replayed_are_counted_by_cause(evaluate, tmp_path):
    row = {"query": "q", "ads": ["a"], "clicks": [0]}
    extras = [{}, {"propensity": 1}, {"propensity": 1, "lists": [["a"], list("abcde")]}]
    log = write_rows(tmp_path / "log.jsonl", (row | e | {"request_id": n} for n, e in enumerate(extras)))
    text = evaluate(log)
    assert "cannot answer: no impression can be replayed" in text
    for cause in ("no propensity", "neither lists nor candidates", "a request that the model refuses"):
        assert f"Left out: 1 with {cause}" in text


def test_counts_with_a_propensity_still_get_the_other_measures(evaluate, tmp_path):
    row = {"query": "q", "ads": ["a"], "clicks": [3], "impressions": 50, "propensity": 0.5}
    result = json.loads(evaluate(write_rows(tmp_path / "log.jsonl", [row]), "--json"))
    assert "holds counts" in result["off_policy"]["reason"] and result["measures"]["rmse"]["value"] > 0
