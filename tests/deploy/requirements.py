"""What pyproject.toml declares."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deploy.files import ROOT

RUNTIME_EXTRAS = ("spark",)


def declared(*extras):
    """The requirements of a plain install and of those extras, by name."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    optional = project["optional-dependencies"]
    lines = project["dependencies"] + [line for extra in extras for line in optional.get(extra, [])]
    return {canonicalize_name(requirement.name): requirement for requirement in map(Requirement, lines)}


def lower_bound(requirement):
    return next((clause.version for clause in requirement.specifier if clause.operator == ">="), None)
