"""The lower bounds in pyproject.toml can be installed together, and the tests pass on them."""

import json
import shutil
import subprocess
import sys

from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.deploy.files import ROOT
from tests.deploy.requirements import RUNTIME_EXTRAS, declared, lower_bound


def install_lowest(folder):
    """Makes an environment in `folder`, with the test tools, and returns its Python."""
    python = folder / "bin/python"

    def uv(*arguments):
        command = [sys.executable, "-m", "uv", "pip", *arguments, "--python", python]
        return subprocess.check_output(command, text=True, cwd=ROOT)

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    requirements = declared(*RUNTIME_EXTRAS)
    uv("install", "--resolution", "lowest-direct", *map(str, requirements.values()))
    listed = json.loads(uv("list", "--format", "json"))
    installed = {canonicalize_name(package["name"]): package["version"] for package in listed}
    untried = {
        name: installed[name]
        for name, requirement in requirements.items()
        if Version(installed[name]) != Version(lower_bound(requirement))
    }
    assert not untried, "these are the lowest that can be installed; raise the bounds to them"
    uv("install", "--editable", ".[dev]", *(f"{name}=={installed[name]}" for name in requirements))
    return python


def test_the_tests_pass_on_the_lowest_versions(tmp_path):
    python = install_lowest(tmp_path / "venv")
    subprocess.run([python, "-m", "pytest", "-n", "2", "--dist", "loadfile"], cwd=ROOT, check=True)
    shutil.rmtree(tmp_path / "venv")
