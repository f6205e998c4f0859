"""A model's Jinja, rendered in a sandbox with the functions that dbt's users expect."""

import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import jinja2
from jinja2.compiler import CodeGenerator, Frame
from jinja2.exceptions import SecurityError
from jinja2.nodes import And, Concat, EnvironmentAttribute, For, Node
from jinja2.runtime import Context, Macro
from jinja2.sandbox import SandboxedEnvironment

from partita.core import limits
from partita.core.errors import UsageError, suggest
from partita.core.sql import identifier
from partita.pipeline.errors import Errors, FollowOnError
from partita.pipeline.files import files_under, read_text
from partita.pipeline.names import Names

_REF_MARK = "\ufdd0"
"""A noncharacter that precedes each name that `ref()` writes, until its offset has been noted."""
_NEGATIVE = re.compile(r"-[\d.]+")
_AFTER_MINUS = re.compile(rf"(?<=-){_NEGATIVE.pattern}")
_NO_DEFAULT = object()
_STEPS_IN_A_CALL = 10
_RANGE_ITEMS_IN_A_STEP = 10
_RAW = "SQL that only looks like Jinja goes between {% raw %} and {% endraw %}."
_USE_A_MACRO = "Write the SQL out, or as a macro in macros/."
_NO_RUN = "A model's SQL cannot depend on the run. Use $date in a partitioned model, or a var."
_NO_DATABASE = "Templates cannot ask the database. Use COLUMNS(...), * EXCLUDE (...) or PIVOT, or list values in a var."
_INSTEAD = {
    "config": "Remove it. Settings go under models in pipeline.yaml; in place of incremental, use kind: partitioned.",
    "is_incremental": "Remove the block and use kind: partitioned, which sees one period, or kind: upsert.",
    "this": "A partitioned model reads its previous period by its own name, and declares columns in pipeline.yaml.",
    "env_var": "Put the value under vars in pipeline.yaml, and read it with var().",
    **dict.fromkeys(("adapter", "run_query", "statement", "load_result", "execute", "api", "graph"), _NO_DATABASE),
    **dict.fromkeys(("target", "run_started_at", "invocation_id", "modules", "model", "flags"), _NO_RUN),
    **dict.fromkeys(("dbt", "dbt_utils", "dbt_date", "dbt_expectations", "fivetran_utils"), _USE_A_MACRO),
}


class Rendered(NamedTuple):
    text: str
    refs: frozenset[int]
    """The offsets of the names that `ref()` and `source()` wrote."""


class _Return(Exception):
    """dbt's `return(value)`, on its way out of a macro."""


class _Undefined(jinja2.StrictUndefined):
    __slots__ = ()
    # Inside a list, it would be written out as the word Undefined.
    __repr__ = jinja2.StrictUndefined._fail_with_undefined_error

    @property
    def _undefined_message(self) -> str:
        if self._undefined_name in _INSTEAD and self._undefined_obj is jinja2.utils.missing:
            raise UsageError(f"dbt's {self._undefined_name} is not supported", _INSTEAD[self._undefined_name])
        return super()._undefined_message


def _too_large() -> NoReturn:
    cause = f"the template makes a value larger than the limit of {limits.DEFINITION_BYTES // 2**20} MiB"
    raise UsageError(cause, "Move long lists of values into a source.")


class _Compiler(CodeGenerator):
    """Jinja's sandbox bounds one range but not loops within loops, so the compiled code counts its own steps."""

    def blockvisit(self, nodes: Iterable[Node], frame: Frame) -> None:
        """Every body comes through here: a loop's, a macro's, a branch's."""
        statements = list(nodes)
        self.writeline(f"environment.step({1 + len(statements)})")
        super().blockvisit(statements, frame)

    def visit_For(self, node: For, frame: Frame) -> None:
        """An item that the loop's `if` rejects never reaches the body."""
        if node.test:
            node.test = And(EnvironmentAttribute("step(1)"), node.test, lineno=node.lineno)
        super().visit_For(node, frame)

    def visit_Concat(self, node: Concat, frame: Frame) -> None:
        """The sandbox has no hook for `~`, with which a short loop can double a text until memory runs out."""
        self.write("environment.bounded(")
        super().visit_Concat(node, frame)
        self.write(")")


