"""The commands, run as a user runs them."""

import csv
import io
import json
import subprocess

import httpx
import pytest

from cyp_cli.commands.demo import compile_scoring
from cyp_model import Ranker
from cyp_trainer.reading import read_ads
from cyp_trainer.simulator import write_market
from tests.processes.basics import CYP, free_port, is_listening, wait_for
from tests.processes.command import run_cyp
from tests.processes.redis_server import RedisServer
from tests.processes.service import COMPILE_SECONDS, Service


@pytest.fixture(autouse=True)
def folder(tmp_path, market, monkeypatch):
    write_market(market, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CYP_STORE", raising=False)
    return tmp_path


def cyp(*arguments):
    result = subprocess.run([*CYP, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result


def test_train_to_redis_then_score_the_same_on_every_interface(market):
    with RedisServer() as redis:
        trained = json.loads(
            cyp("train", "train.csv", "--ads", "ads.csv", "--store", redis.url, "--json").stdout
        )
        scored = cyp("score", "fresh.csv", "--ads", "all_ads.csv", "--store", redis.url).stdout
        ranker, ads = Ranker.load(redis.url), read_ads("all_ads.csv")
        with Service(redis.url) as service:
            for row in list(csv.DictReader(io.StringIO(scored)))[::40]:
                ids = row["ads"].split("|")
                given = {
                    ad: {field: getattr(ads[ad], field) for field in ads[ad].__struct_fields__} for ad in ids
                }
                request = {"query": row["query"], "lists": [ids], "ads": given}
                answer = service.http.post("/v1/rank", json=request).json()
                assert (
                    answer["click_yields"]
                    == ranker.rank(**request).click_yields
                    == [float(row["click_yield"])]
                )
            shown = service.http.get("/v1/model").text
    assert answer["model_version"] == trained["version"]
    assert trained["inputs"][0]["name"] == "train.csv"
    assert not any(
        query in shown + json.dumps(ranker.model.manifest) for query in market.queries if query.count(" ") > 2
    )


def test_a_truncated_log_has_its_own_exit_code_and_changes_nothing(folder):
    assert "Held out" in run_cyp("train", "train.csv").stdout
    version = Ranker.load().version
    (folder / "cut.csv").write_text("".join((folder / "train.csv").read_text().splitlines(True)[:20]))
    assert "looks truncated" in run_cyp("train", "cut.csv", code=3).stderr
    assert Ranker.load().version == version
    assert "Warning" in run_cyp("train", "cut.csv", "--force").stdout
    assert Ranker.load().version != version


def test_a_loss_implies_the_paper_preset():
    trained = json.loads(run_cyp("train", "train.csv", "--loss", "huber", "--epochs", "2", "--json").stdout)
    assert (trained["settings"]["preset"], trained["settings"]["loss"]) == ("paper", "huber")
    assert trained["quality"]["held_out_lists"] > 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "missing.csv"], "missing.csv"),
        (["train", "train.csv", "--feature", "price"], "'price' is not a column"),
        (["train", "train.csv", "--loss", "svr", "--with", "coec"], "mix"),
        (["score", "test.csv"], "run `cyp train`"),
    ],
)
def test_a_mistake_is_one_line(arguments, cause):
    result = run_cyp(*arguments, code=1)
    assert cause in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr and not result.stdout


def test_the_demo_prints_a_request_that_works():
    compile_scoring()  # The demo would hide its failure, and only be slower.
    port = free_port()
    with subprocess.Popen([*CYP, "demo", "--port", str(port)], stdout=subprocess.PIPE, text=True) as demo:
        try:
            command = next(line for line in demo.stdout if line.startswith("curl"))
            ready = f"http://127.0.0.1:{port}/readyz"
            wait_for(
                lambda: is_listening(port) and httpx.get(ready, trust_env=False).is_success, COMPILE_SECONDS
            )
            answer = json.loads(subprocess.check_output(command, shell=True))
        finally:
            demo.terminate()
    assert answer["cold_ads"] == ["new"]
    assert answer["model_version"] == Ranker.load(name="demo").version
