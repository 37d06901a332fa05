import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cyp_cli.main import app
from cyp_model.errors import CypError
from cyp_service import server

LOG = """when,Search term,page,os,ads,clicks,impressions
2024-01-01,kettle,home,ios,a,1,10
2024-01-02,,toys,ios,a,2,20
2024-01-03,lamp,home,web,a,4,40
"""
CONFIG = """
until = 2024-01-02
store = "elsewhere"
port = 8001

[column]
time = "when"
query = ["Search term", "page"]

[aggregate]
logs = "log.csv"
out = "sums.parquet"
json = true
column.device = "os"
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text(LOG)
    Path("cyp.toml").write_text(CONFIG)


def cyp(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_the_file_gives_defaults_and_the_command_says_so():
    result = cyp("aggregate")
    summary = json.loads(result.stdout)
    assert (summary["files"][0]["path"], summary["files"][0]["impressions"]) == ("sums.parquet", 30)
    assert summary["read"]["ignored_columns"] == []
    assert result.stderr == "Defaults from cyp.toml: until, column, logs, out, json\n"


def test_the_command_line_wins_and_replaces_only_its_own_mapping():
    summary = json.loads(cyp("aggregate", "--until", "2024-01-03", "--column", "query=page").stdout)
    assert summary["files"][0]["impressions"] == 70
    assert summary["read"]["ignored_columns"] == ["Search term"]


def test_the_files_mappings_do_not_stop_a_file_with_our_own_names():
    cyp("aggregate")
    assert cyp("aggregate", "sums.parquet", "--out", "again.parquet").exit_code == 0
    with pytest.raises(CypError, match="No file has the column 'page'"):
        cyp("aggregate", "sums.parquet", "--out", "again.parquet", "--column", "query=page")


def test_another_file_can_be_named_and_the_environment_wins(monkeypatch):
    Path("other.toml").write_text('[models.list]\nstore = "third"')
    assert "elsewhere has no model" in cyp("models", "list").stderr
    assert "third has no model" in cyp("models", "list", "--config", "other.toml").stderr
    started = []
    monkeypatch.setattr(server, "serve", started.append)
    cyp("serve")
    monkeypatch.setenv("CYP_PORT", "8002")
    monkeypatch.setenv("CYP_STORE", "fourth")
    cyp("serve")
    assert [(each.port, each.store) for each in started] == [(8001, "elsewhere"), (8002, "fourth")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("skip_bad_rows = true", "'skip_bad_rows' is no option. Did you mean 'skip-bad-rows'"),
        ("[columns]\nquery = 'q'", "Did you mean 'column'"),
        ("[train]\nport = 1", r"cyp\.toml, \[train\]: 'port' is no option"),
        ("force = true", "differs by command"),
        ("column = ['query=q']", "write column as a table"),
        ("json = 'no'", "takes true or false"),
        ("ads = ['a', 'b']", "takes one text"),
        ("until = ", "is not TOML"),
    ],
)
def test_every_command_refuses_a_mistake_anywhere_in_the_file(text, message):
    Path("cyp.toml").write_text(text)
    with pytest.raises(CypError, match=message):
        cyp("models", "list")
