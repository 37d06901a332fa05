"""What is imported is declared, with a lower bound, and is locked."""

import ast
import sys
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deploy.files import ROOT
from tests.deploy.requirements import RUNTIME_EXTRAS, declared, lower_bound

PROVIDERS = packages_distributions()


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.partition(".")[0]


def is_third_party(package):
    is_ours = package.startswith("cyp_") or (ROOT / package).is_dir()
    return not is_ours and package not in sys.stdlib_module_names


@pytest.mark.parametrize(
    ("files", "extras"), [("*/cyp_*/**/*.py", RUNTIME_EXTRAS), ("tests/**/*.py", (*RUNTIME_EXTRAS, "dev"))]
)
def test_every_third_party_import_is_declared(files, extras):
    packages = {package for path in ROOT.glob(files) for package in imported_packages(path)}
    assert "numpy" in packages
    names = declared(*extras).keys()
    undeclared = [
        package
        for package in filter(is_third_party, packages)
        if names.isdisjoint(map(canonicalize_name, PROVIDERS.get(package, [])))
    ]
    assert not undeclared


def test_what_users_install_has_a_lower_bound():
    assert not [
        name for name, requirement in declared(*RUNTIME_EXTRAS).items() if not lower_bound(requirement)
    ]


def test_the_lock_pins_every_requirement_within_its_bounds():
    locked = {}
    for pin in map(Requirement, (ROOT / "requirements.lock").read_text().splitlines()):
        (clause,) = pin.specifier
        locked[canonicalize_name(pin.name)] = clause.version
    requirements = declared(*RUNTIME_EXTRAS, "dev")
    del requirements["cyp-ranker"]
    for name, requirement in requirements.items():
        assert locked[name] in requirement.specifier, name
