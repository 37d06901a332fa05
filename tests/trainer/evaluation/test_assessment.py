import json

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from cyp_cli.main import app
from cyp_model import Ranker
from cyp_model.errors import CypError
from cyp_model.stores import open_store
from cyp_trainer.evaluation import presentation
from cyp_trainer.evaluation.assessment import assess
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
    figure = next(line for line in text.splitlines() if line.startswith("| RGCY@1")).split("|")[2].split()[0]
    assert f">{figure} <small>" in page and model.version in page and model.version in text
    assert "Learning curves" in page and ", ".join(model.manifest["topics"][0]) in page


def test_a_log_of_sums_gets_its_verdict_from_the_gain_over_the_logged_lists(evaluate, folder):
    result = json.loads(evaluate(folder / "test.csv", "--json"))
    gain = result["measures"]["click_gain"]
    assert (result["verdict"], result["verdict_basis"], result["verdict_gain"]) == (
        "better",
        "logged_lists",
        gain,
    )
    opening = evaluate(folder / "test.csv").splitlines()[0]
    assert opening.startswith("The model is better than what runs today")
    assert (
        f"{gain['value']:.1%} more clicks (95% interval: {gain['low']:.1%} to {gain['high']:.1%})" in opening
    )


def test_lists_deeper_than_the_models_and_empty_ones_are_judged_too(ranker):
    deep = ("q", [f"a{n}" for n in range(32)], 1, 70)
    result = presentation.to_json(assess(ranker, make_log([deep, ("q", ["a"], 1, 5), ("q", [], 0, 5)]), {}))
    assert result["impressions"] == 80 and result["slices"]["depth_32"]["impressions"] == 70
    with pytest.raises(CypError, match="nothing to judge"):
        assess(ranker, make_log([("q", [], 0, 5)]), {})


def test_lists_that_were_shown_too_seldom_get_no_regret(ranker):
    rows = [(f"q{n // 30}", [f"a{n}"], [int(n % 7 == 0)], 2) for n in range(600)]
    text = "\n".join(map(str, presentation.tables(assess(ranker, make_log(rows), {}))))
    assert "Gain in clicks" in text and "Regret" not in text and "RGCY" not in text


def single_requests(path, market, ranker, count=4_000):
    """A row per shown ad, with the columns `truth`, `ours` and `blind`, which ignores position."""
    rng = np.random.default_rng(0)
    queries = rng.choice(market.queries[:100], count)
    lists = market.lists([(query, rng.permutation(market.pool(query))[:4]) for query in queries])
    truth = market.truth(lists).click_rates
    rows = {
        "request_id": lists.list_of_slot,
        "query": queries[lists.list_of_slot],
        "position": lists.rank + 1,
        "ad_id": np.array(lists.ad_ids)[lists.ad],
        "clicks": market.show(lists, 1, rng).slot_clicks.astype(int),
        "truth": truth,
        "ours": ranker.score(lists, market.ads).click_rates.round(6),
        "blind": np.full(len(truth), 0.3),
        "percent": 100 * truth,
        "patchy": pa.array(truth, mask=lists.list_of_slot < 100),
    }
    pq.write_table(pa.table(rows), path)
    return path


def test_a_baseline_column_gives_a_paired_verdict(evaluate, market, ranker, tmp_path):
    log = single_requests(tmp_path / "log.parquet", market, ranker)
    results = {name: json.loads(evaluate(log, "--baseline", name, "--json")) for name in ("blind", "patchy")}
    assert [result["verdict"] for result in results.values()] == ["better", "worse"]
    assert [result["baseline"]["position_offsets"] for result in results.values()] == [True, False]
    assert results["patchy"]["impressions"] == 3_900 and "100 impressions" in results["patchy"]["warnings"][0]
    assert evaluate(log, "--baseline", "ours").startswith(
        "The model is within noise of what runs today (ours)"
    )
    for name, complaint in (("percent", "from 0 to 1"), ("absent", "no column 'absent'")):
        with pytest.raises(CypError, match=complaint):
            evaluate(log, "--baseline", name)

    text = evaluate(log)
    assert text.startswith("This log cannot tell") and "Log loss" in text and "position: 4" in text
    assert "Regret" not in text and "RGCY" not in text
    assert results["blind"]["measures"]["regret"] == {"value": None, "low": None, "high": None}


def test_force_passes_a_log_that_looks_implausible(evaluate, tmp_path):
    rows = [{"query": f"q{n}", "ads": ["a"], "clicks": [1], "request_id": n} for n in range(200)]
    log = write_rows(tmp_path / "log.jsonl", rows)
    with pytest.raises(CypError):
        evaluate(log)
    assert json.loads(evaluate(log, "--force", "--json"))["impressions"] == 200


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
    assert result["answerable"] and result["impressions"] == len(rows) and result["estimator"] == "by list"
    for name in ("self_normalised", "doubly_robust"):
        assert result[name]["low"] < truth < result[name]["high"] < truth + 0.06
    weights = [(row["ads"] == best[n % 100][1]) / row["propensity"] for n, row in enumerate(rows)]
    assert result["support"]["value"] == pytest.approx(np.mean(weights))


