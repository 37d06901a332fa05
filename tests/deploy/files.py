"""The deployment files, parsed, and the programs that check them."""

import os
import shutil
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def read_yaml(path):
    return yaml.safe_load((DEPLOY / path).read_text())


def manifests():
    """Each Kubernetes resource, by kind."""
    resources = [
        read_yaml(f"kubernetes/{n}") for n in read_yaml("kubernetes/kustomization.yaml")["resources"]
    ]
    return {resource["kind"]: resource for resource in resources}


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:{ROOT}/.tools/bin:{ROOT}/.tools/conda/bin")
    assert path, f"{name} is missing; `make test` and `make check-release` install what they need"
    return path
