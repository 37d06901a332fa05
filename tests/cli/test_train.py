"""What `cyp train` reads, and what it does about the store that it publishes to."""

import csv
import io
import json

import pytest
from typer.testing import CliRunner

from cyp_cli.main import app
from cyp_model import Ranker
from cyp_trainer.gate import Refused
from tests.trainer.reading.files import write


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CYP_STORE", raising=False)
    for name, clicks in (("log.csv", 9), ("silent.csv", 0)):
        (tmp_path / name).write_text(f"query,ads,clicks,impressions\nk,a|b,{clicks}|0,100\nk,b,0,50\n")
    return tmp_path


def train(*arguments):
    result = CliRunner().invoke(app, ["train", "--json", *arguments], catch_exceptions=False)
    return json.loads(result.stdout)


def test_a_count_of_one_is_singular(folder):
    write(folder / "one.csv", "query,ads,clicks,impressions\nk,a|b,1|0,1200\n")
    trained = CliRunner().invoke(app, ["train", "one.csv"])
    assert "1,200 impressions, 1 click, 1 list, 1 query, 2 ads" in trained.stdout
    summed = CliRunner().invoke(app, ["aggregate", "one.csv", "--out", "sums.parquet"])
    assert summed.stdout.endswith("1 list, 1,200 impressions, 1 click\n")


def test_a_first_log_with_no_clicks_takes_force():
    with pytest.raises(Refused, match="no clicks"):
        train("silent.csv")
    forced = train("silent.csv", "--force")
    assert forced["active"]
    assert forced["objections"] == ["the log has no clicks"]
    assert train("log.csv")["active"]


def test_an_active_model_that_cannot_be_loaded_is_replaced(folder):
    train("log.csv")
    [stored] = folder.rglob("*.safetensors")
    stored.unlink()
    assert train("log.csv", "--seed", "1")["version"] == Ranker.load().version


def test_a_log_with_many_skipped_rows_takes_force(folder):
    good = (folder / "log.csv").read_text()
    write(folder / "bad.csv", good + "k,a,many,9\n")
    for arguments in ([], ["--no-activate"], ["--trust-log"]):
        with pytest.raises(Refused, match="1 of the log's 3 rows were skipped"):
            train("bad.csv", "--skip-bad-rows", *arguments)
    assert not list(folder.rglob("*.safetensors"))
    assert train("bad.csv", "--skip-bad-rows", "--force")["active"]
    write(folder / "few.csv", good + "k,a,1,9\n" * 20 + "k,a,many,9\n")
    assert train("few.csv", "--skip-bad-rows", "--no-activate")["data"]["rows"] == 23


def test_named_features_are_learned_and_each_slot_scores_as_a_request_does(folder):
    rows = [
        {"query": "k", "ads": "a|b|c", "positions": "1|7|8", "segment": segment, "cost": cost}
        | {"clicks": [300 // cost[0], 300 // cost[1], 0], "impressions": 1000}
        for segment in ("new", "loyal")
        for cost in ([2, 9, 1], [9, 2, 1], [5, 5, 1])
    ]
    write(folder / "own.csv", rows)
    write(folder / "ads.csv", "ad_id,brand,sku\na,x,1\nb,y,2\n")
    arguments = ["--feature", "segment,price", "--feature", "brand", "--column", "price=cost"]
    data = train("own.csv", "--ads", "ads.csv", "--max-depth", "2", "--force", *arguments)["data"]
    assert (data["cut_slots"], data["ignored_ad_columns"]) == (6000, ["sku"])

    write(folder / "slots.csv", "request_id,query,position,ad_id,cost\n1,k,7,b,9\n1,k,1,a,2\n")
    result = CliRunner().invoke(app, ["score", "slots.csv", "--slots", *arguments], catch_exceptions=False)
    assert "'segment'" in result.stderr
    rates = [float(row["click_rate"]) for row in csv.DictReader(io.StringIO(result.stdout))]
    prices = {"a": {"features": {"price": 2}}, "b": {"features": {"price": 9}}}
    answer = Ranker.load().rank("k", [["a", "b"]], positions=[1, 7], ads=prices)
    assert rates[::-1] == list(answer.best.click_rates)
