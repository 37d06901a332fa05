import json

import numpy as np
import pytest
from typer.testing import CliRunner

from cyp_cli.main import app
from cyp_model.stores import open_store
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation.ab_test import compare_arms
from cyp_trainer.evaluation.traffic_split import assignment_of
from cyp_trainer.evaluation.verdict import on_ab_test
from cyp_trainer.reading import Events
from tests.builders import make_lists

KEYS = 1_000
KEY = np.tile(np.arange(KEYS), 8)
LISTS = make_lists([("q", ["a"])] * len(KEY), times=range(len(KEY)))
ARM = np.where(KEY % 2, "candidate", "active")


def result(lift=0.0, seed=0, arm=ARM, rows=slice(None), share=None, intended=None):
    """Users differ much in how they click, so their requests are far from independent."""
    rng = np.random.default_rng(seed)
    clicks = 1.0 * (
        rng.random(len(KEY)) < rng.beta(0.5, 1.5, KEYS)[KEY] * np.where(arm == "active", 1, 1 + lift)
    )
    log = ClickLog(LISTS, np.ones(len(KEY)), clicks, clicks).take(np.arange(len(KEY))[rows])
    cells = {"arm": arm, "bucket_key": KEY.astype(str), "candidate_share": share, "bids": None}
    fields = {name: np.broadcast_to(np.array(own), len(KEY))[rows].tolist() for name, own in cells.items()}
    events = Events(log, [], np.zeros(0), np.zeros(0), fields)
    return compare_arms(events, assignment_of(events), intended)


def test_equal_arms_are_seldom_told_apart_because_intervals_go_by_key():
    tests = [result(seed=seed) for seed in range(60)]
    assert sum(on_ab_test(test).word != "within noise" for test in tests) <= 6
    assert not any(test.split.fault for test in tests)


def test_a_lift_is_found_either_way_and_an_undecided_one_says_what_it_needs():
    assert [on_ab_test(result(lift)).word for lift in (0.5, -0.4)] == ["better", "worse"]
    test = result(0.05)
    lift = test.lifts("candidate")["clicks"]
    growth = 1 + test.requests_to_decide(lift) / len(KEY)
    assert abs(lift.value) / (lift.draws.std() / growth**0.5) == pytest.approx(2.8, rel=0.05)
    assert "more requests" in on_ab_test(test).sentence


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"rows": (ARM == "active") | (KEY > 300), "share": "0.5"}, "not 50.0%"),
        ({"intended": 0.1}, "not 10.0%"),
        ({"arm": np.where(np.arange(len(KEY)) < 2_000, "active", ARM)}, "keys are in two arms"),
        ({"rows": (ARM == "active") | (np.arange(len(KEY)) > 3_000)}, "shares changed"),
    ],
)
def test_a_broken_split_gives_no_verdict(options, fault):
    verdict = on_ab_test(result(0.9, **options))
    assert verdict.word == "within noise" and fault in verdict.sentence


def test_only_the_largest_step_of_a_ramp_is_compared():
    early = np.arange(len(KEY)) < 2_000
    test = result(arm=np.where(early & (KEY > 100), "active", ARM), share=np.where(early, "0.05", "0.5"))
    assert test.split.fault is None and list(test.left_out.values()) == [2_000]


@pytest.fixture(scope="module")
def evaluate(tmp_path_factory, model):
    store = tmp_path_factory.mktemp("store")
    open_store(str(store), "default").publish(model)

    def run(*arguments):
        arguments = ["evaluate", *map(str, arguments), "--store", str(store), "--json"]
        return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)

    return run


def test_the_services_rows_give_clicks_revenue_and_conversions(evaluate, tmp_path, on_a_phone):
    row = {"query": "q", "ads": ["a", "b"], "clicks": [0, 0], "conversions": [0, 0], "bids": {"a": 2, "b": 3}}
    active = [{"clicks": [0, 1]}, {}, {}, {}]
    candidate = [
        {"clicks": [1, 1], "prices": [0.5, 0.25], "conversions": [1, 0]},
        {"clicks": [1, 0]},
        {"ads": [], "clicks": [], "conversions": []},
        {},
    ]
    rows = [
        row | own | {"arm": arm, "bucket_key": f"{arm} {key}", "candidate_share": 0.5}
        for arm, requests in (("candidate", candidate), ("active", active))
        for key in range(50)
        for own in requests
    ]
    rows += [row | {"arm": "active", "clicks": [1, 1]}] * 7
    path = tmp_path / "log.jsonl"
    path.write_text("\n".join(json.dumps(own | {"request_id": n}) for n, own in enumerate(rows)))
    found = evaluate(path, "--report", tmp_path / "report.html")

    arms = found["ab_test"]["arms"]
    outcomes = {
        name: [arms[name][key]["value"] for key in ("clicks", "revenue", "conversions")] for name in arms
    }
    assert outcomes == {"active": [1 / 4, 3 / 4, 0], "candidate": [3 / 4, (0.75 + 2) / 4, 1 / 4]}
    assert found["ab_test"]["left_out"] == {"with no bucket_key": 7}
    assert (found["verdict"], found["verdict_basis"]) == ("better", "ab_test")
    assert arms["candidate"]["lift"]["revenue"]["verdict"] == "worse"
    assert "200.0% more clicks" in on_a_phone(tmp_path / "report.html").inner_text(".verdict")


def test_a_row_per_ad_with_its_own_names_and_three_arms(evaluate, tmp_path):
    lines = ["request_id,query,position,ad_id,clicks,cpc,variant,user"]
    for n in range(300):
        arm = ("new", "Control", "newer")[n % 3]
        lines.append(f"{n},q,1,a,{int(n % 3 == 2)},4,{arm},u{n % 150}")
        lines.append(f"{n},q,7,b,{n % 2},1,{arm},u{n % 150}")
    (tmp_path / "log.csv").write_text("\n".join(lines))
    mappings = ["--column=arm=variant", "--column=bucket_key=user", "--column=bid=cpc"]
    found = evaluate(tmp_path / "log.csv", *mappings)
    arms = found["ab_test"]["arms"]
    assert {name: arm["revenue"]["value"] for name, arm in arms.items()} == {
        "Control": 0.5,
        "new": 0.5,
        "newer": 4.5,
    }
    assert arms["new"]["keys"] == 50 and found["summary"][0].startswith('In the A/B test, "newer" is better')
