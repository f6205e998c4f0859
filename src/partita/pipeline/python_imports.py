"""A Python function of the pipeline with the modules of its own that it imports, found without running any."""

import ast
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from partita.core.errors import UsageError, suggest
from partita.pipeline.files import read_text
from partita.pipeline.spec import PythonCode, PythonModule

_ROOT = PurePosixPath()


class _Location(NamedTuple):
    name: tuple[str, ...]
    stem: PurePosixPath
    """The module's file without `.py`, or the package's folder."""

    def child(self, part: str) -> "_Location":
        return _Location((*self.name, part), self.stem / part)

    @property
    def parent(self) -> "_Location":
        return _Location(self.name[:-1], self.stem.parent)


def parse_python(text: str, file: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, file)
    except SyntaxError as error:
        raise UsageError(f"is not valid Python: {error.msg}", "Correct it.", f"{file}:{error.lineno}") from None
    except (RecursionError, MemoryError):
        raise UsageError("is nested too deeply", "Split the expression.", file) from None


class Modules:
    """The Python files of one pipeline's folder, each read once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._parsed: dict[str, tuple[str, ast.Module]] = {}

    def function(self, file: str, name: str) -> ast.FunctionDef | None:
        functions = [node for node in self._read(file)[1].body if isinstance(node, ast.FunctionDef)]
        return next((node for node in reversed(functions) if node.name == name), None)

    def model(self, file: str, parameters: tuple[str, ...]) -> PythonCode:
        # Named by its whole path, so that a model called calendar hides no library.
        stem = PurePosixPath(file).with_suffix("")
        entry = _Location(tuple(part.replace(".", "_") for part in stem.parts), stem)
        modules = self._closure(entry, PythonModule(file, self._read(file)[0]), (stem.parent, _ROOT))
        return PythonCode(".".join(entry.name), "model", parameters, modules)

    def source(self, target: str, where: str) -> PythonCode:
        """`module:function`. A module that is not in the folder is left for Python to find among those installed."""
        dotted, _, function = target.partition(":")
        entry = _Location(tuple(dotted.split(".")), PurePosixPath(*dotted.split(".")))
        module = self._module(entry)
        if module is None or not module.file.endswith(".py"):
            _check_installed(dotted, self._folder, where)
            return PythonCode(dotted, function, (), {})
        tree = self._read(module.file)[1]
        if not {function, "*"} & set(_bound_names(tree)):
            functions = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
            raise UsageError(f"{module.file} has no function {function}", suggest(function, functions), where)
        node = self.function(module.file, function)
        parameters = tuple(argument.arg for argument in node.args.args) if node else ()
        return PythonCode(dotted, function, parameters, self._closure(entry, module, (_ROOT,)))

    def _read(self, file: str) -> tuple[str, ast.Module]:
        if file not in self._parsed:
            text = read_text(self._folder, file)
            self._parsed[file] = text, parse_python(text, file)
        return self._parsed[file]

    def _module(self, location: _Location) -> PythonModule | None:
        for file, is_package in ((f"{location.stem}/__init__.py", True), (f"{location.stem}.py", False)):
            if (self._folder / file).is_file():
                return PythonModule(file, self._read(file)[0], is_package)
        return PythonModule(str(location.stem), "", True) if (self._folder / location.stem).is_dir() else None

    def _closure(
        self, entry: _Location, first: PythonModule, roots: tuple[PurePosixPath, ...]
    ) -> dict[str, PythonModule]:
        found: dict[str, PythonModule] = {}
        pending = [(entry, first)]
        while pending:
            location, module = pending.pop()
            if ".".join(location.name) in found:
                continue
            found[".".join(location.name)] = module
            if len(location.name) > 1:
                package = self._module(location.parent)
                if package is None or not package.is_package:
                    package = PythonModule(str(location.parent.stem), "", True)
                pending.append((location.parent, package))
            if module.text:
                pending.extend(self._imported(location, module, roots, first.file))
        return dict(sorted(found.items()))

    def _imported(
        self, importer: _Location, module: PythonModule, roots: tuple[PurePosixPath, ...], entry_file: str
    ) -> Iterator[tuple[_Location, PythonModule]]:
        for level, parts in _imports(self._read(module.file)[1]):
            package = importer if module.is_package else importer.parent
            for _ in range(level - 1):
                package = package.parent
            for start in [package] if level else [_Location((), root) for root in roots]:
                # A bare folder, such as data/, must not hide an installed library of its name.
                files = [step for step in self._descend(start, parts) if step[1].file.endswith(".py")]
                if files and (level or not self._hides_library(files[0][1].file, parts[0], entry_file)):
                    yield from files
                    break

    def _hides_library(self, file: str, name: str, entry_file: str) -> bool:
        """A model is named for its table, so `import calendar` does not mean models/calendar.py."""
        is_model = file.startswith("models/") and self.function(file, "model")
        return bool(is_model) and (file == entry_file or name in sys.stdlib_module_names)

    def _descend(self, location: _Location, parts: list[str]) -> Iterator[tuple[_Location, PythonModule]]:
        for part in parts:
            location = location.child(part)
            if not part.isidentifier() or (module := self._module(location)) is None:
                return
            yield location, module
            if not module.is_package:
                return


def _imports(tree: ast.Module) -> Iterator[tuple[int, list[str]]]:
    """The leading dots and the parts of each name that may be a module."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from ((0, alias.name.split(".")) for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                yield from ((level, [*(module.split(".") if module else ()), alias.name]) for alias in names)
            case ast.Call(
                func=ast.Name(id="import_module" | "__import__") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                yield len(name) - len(name.lstrip(".")), name.lstrip(".").split(".")


def _bound_names(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.alias):
            yield node.asname or node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def _check_installed(dotted: str, folder: Path, where: str) -> None:
    from importlib.util import find_spec

    top = dotted.partition(".")[0]
    if (folder / top).is_dir() or find_spec(top) is None:
        remedy = f"Put {dotted.replace('.', '/')}.py in the pipeline's folder, or install its package."
        raise UsageError(f"there is no module named {dotted}", remedy, where)


def parameters_of(arguments: ast.arguments) -> Iterator[tuple[str, bool]]:
    """Each name, and whether it has a default."""
    required = len(arguments.args) - len(arguments.defaults)
    for position, argument in enumerate(arguments.args):
        yield argument.arg, position >= required
    for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        yield argument.arg, default is not None
