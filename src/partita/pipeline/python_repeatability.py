"""The refusal of a Python model that reads the clock or chance, found without running it."""

import ast
import re
from collections import Counter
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
_ENTROPY = re.compile(r"os\.urandom|secrets\.(token_\w+|rand\w+|choice)|(random\.)?SystemRandom")
_MAY_GET_A_SEED = re.compile(r"\b(Random|RandomState|default_rng)$")
_LIBRARY = re.compile(r"(time|datetime|os|secrets|random|uuid|numpy|pandas|pendulum|arrow)\b")
_SECONDS = ("time.time", "time.time_ns")
_NOW_UNLESS_GIVEN = {"time.localtime": 1, "time.gmtime": 1, "time.ctime": 1, "time.asctime": 1, "time.strftime": 2}
"""How many arguments name a time."""
_REPORTS = re.compile(r"print|.*\.(debug|info|warning|error|log|write)")


def require_repeatable(code: PythonCode) -> None:
    imported = {module.file: _imported_names(module.text, module.file) for module in code.modules.values()}
    reachable = list(_reachable(code))
    for file, statement in reachable:
        for use, call in _calls(statement, imported[file]):
            name = _name_of(call.func)
            full_name = _full_name(name, imported[file])
            if use is not call and (full_name in _NOW_UNLESS_GIVEN or _MAY_GET_A_SEED.search(full_name)):
                continue
            is_clock = full_name in _SECONDS or len(call.args) < _NOW_UNLESS_GIVEN.get(full_name, 0)
            remedy = _CLOCK if is_clock else _remedy(call, name) or _remedy(call, full_name)
            if remedy and not (remedy == _CLOCK and _is_only_reported(use, [each for _, each in reachable])):
                cause = "can give another result on each run, so a rebuilt partition would not equal the first build"
                raise UsageError(f"{name.lstrip('.')}() {cause}", remedy, f"{file}:{use.lineno}")


def _calls(statement: ast.stmt, imported: dict[str, str]) -> Iterator[tuple[ast.expr, ast.Call]]:
    """Each with where it is written. A library's function that is passed on is taken for a call with no arguments."""
    for parent in ast.walk(statement):
        if isinstance(parent, ast.Call):
            yield parent, parent
        for node in () if isinstance(parent, ast.Attribute) else ast.iter_child_nodes(parent):
            is_named = isinstance(node, ast.Name | ast.Attribute) and node is not getattr(parent, "func", None)
            if isinstance(node, ast.expr) and is_named and _name_read(node) and _full_name(_name_of(node), imported):
                yield node, ast.Call(node, [], [])


def _full_name(name: str, imported: dict[str, str]) -> str:
    first, dot, rest = name.partition(".")
    return imported[first] + dot + rest if first in imported else ""


def _remedy(call: ast.Call, name: str) -> str | None:
    """None for a call that gives the same on each run."""
    first = next((each.value for each in call.args[:1] if isinstance(each, ast.Constant)), None)
    keywords = {each.arg for each in call.keywords}
    if _NOW.search(name) or (_TIME_READERS.search(name) and first in ("now", "today")):
        return _CLOCK
    is_frame_sample = name.endswith(".sample") and (isinstance(first, int) or keywords & {"n", "frac"})
    if _SHARED_GENERATOR.fullmatch(name) or (is_frame_sample and "random_state" not in keywords):
        return _CHANCE
    if _ENTROPY.fullmatch(name):
        return _CHANCE
    return _CHANCE if _SEEDED_IF_GIVEN_ONE.search(name) and not (call.args or keywords) else None


def _imported_names(text: str, file: str) -> dict[str, str]:
    """What `import time as t`, `from time import time` and `f = t.time` make a name stand for, if nothing else does."""
    names: dict[str, str] = {}
    aliases: dict[str, str] = {}
    variables: Counter[str] = Counter()
    for node in ast.walk(parse_python(text, file)):
        if isinstance(node, ast.Import):
            names |= {each.asname or each.name: each.name for each in node.names if _LIBRARY.match(each.name)}
        elif isinstance(node, ast.ImportFrom) and _LIBRARY.match(node.module or "") and not node.level:
            names |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
        elif isinstance(node, ast.Assign):
            aliases |= {each.id: _name_of(node.value) for each in node.targets if isinstance(each, ast.Name)}
        elif isinstance(node, ast.arg):
            variables[node.arg] += 1
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            variables[node.id] += 1
    names = {name: meaning for name, meaning in names.items() if name not in variables}
    for name, value in aliases.items():
        if variables[name] == 1 and (meaning := _full_name(value, names)):
            names[name] = meaning
    return names


def _is_only_reported(value: ast.expr, statements: list[ast.stmt]) -> bool:
    """Whether it goes nowhere but into a log, directly or through variables, as when a step is timed."""
    nodes = [node for statement in statements for node in ast.walk(statement)]
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    uses: list[ast.AST] = [value]
    for use in uses:
        statement = use
        while not isinstance(statement, ast.stmt):
            statement = parents[statement]
        # `if time.time() - start > 60: print(...)`
        parts = [*statement.body, *statement.orelse] if isinstance(statement, ast.If) else [statement]
        if all(map(_is_report, parts)):
            continue
        targets = statement.targets if isinstance(statement, ast.Assign) else [getattr(statement, "target", None)]
        names = {each.id if isinstance(each, ast.Name) else "" for each in targets}
        if "" in names or isinstance(statement, ast.For):
            return False
        scope: ast.AST = statement
        while scope in parents and not isinstance(scope, ast.FunctionDef):
            scope = parents[scope]
        readers = ast.walk(scope) if isinstance(scope, ast.FunctionDef) else nodes
        uses += [each for each in readers if _name_read(each) in names and each not in uses]
    return True


def _is_report(statement: ast.stmt) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and bool(_REPORTS.fullmatch(_name_of(call.func)))


def _name_read(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) else None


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
