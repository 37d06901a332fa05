"""`cyp compare`, from files to words."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from cyp_cli.main import app
from cyp_cli.reading import ads_for
from cyp_model.errors import CypError
from cyp_trainer.evaluation import Estimate
from cyp_trainer.evaluation.comparison.findings import Finding, in_words
from cyp_trainer.evaluation.comparison.methods import TABLE_3
from cyp_trainer.evaluation.comparison.results import compare
from cyp_trainer.reading import ReadOptions
from cyp_trainer.rivals import RIVALS, trees
from cyp_trainer.simulator import Market, write_market
from tests.builders import make_log


@pytest.fixture(autouse=True)
def one_fit(monkeypatch):
    monkeypatch.setattr(trees, "MOST_FITS", 1)


def run(*arguments):
    return CliRunner().invoke(app, ["compare", *map(str, arguments)], catch_exceptions=False).stdout


def test_compares_every_method_and_writes_a_report(tmp_path, on_a_phone):
    write_market(Market(queries=100, seed=1), tmp_path)
    page = tmp_path / "report.html"
    files = tmp_path / "train.csv", tmp_path / "test.csv", "--ads", tmp_path / "all_ads.csv"
    result = json.loads(run(*files, "--json", "--report", page))

    methods = result["methods"]
    assert len(TABLE_3) == 20
    assert {"Default", *TABLE_3, *RIVALS} - methods.keys() == result["not_run"].keys() == {"TCM"}
    assert len({methods[name]["rmse"]["value"] for name in methods}) == len(methods)
    assert result["cyp"] == "warp (CTR, TCL)"
    pmf = result["minus_default"]["PMF"]["rgcy@1"]
    assert pmf["value"] == pytest.approx(
        methods["PMF"]["rgcy@1"]["value"] - methods["Default"]["rgcy@1"]["value"]
    )
    assert pmf["high"] < 0
    assert not pmf["within_noise"]
    assert not any("Warning" in line for line in result["summary"])
    assert methods["warp (CTR, TCL)"]["log_loss"]["value"] is None
    assert all(line.endswith("Not run: TCM.") for line in result["summary"][:3])
    shown = on_a_phone(page)
    for expected in ("Table 3", "Table 5", "warp (CTR, TCL)", "LightGBM: Boosted trees", "Lower is better"):
        assert expected in shown.locator("body").text_content()
    assert shown.locator("h2:has(+ [role=img]) small").all_inner_texts() == [
        "Default",
        "Default",
        "CYP",
        "CYP",
    ]


def test_single_requests_are_compared_by_log_loss_with_the_same_columns(tmp_path):
    rng = np.random.default_rng(0)
    for name in ("train", "test"):
        lines = ["query,ad_id,position,price,clicks"]
        for price in rng.random(2_000).round(3):
            position = rng.choice([1, 2, 7])
            clicked = rng.random() < (0.9 - 0.8 * price) / position**0.3
            lines.append(f"q{rng.integers(50)},a{rng.integers(500)},{position},{price},{int(clicked)}")
        (tmp_path / f"{name}.csv").write_text("\n".join(lines))
    options = ["--feature", "price", "--method", "lightgbm", "--method", "COEC", "--json"]
    result = json.loads(run(tmp_path / "train.csv", tmp_path / "test.csv", *options))

    loss = {name: own["log_loss"]["value"] for name, own in result["methods"].items()}
    assert loss.keys() == {"Default", "LightGBM", "COEC"}
    assert max(loss["Default"], loss["LightGBM"]) < 0.93 * loss["COEC"]
    paired = result["minus_default"]["LightGBM"]["log_loss"]
    assert paired["low"] < loss["LightGBM"] - loss["Default"] < paired["high"] < paired["low"] + 0.02
    assert "Not run: CYP, PMF" in result["summary"][0]
    with pytest.raises(CypError, match="no method 'XGBoost'"):
        run("train.csv", "test.csv", "--method", "XGBoost")


def test_click_order_brings_in_the_temporal_model(tmp_path, on_a_phone):
    rng = np.random.default_rng(0)
    lines = ["request_id,query,position,ad_id,clicks,click_time"]
    for request in range(300):
        for position, ad in enumerate(rng.permutation(3)):
            time = f"2024-01-01T00:00:0{rng.integers(9)}Z" if rng.random() < 0.3 else ""
            lines.append(f"{request},q{request % 10},{position + 1},a{ad},{int(bool(time))},{time}")
    path = tmp_path / "events.csv"
    path.write_text("\n".join([*lines, "bad,q,1,a,many,"]))
    page = tmp_path / "report.html"
    text = run(path, path, "--skip-bad-rows", "--bad-rows-file", tmp_path / "bad.csv", "--report", page)
    section = on_a_phone(page).locator("section", has_text="TCM and BBM on the top two ads")
    assert section.locator("td.figure").count() == 6 and "temporal click model" in section.inner_text()
    assert (tmp_path / "bad.csv").read_text().count("many") == 2  # once for each log
    assert "TCM and BBM on the top two ads" in text
    assert "topics need the ads' text" in text
    assert "Warning: The model was trained on events.csv" in text


@pytest.mark.parametrize("has_order", [True, False])
def test_reading_the_click_order_keeps_the_bad_rows_of_the_ads_file(tmp_path, monkeypatch, has_order):
    def refuse(*_):
        raise CypError("The log holds counts.")

    if not has_order:
        monkeypatch.setattr("cyp_trainer.reading.read_events", refuse)
    lines = [f"{n},q,{ad},a{ad},{int(n % 5 == ad)}," for n in range(50) for ad in (1, 2)]
    log = tmp_path / "events.csv"
    log.write_text("\n".join(["request_id,query,position,ad_id,clicks,click_time", *lines, "x,q,1,a,many,"]))
    ads = tmp_path / "ads.csv"
    ads.write_text("ad_id,title\na1,Watches\na2,Rings\n,Nameless\n")
    bad = tmp_path / "bad.csv"
    run(log, log, "--ads", ads, "--method", "TCM", "--skip-bad-rows", "--bad-rows-file", bad)
    assert bad.read_text().count("many") == 2  # once for each log
    assert bad.read_text().count("Nameless") == 1


def test_an_ads_file_that_lacks_the_logs_ads_is_noticed(tmp_path, capsys):
    (tmp_path / "ads.csv").write_text("ad_id\n7\na\n")
    ads_for(make_log([("q", ["007", "a"], 1, 9)]), tmp_path / "ads.csv", ReadOptions())
    assert "lacks 1 of the log's 2 ads, such as '007'" in capsys.readouterr().err


def test_a_log_of_totals_with_no_choices_says_what_it_cannot_tell():
    log = make_log([(f"q{n}", ["a", "b"], n, 20) for n in range(5)])
    comparison = compare(log, make_log([("q1", list("abcde"), 3, 20), ("q2", [], 0, 5)]), {})
    assert all("only list totals" in comparison.reasons[name] for name in RIVALS)
    assert "RGCY@1 (choosing lists) is not defined on this test log." in comparison.summary()
    assert {f["verdict"] for f in comparison.to_json()["findings"].values()} == {"cannot be tested"}


def test_a_difference_is_put_in_words():
    noise = np.random.default_rng(0).normal(size=1000)
    # The noise is shared, so only pairing shows that `a` is always ahead of the mean of the others.
    figures = {"a": (0.2, noise), "b": (0.1, noise), "c": (0, noise), "d": (0.1, noise[::-1])}
    measures = {name: {"m": Estimate(value, value + own)} for name, (value, own) in figures.items()}

    def words(better, worse):
        return in_words(Finding("", better, worse).difference(measures, "m"), "yes", "no")

    assert Finding("", ["a"], ["b", "c"]).difference(measures, "m").value == pytest.approx(0.15)
    assert [words("a", "bc"), words("c", "a"), words("a", "d")] == ["yes", "no", "within noise"]
    assert words("a", "x") == "cannot be tested"
    assert in_words(Estimate(1.0), "yes", "no") == "too little data to tell"
