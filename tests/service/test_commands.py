"""`cyp models`, and the mistakes that stop `cyp serve`."""

import json
import os
import socket
import subprocess

import numpy as np
import pytest
from typer.testing import CliRunner

from cyp_cli.main import app
from cyp_model.errors import ModelError
from cyp_model.format.model import Model
from cyp_model.stores import open_store
from tests.processes.basics import CYP


@pytest.fixture
def models(tmp_path):
    def run(*arguments):
        command = ["models", *arguments, "--store", str(tmp_path)]
        return CliRunner().invoke(app, command, catch_exceptions=False).stdout

    return run


def test_versions_are_listed_shown_rolled_back_and_activated(models, tmp_path, old, new):
    def listed():
        found = json.loads(models("list", "--json"))
        return found["held"], [(row["version"], *row["roles"]) for row in found["versions"]]

    store = open_store(tmp_path)
    store.publish(old)
    store.publish(new)
    assert listed() == (False, [(new.version, "active"), (old.version, "rollback target")])
    assert models("list").splitlines()[1].split()[::4] == [new.version, "active"]
    assert json.loads(models("show", old.version))["settings"] == old.manifest["settings"]

    models("rollback")
    store.publish(new)
    assert listed() == (True, [(new.version, "candidate"), (old.version, "active")])
    models("drop-candidate")
    assert listed() == (True, [(new.version,), (old.version, "active")])
    models("activate", new.version)
    assert json.loads(models("show"))["version"] == new.version


def test_deleting_the_rollback_target_says_what_is_left(models, tmp_path, old, new):
    store = open_store(tmp_path)
    store.publish(old)
    store.publish(new)
    assert models("delete", old.version) == f"deleted {old.version}\nno version is left to roll back to\n"
    store.publish(old, activate=False)
    assert models("delete", old.version, "--force") == f"deleted {old.version}\n"
    assert not list(tmp_path.rglob(f"{old.version}*"))


def test_a_version_that_cannot_serve_is_neither_activated_nor_rolled_back_to(models, tmp_path, old):
    store = open_store(tmp_path)
    broken = store.publish(Model({"weights": np.zeros(3)}, {})).version
    store.publish(old)
    for command in (["activate", broken], ["rollback"]):
        with pytest.raises(ModelError):
            models(*command)
    assert store.state().active == old.version


@pytest.mark.parametrize(
    ("arguments", "environment", "cause"),
    [
        ([], {}, "pick another --port"),
        (["--model", "abc"], {}, "no version 'abc'"),
        ([], {"CYP_CANDIDATE_SHARE": "5"}, "CYP_CANDIDATE_SHARE"),
    ],
)
def test_a_mistake_stops_the_service_with_one_line(folder, arguments, environment, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [*CYP, "serve", "--store", folder, "--port", str(taken.getsockname()[1]), *arguments]
        run = subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True, timeout=60
        )
    (line,) = run.stderr.splitlines()
    assert run.returncode == 1
    assert cause in line
