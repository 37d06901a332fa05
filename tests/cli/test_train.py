"""What `cyp train` does about the store that it publishes to."""

import json

import pytest
from typer.testing import CliRunner

from cyp_cli.main import app
from cyp_model import Ranker
from cyp_trainer.gate import Refused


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
