"""Which parameters of a source's function are given the bounds of its period."""

import ast
from collections.abc import Mapping

from partita.core.grain import Grain
from partita.pipeline.python_imports import parameters_of, parse_python
from partita.pipeline.spec import PythonCode

BOUNDS = ("start", "end")
DAY_NAMES = ("day", "date")


def bounds_taken(parameters: Mapping[str, bool], grain: Grain) -> list[str]:
    """`parameters` says of each, in order, whether it has a default.

    A daily function that can be called with one argument is called with the day, whatever its parameters' names."""
    names = [name for name in parameters if name in BOUNDS]
    return [] if grain is Grain.DAY and all([*parameters.values()][1:]) else names


def may_take_bounds(code: PythonCode, grain: Grain) -> bool:
    """Told without running it. A daily function that the named module only imports is taken not to."""
    if grain is not Grain.DAY:
        return True
    module = code.modules.get(code.module)
    return any(
        bounds_taken(dict(parameters_of(node.args)), grain)
        for node in (parse_python(module.text, module.file).body if module else ())
        if isinstance(node, ast.FunctionDef) and node.name == code.function
    )
