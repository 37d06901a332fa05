"""The reading options, as the commands and Python take them."""

import json
from datetime import date

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from cyp_cli.main import app
from cyp_cli.reading import with_read_options
from cyp_model.errors import CypError
from cyp_trainer.reading import ReadOptions, read_log
from tests.trainer.reading.files import MIDNIGHT, write


def given(*arguments):
    received = []
    command = typer.Typer()
    command.command()(with_read_options()(lambda read_options: received.append(read_options)))
    CliRunner().invoke(command, arguments, catch_exceptions=False)
    return received[0]


def test_options_reach_the_reader():
    options = given(
        "--column", "device = OS", "--encoding", "gbk", "--since", "2024-01-01", "--until", "2024-01-01"
    )
    assert (options.columns, options.encoding) == ({"device": ["OS"]}, "gbk")
    assert (options.since, options.until) == (MIDNIGHT, MIDNIGHT + 86400)
    assert given("--until", "9999-12-31").until == 253_402_300_800


def test_sizes():
    sizes = {"4GB": 4 * 10**9, "1.5g": 15 * 10**8, "500 MB": 5 * 10**8, "2GiB": 2**31, "2Gi": 2**31}
    assert {text: given("--memory-limit", text).memory_limit for text in sizes} == sizes
    for text in ("4", "100MB", "much", "-1GB", ""):
        with pytest.raises(CypError, match="is not a size"):
            given("--memory-limit", text)


@pytest.mark.parametrize("command", ["train", "evaluate", "compare", "aggregate", "score"])
def test_every_command_that_reads_has_them(command):
    usage = CliRunner().invoke(app, [command, "--help"]).output
    assert "--encoding" in usage
    assert ("--since" in usage) == (command != "score")


def test_force_trains_on_an_implausible_log(tmp_path):
    rows = [{"query": f"q{n}", "ads": f"a{n % 5}", "clicks": 1, "impressions": 9 + n} for n in range(40)]
    arguments = [
        "train",
        str(write(tmp_path / "log.csv", rows)),
        "--store",
        str(tmp_path / "store"),
        "--json",
    ]
    assert "leaves out rows with no click" in str(CliRunner().invoke(app, arguments).exception)
    forced = CliRunner().invoke(app, [*arguments, "--force"], catch_exceptions=False)
    assert json.loads(forced.stdout)["data"]["clicks"] == 40


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("since", "2024-01-31", "epoch seconds"),
        ("until", date(2024, 1, 31), "epoch seconds"),
        ("until", float("nan"), "epoch seconds"),
        ("memory_limit", "4GB", "bytes"),
        ("max_depth", "4", "ads"),
        ("date_order", "DMY", "'dmy' or 'mdy'"),
    ],
)
def test_an_option_of_the_wrong_type_is_named(name, value, remedy):
    with pytest.raises(CypError, match=f"{name} cannot be .*{remedy}"):
        ReadOptions(**{name: value})


@pytest.mark.parametrize("number", [int, float, np.int64])
def test_any_number_is_a_time(tmp_path, number):
    path = tmp_path / "log.csv"
    path.write_text("time,query,ads,impressions,clicks\n2024-01-30,q,a,5,1\n2024-01-31,q,a,7,1\n")
    assert read_log(path, ReadOptions(since=number(1_706_659_200))).impressions.tolist() == [7]