class _Sandbox(SandboxedEnvironment):
    code_generator_class = _Compiler
    intercepted_binops = frozenset({"*", "**", "+"})
    steps = 0

    def step(self, count: int) -> bool:
        self.steps += count
        if self.steps > limits.TEMPLATE_STEPS:
            cause = f"the template takes more than the limit of {limits.TEMPLATE_STEPS:,} steps"
            raise UsageError(cause, "Shorten its loops, or let the SQL make the rows with range().")
        return True

    @staticmethod
    def concat(pieces: Iterable[str]) -> str:
        """Joins the output of a template, a macro or a block."""
        kept = []
        size = 0
        for piece in pieces:
            kept.append(piece)
            if (size := size + len(piece)) > limits.DEFINITION_BYTES:
                _too_large()
        return "".join(kept)

    @staticmethod
    def bounded(text: str) -> str:
        return text if len(text) <= limits.DEFINITION_BYTES else _too_large()

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(side) for side in (left, right) if isinstance(side, str | list | tuple)]
        counts = [side for side in (left, right) if isinstance(side, int)]
        size = sum(sizes) * (counts[0] if operator == "*" and counts else 1)
        if len(counts) == 2:
            size = 64 * left.bit_length() * (right if operator == "**" else 1)
        if size > limits.DEFINITION_BYTES:
            _too_large()
        return super().call_binop(context, operator, left, right)

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:
        self.step(_STEPS_IN_A_CALL)
        try:
            result = super().call(context, function, *arguments, **options)
        except _Return as returned:
            if not isinstance(function, Macro):
                raise
            return returned.args[0]
        if isinstance(result, range):
            # A filter can walk it with no loop in the template.
            self.step(len(result) // _RANGE_ITEMS_IN_A_STEP)
        return result


class _Exceptions:
    @staticmethod
    def raise_compiler_error(message: object) -> NoReturn:
        raise UsageError(str(message))


def _return(value: object) -> NoReturn:
    raise _Return(value)


class Templates:
    def __init__(
        self,
        folder: Path,
        variables: Mapping[str, Any],
        tables: Names,
        sources: Names,
        errors: Errors,
        is_valid_var: Callable[[str], bool],
    ) -> None:
        """`errors` takes those of the macros' files."""
        self._folder, self._variables = folder, variables
        self._is_valid_var = is_valid_var
        self._tables, self._sources = tables, sources
        self._files: set[str] = set()
        self._characters_written = 0
        self._negatives: set[str] = set()
        self._sandbox = _Sandbox(
            undefined=_Undefined,
            keep_trailing_newline=True,
            optimized=False,
            finalize=self._written,
            extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"],
        )
        del self._sandbox.filters["random"], self._sandbox.globals["lipsum"]
        self._sandbox.globals.update(ref=self._ref, source=self._source, var=self._var, exceptions=_Exceptions)
        self._sandbox.globals.update({"return": _return, "zip": lambda *lists: list(zip(*lists, strict=False))})
        self._sandbox.globals.update(log=lambda *_, **__: "")
        macro_files = list(files_under(folder, "macros", (".sql", ".jinja", ".j2")))
        self._macro_files: dict[str, jinja2.Template] = {}
        for file in macro_files:
            with errors.caught():
                self._macro_files[file] = self._compile(file, read_text(folder, file))
        self._lacks_macros = len(self._macro_files) < len(macro_files)

    def render(self, file: str, text: str) -> Rendered:
        template = self._compile(file, text)
        self._characters_written, self._negatives = 0, set()
        self._sandbox.steps = 0
        with self._explained(file):
            marked = self._sandbox.concat(template.generate(self._macros()))
        if swallowed := self._negatives.intersection(_AFTER_MINUS.findall(marked)):
            cause = f"the value {min(swallowed)} follows a minus sign, and -- starts a comment"
            raise UsageError(cause, "Put a space before {{.", file)
        refs = frozenset(match.start() - earlier for earlier, match in enumerate(re.finditer(_REF_MARK, marked)))
        return Rendered(marked.replace(_REF_MARK, ""), refs)

    @jinja2.pass_context
    def _written(self, _: Context, value: object) -> str:
        """Sees each `{{ value }}`, also inside macros, whose output `render` sees only once it is whole."""
        text = str(value)
        if callable(value):
            raise UsageError("what stands between {{ and }} is a function", "Call it, with ( and ) after its name.")
        if negative := _NEGATIVE.match(text):
            self._negatives.add(negative[0])
        self._characters_written += len(text)
        # Text is counted again by each macro that passes it on.
        return text if self._characters_written <= 16 * limits.DEFINITION_BYTES else _too_large()

    def _macros(self) -> dict[str, Any]:
        """Made anew for each model, so that no model can leave a value for the next."""
        shared = dict(self._sandbox.globals)
        homes: dict[str, str] = {}
        for file, template in self._macro_files.items():
            # A shared context looks names up when a macro is called, so files may call each other in any order.
            for name, value in vars(template.make_module(shared, shared=True)).items():
                if isinstance(value, Macro):
                    if homes.setdefault(name, file) != file:
                        raise UsageError(f"the macro {name} is also in {homes[name]}", "Rename one of them.", file)
                    shared[name] = value
        return shared

    def _compile(self, file: str, text: str) -> jinja2.Template:
        self._files.add(file)
        with self._explained(file):
            code = self._sandbox.compile(text, file, file)
        return jinja2.Template.from_code(self._sandbox, code, self._sandbox.globals)

    def _ref(self, *names: object, **options: object) -> str:
        if len(names) != 1 or options:
            raise UsageError("ref() with a package or a version is not supported", "Write ref('name').")
        return _REF_MARK + identifier(self._tables.find(str(names[0]), ""))

    def _source(self, group: object, name: object) -> str:
        return self._ref(self._sources.get(f"{group}_{name}") or self._sources.find(str(name), ""))

    def _var(self, name: str, default: object = _NO_DEFAULT) -> object:
        if not self._is_valid_var(name):
            raise FollowOnError(f"the var {name} has an error")
        if name in self._variables:
            return deepcopy(self._variables[name])
        if default is _NO_DEFAULT:
            remedy = f"Add it under vars in pipeline.yaml. {suggest(name, self._variables)}"
            raise UsageError(f"there is no var named {name}", remedy)
        return default

    @contextmanager
    def _explained(self, file: str) -> Iterator[None]:
        try:
            yield
        except jinja2.TemplateSyntaxError as error:
            remedy = f"Correct it. {_RAW}"
            if re.search(r"unknown tag '(snapshot|test|materialization|docs)'", error.message or ""):
                remedy = "This dbt block is not supported. A snapshot is kind: scd2; a test goes in expectations/."
            raise UsageError(f"Jinja: {error.message}", remedy, f"{file}:{error.lineno}") from None
        except Exception as error:  # A template is the user's program, and can raise anything.
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in self._files]
            where = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else file
            if frames and frames[-1].filename != file:
                where += f" (used by {file})"
            raise self._as_usage_error(error, where) from None

    def _as_usage_error(self, error: Exception, where: str) -> UsageError:
        if isinstance(error, UsageError):
            return type(error)(error.cause, error.remedy, error.where or where)
        if isinstance(error, jinja2.UndefinedError) and self._lacks_macros:
            return FollowOnError(f"Jinja: {error}", "", where)
        if isinstance(error, SecurityError):
            return UsageError(f"Jinja: {error}", "Templates run in a sandbox. Write a Python model instead.", where)
        if isinstance(error, RecursionError):
            return UsageError("Jinja: macros or brackets are nested without end", "Give the macro a way out.", where)
        if "no loader" in str(error):
            remedy = "Remove it: every macro in macros/ can be called by its name."
            return UsageError("Jinja's import, include and extends are not supported", remedy, where)
        remedy = f"There are ref(), source(), var() and your macros; dbt packages are not supported. {_RAW}"
        return UsageError(f"Jinja: {error}", remedy if isinstance(error, jinja2.UndefinedError) else "", where)
