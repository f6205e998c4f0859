"""Runs a pipeline's Python modules from their texts.

Each load lives under a package name of its own, so pipelines, versions and threads share no module, and a user's
`utils` never meets a library's.
"""

import builtins
import importlib
import re
import sys
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from partita.core.errors import PartitaError
from partita.core.redaction import redact_code, remember_variables
from partita.pipeline.spec import PythonCode

_PREFIX = "_partita_user_"
_QUOTED_NAME = re.compile(r"""["'](\w+)["']""")


@lru_cache(maxsize=256)
def _compile(text: str, file: str) -> CodeType:
    """A model is loaded once for each period."""
    return compile(text, file, "exec", dont_inherit=True)


class _Modules(Loader):
    """The modules of one load, below the package `root`."""

    def __init__(self, code: PythonCode, folder: Path) -> None:
        self._folder = folder
        self.root = f"{_PREFIX}{uuid.uuid4().hex}"
        self._modules = code.modules
        # A folder is a package with or without an __init__.py.
        self._packages = {""} | {name for name, module in code.modules.items() if module.is_package}
        self._packages |= {name.rsplit(".", up)[0] for name in code.modules for up in range(1, name.count(".") + 1)}
        self._builtins = vars(builtins) | {"__import__": self._import}
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(__getattr__=partial(getattr, importlib), import_module=self._import_module)

    def _has(self, name: str) -> bool:
        return name in self._modules or name in self._packages

    def spec(self, full_name: str) -> ModuleSpec | None:
        name = full_name.partition(".")[2]
        return ModuleSpec(full_name, self, is_package=name in self._packages) if self._has(name) else None

    def exec_module(self, module: ModuleType) -> None:
        if source := self._modules.get(module.__name__.partition(".")[2]):
            vars(module).update(__builtins__=self._builtins, __file__=str(self._folder / source.file))
            exec(_compile(source.text, source.file), vars(module))

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        home = None if level else self._home_of(top, (globals or {}).get("__name__", ""))
        if home is None:
            module = builtins.__import__(name, globals, locals, fromlist or (), level)
            return self._importlib if module is importlib else module
        module = builtins.__import__(f"{home}.{name}", fromlist=fromlist or ())
        return module if fromlist else sys.modules[f"{home}.{top}"]

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        is_own = not name.startswith(".") and self._has(name.partition(".")[0])
        return importlib.import_module(f"{self.root}.{name}" if is_own else name, package)

    def _home_of(self, top: str, importer: str) -> str | None:
        """The package that holds a plainly imported name, or None if it is a library's."""
        importer = importer.partition(".")[2]
        # A model may share its name with a library that it imports, such as `calendar`.
        return self.root if self._has(top) and (top != importer or top in self._packages) else None


class _Finder(MetaPathFinder):
    def __init__(self) -> None:
        self.loads: dict[str, _Modules] = {}

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        modules = self.loads.get(fullname.partition(".")[0])
        return modules.spec(fullname) if modules else None


# Installed once: changing `sys.meta_path` would disturb imports under way on other threads.
_FINDER = _Finder()
sys.meta_path.append(_FINDER)


@contextmanager
def load_function(code: PythonCode, folder: Path = Path()) -> Iterator[Callable[..., Any]]:
    """The user's function, from modules run afresh and forgotten afterwards.

    What the modules raise while loading becomes a `PartitaError`. Pass what a call raises to `explain_exception`.
    Their `__file__` starts at `folder`.
    """
    remember_variables(name for module in code.modules.values() for name in _QUOTED_NAME.findall(module.text))
    modules = _Modules(code, folder)
    _FINDER.loads[modules.root] = modules
    try:
        try:
            function = getattr(importlib.import_module(f"{modules.root}.{code.module}"), code.function)
        except (Exception, SystemExit) as error:
            raise explain_exception(code, error) from error
        yield function
    finally:
        del _FINDER.loads[modules.root]
        for name in sys.modules.copy():
            if name.startswith(modules.root):
                del sys.modules[name]


def is_own_frame(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_PREFIX)


def own_line() -> str | None:
    """The file and line of the user's code that this thread is in, if any."""
    stack = traceback.walk_stack(sys._getframe())
    return next((f"{frame.f_code.co_filename}:{line}" for frame, line in stack if is_own_frame(frame)), None)


def explain_exception(code: PythonCode, error: BaseException) -> PartitaError:
    """An exception of the user's code, at the innermost of their own lines."""
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_own_frame(frame)
    ]
    lines = {module.file: module.text.split("\n") for module in code.modules.values()}
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno or 1))
    places = [(file, line) for file, line in places if 0 < line <= len(lines.get(file, ()))]
    cause = f"{type(error).__name__}: {error}".removesuffix(": ")
    remedy = "Correct the code or its data, then run again."
    if isinstance(error, ModuleNotFoundError):
        remedy = "Install the package where partita runs, or import the pipeline's own module with a plain `import`."
    if not places:
        return PartitaError(cause, remedy, code.modules[code.module].file)
    file, line = places[-1]
    callers = [f"called from {caller}:{at}" for caller, at in list(dict.fromkeys(reversed(places)))[1:4]]
    quoted = redact_code(lines[file][line - 1].strip())
    return PartitaError("\n    ".join([cause, quoted, *callers]), remedy, f"{file}:{line}")