def test_a_log_that_another_policy_composed_is_answered_by_slot(
    evaluate, market, ranker, tmp_path, on_a_phone
):
    """The log's requests pinned an ad to the top, and its rows do not say so.

    Users are as the estimate assumes: the model is right about positions, and overrates each ad by a factor.
    """
    rng = np.random.default_rng(0)
    factors = {ad: rng.uniform(0.5, 1) for ad in market.ads}

    def true_rates(ads, rates):
        return [factors[ad] * rate for ad, rate in zip(ads, rates, strict=True)]

    rows = []
    best = []
    for query in market.queries[:100]:
        pool = market.pool(query)
        options = {"ads": {ad: market.ads[ad] for ad in pool}, "time": TIME}
        best.append(ranker.compose(query, pool, **options).best)
        options |= {"pinned": {best[-1].ads[-1]: 1}, "explore": True, "log": True}
        for _ in range(15):
            row = msgspec.to_builtins(ranker.compose(query, pool, request_id=len(rows), **options).log)
            clicks = rng.binomial(1, true_rates(row["ads"], row["click_rates"])).tolist()
            rows.append(row | {"constraints": None, "clicks": clicks})
    log = write_rows(tmp_path / "log.jsonl", rows)
    result = json.loads(evaluate(log, "--json", "--replay", 1_400, "--report", tmp_path / "report.html"))

    value = result["off_policy"]
    assert (value["estimator"], value["impressions"], result["verdict_basis"]) == (
        "by slot",
        1_400,
        "off_policy",
    )
    truth = np.mean([sum(true_rates(choice.ads, choice.click_rates)) for choice in best])
    claimed = np.mean([choice.click_yield for choice in best])
    assert value["doubly_robust"]["low"] < truth < value["doubly_robust"]["high"] < min(1.4 * truth, claimed)
    section = on_a_phone(tmp_path / "report.html").locator("section", has_text="would have earned")
    assert (
        f"{value['doubly_robust']['value']:.4f}" in section.inner_text() and "assumes" in section.inner_text()
    )


def test_rows_that_cannot_be_replayed_are_counted_by_cause(evaluate, tmp_path):
    row = {"query": "q", "ads": ["a"], "clicks": [0]}
    extras = [{}, {"propensity": 1}, {"propensity": 1, "lists": [["a"], list("abcde")]}]
    log = write_rows(tmp_path / "log.jsonl", (row | e | {"request_id": n} for n, e in enumerate(extras)))
    text = evaluate(log)
    assert "cannot answer: no impression can be replayed" in text
    for cause in ("no propensity", "neither lists nor candidates", "a request that the model refuses"):
        assert f"Left out: 1 with {cause}" in text


def test_counts_with_a_propensity_still_get_the_other_measures(evaluate, tmp_path):
    row = {"query": "q", "ads": ["a"], "clicks": [3], "impressions": 50, "propensity": 0.5, "arm": "a"}
    result = json.loads(evaluate(write_rows(tmp_path / "log.jsonl", [row]), "--json"))
    assert "arms are not compared" in result["warnings"][0]
    assert "holds counts" in result["off_policy"]["reason"] and result["measures"]["rmse"]["value"] > 0


def test_a_replay_has_every_feature_and_position_that_was_served(shop, shop_model, tmp_path):
    """The model that served the log, on the same requests, chooses what it chose then."""
    open_store(str(tmp_path / "store"), "default").publish(shop_model)
    served = Ranker(shop_model, warm_options=False)
    rows = []
    for n, body in enumerate(shop.requests(150)):
        body["ads"] = {ad: {"features": sent["features"]} for ad, sent in body["ads"].items()}
        row = msgspec.to_builtins(served.compose(**body, objective="revenue", log=True).log)
        rows.append(row | {"clicks": [int(slot == n % 20) for slot in range(len(row["ads"]))]})
    log = write_rows(tmp_path / "log.jsonl", rows)
    arguments = [
        "evaluate",
        str(log),
        "--store",
        str(tmp_path / "store"),
        "--baseline",
        "click_rates",
        "--json",
    ]
    result = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    assert result["off_policy"]["impressions"] == 150
    assert result["off_policy"]["support"]["value"] == pytest.approx(1, abs=1e-4)
    assert result["verdict"] == "within noise" and abs(result["verdict_gain"]["value"]) < 1e-5
    assert {"price", "segment", "position"} <= result["slices_by_column"].keys()
