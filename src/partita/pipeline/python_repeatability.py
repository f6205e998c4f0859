"""The refusal of a Python model that reads the clock or chance, found without running it."""

import ast
import re
from collections.abc import Iterator

from partita.core.errors import UsageError
from partita.pipeline.python_imports import parse_python
from partita.pipeline.spec import PythonCode

_CLOCK = "Use the parameter `date` of a partitioned model, or a date from the data. To time a step, use time.monotonic."
_CHANCE = "Derive the value from the row, or give a seed, as in np.random.default_rng(42) or sample(random_state=42)."
_NOW = re.compile(r"(date|time|dt|stamp|period|pendulum|arrow)\.(now|today|utcnow)$", re.IGNORECASE)
_TIME_READERS = re.compile(r"\b(Timestamp|to_datetime|datetime64)$")
_SEEDED_IF_GIVEN_ONE = re.compile(r"\b(Random|RandomState|default_rng|uuid[14])$")
# Models run side by side, so a seed does not settle a generator that the whole process shares.
_SHARED_GENERATOR = re.compile(r"((np|numpy)\.)?random\.(?!default_rng)[a-z_]+")


def require_repeatable(code: PythonCode) -> None:
    for file, statement in _reachable(code):
        for call in ast.walk(statement):
            if isinstance(call, ast.Call) and (remedy := _remedy(call, name := _name_of(call.func))):
                cause = "can give another result on each run, so a rebuilt partition would not equal the first build"
                raise UsageError(f"{name.lstrip('.')}() {cause}", remedy, f"{file}:{call.lineno}")


def _remedy(call: ast.Call, name: str) -> str | None:
    """None for a call that gives the same on each run."""
    first = next((each.value for each in call.args[:1] if isinstance(each, ast.Constant)), None)
    keywords = {each.arg for each in call.keywords}
    if _NOW.search(name) or (_TIME_READERS.search(name) and first in ("now", "today")):
        return _CLOCK
    is_frame_sample = name.endswith(".sample") and (isinstance(first, int) or keywords & {"n", "frac"})
    if _SHARED_GENERATOR.fullmatch(name) or (is_frame_sample and "random_state" not in keywords):
        return _CHANCE
    return _CHANCE if _SEEDED_IF_GIVEN_ONE.search(name) and not (call.args or keywords) else None


def _name_of(function: ast.expr) -> str:
    if isinstance(function, ast.Attribute):
        return f"{_name_of(function.value)}.{function.attr}"
    return function.id if isinstance(function, ast.Name) else ""


def _reachable(code: PythonCode) -> Iterator[tuple[str, ast.stmt]]:
    """The function and what it names, directly or not. A module may also serve a source, which may read the clock."""
    waiting = [
        (module.file, statement, _defined_by(statement))
        for module in code.modules.values()
        for statement in parse_python(module.text, module.file).body
    ]
    named = {code.function}
    while found := [each for each in waiting if each[2] & named]:
        waiting = [each for each in waiting if not each[2] & named]
        for file, statement, _ in found:
            yield file, statement
            named |= {getattr(node, key, "") for node in ast.walk(statement) for key in ("id", "attr", "name")}


def _defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
        return set()
    nodes = list(ast.walk(statement))
    stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return stored | {node.asname for node in nodes if isinstance(node, ast.alias) and node.asname}
