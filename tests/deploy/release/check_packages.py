"""`pip install` of the wheel, and of the repository's last commit, gives a `cyp` that works elsewhere."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.deploy.files import ROOT
from tests.deploy.release.serving import serving
from tests.processes.basics import free_port

NEWEST_PYTHON = ROOT / ".tools/newest-python/bin/python"


def wheel(folder):
    """By way of the source distribution, so that both are checked."""
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder / "dist", ROOT], check=True)
    return next(folder.glob("dist/*.whl"))


def git_url(_):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize(
    ("source", "python"), [(wheel, sys.executable), (git_url, NEWEST_PYTHON)], ids=["wheel", "git_url"]
)
def test_an_installed_cyp_trains_reports_and_serves(source, python, tmp_path):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("CYP_", "PYTHON"))
    }
    elsewhere = {"cwd": tmp_path, "env": environment}
    cyp = tmp_path / "venv/bin/cyp"

    def run(*command):
        return subprocess.check_output(command, text=True, **elsewhere)

    run(python, "-m", "venv", "venv")
    run(tmp_path / "venv/bin/pip", "install", "--quiet", "--no-compile", source(tmp_path))
    run(cyp, "simulate", ".", "--queries", "200")
    assert "it is active" in run(cyp, "train", "train.csv", "--ads", "ads.csv")
    assert run(cyp, "score", "test.csv").startswith("query,ads,click_yield")
    run(cyp, "evaluate", "test.csv", "--report", "report.html")  # Needs the packaged template.
    assert "<svg" in (tmp_path / "report.html").read_text()
    port = free_port()
    with serving([cyp, "serve", "--port", str(port)], port, **elsewhere):
        pass
    shutil.rmtree(tmp_path / "venv")
