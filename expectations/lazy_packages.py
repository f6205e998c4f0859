"""Packages whose `__init__` only gathers names, made to import each name when it is first asked for."""

import ast
import importlib
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec, resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any


def make_lazy(name: str) -> ModuleType:
    """Its parent must be imported or lazy. A package that is imported already is left as it is."""
    if name in sys.modules:
        return sys.modules[name]
    spec = find_spec(name)
    if spec is None or spec.loader is None or not str(spec.origin).endswith(".py"):
        return importlib.import_module(name)
    package, loader = module_from_spec(spec), spec.loader
    homes = _homes(name, Path(str(spec.origin)))
    has_run = False

    def find(attribute: str) -> Any:
        nonlocal has_run
        if attribute in homes:
            home, original = homes[attribute]
            setattr(package, attribute, getattr(importlib.import_module(home), original))
        elif PathFinder.find_spec(f"{name}.{attribute}", package.__path__):
            return importlib.import_module(f"{name}.{attribute}")
        elif not has_run and (attribute == "__all__" or not attribute.startswith("_")):
            # Only the real `__init__` knows whatever else it defines.
            has_run = True
            loader.exec_module(package)
        if attribute not in vars(package):
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        return vars(package)[attribute]

    vars(package).update(__getattr__=find, __dir__=lambda: sorted({*vars(package), *homes}))
    package = sys.modules.setdefault(name, package)
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, package)
    return package


def _homes(package: str, init: Path) -> dict[str, tuple[str, str]]:
    """For each name that the file imports from another module, that module and the name there."""
    return {
        alias.asname or alias.name: (home, alias.name)
        for statement in ast.parse(init.read_bytes()).body
        if isinstance(statement, ast.ImportFrom)
        if (home := resolve_name("." * statement.level + (statement.module or ""), package)) != package
        for alias in statement.names
    }
