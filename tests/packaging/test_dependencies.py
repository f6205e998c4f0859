import ast
import sys
import tomllib
from importlib.metadata import metadata, packages_distributions, version

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.support.project import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DECLARED = {
    canonicalize_name(requirement.name): requirement
    for extra, texts in {"": PROJECT["dependencies"], **PROJECT["optional-dependencies"]}.items()
    if extra != "dev"
    for requirement in map(Requirement, texts)
}


def imported_libraries():
    names = set()
    for folder in ("src", "flows", "tasks", "expectations", "migrations"):
        # The plugin runs in dbt's environment.
        for path in (path for path in (ROOT / folder).rglob("*.py") if "dbt_partita" not in path.parts):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import):
                    names |= {alias.name for alias in node.names}
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    names.add(node.module)
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names - {"partita"}


def test_every_imported_library_is_declared():
    homes = packages_distributions()

    undeclared = [
        name for name in imported_libraries() if DECLARED.keys().isdisjoint(map(canonicalize_name, homes[name]))
    ]

    assert sorted(undeclared) == []


@pytest.mark.parametrize("name", ["prefect", "great-expectations", "dlt"])
def test_a_library_whose_internals_are_called_is_bound_to_the_tested_minor_version(name):
    tested, allowed = Version(version(name)), DECLARED[name].specifier
    ours, theirs = SpecifierSet(PROJECT["requires-python"]), SpecifierSet(metadata(name)["Requires-Python"])

    assert [minor for minor in range(100) if f"{tested.major}.{minor}.99" in allowed] == [tested.minor]
    assert [minor for minor in range(100) if f"3.{minor}" in ours and f"3.{minor}" not in theirs] == []
