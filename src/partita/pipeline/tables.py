"""Each source and model of a pipeline's folder as a `Table`, with the inputs that its code names."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from partita.core.errors import UsageError, nearest, suggest
from partita.core.partition import internal_name
from partita.pipeline.errors import Errors, FollowOnError
from partita.pipeline.files import Document, files_under, read_text
from partita.pipeline.names import Names, check_table_name, tidy_name
from partita.pipeline.python_imports import Modules, parameters_of
from partita.pipeline.python_repeatability import require_repeatable
from partita.pipeline.settings import ModelSettings, PipelineSettings, SourceSettings
from partita.pipeline.spec import PARAMETERS, Definition, Kind, PythonCode, SqlCode, Table
from partita.pipeline.sql_inputs import Origin, read_query, where_read
from partita.pipeline.validation import is_partitioned
from partita.pipeline.versions import define_model, define_source, fetch_settings_of, version_hash

if TYPE_CHECKING:
    from partita.pipeline.jinja import Templates

# Narrower than Jinja's own marks, so that plain SQL may hold LIKE '{%' or the array '{{1,2},{3,4}}'.
_JINJA = re.compile(r"\{\{(?![^{}]*\} *, *\{)|\{%[-+]?\s*\w|\{#")
_NO_MODEL = (
    "has no function named model, and no model imports it",
    "Define `def model(...)`, or start the file's name with _ if it is no table.",
)


class TableReader:
    """A table with an error is left out of what `read` returns, and stays in `names`."""

    def __init__(
        self,
        folder: Path,
        settings: PipelineSettings,
        document: Document,
        errors: Errors,
        others: Mapping[str, str],
        has_models: bool,
    ) -> None:
        """`others` says where the tables of a dbt project are defined. `models/` may be that project's too."""
        self._others = others
        self._folder, self._settings, self._document = folder, settings, document
        self._errors = errors
        self._modules = Modules(folder)
        self._files: list[str] = []
        self._helpers: list[str] = []
        files = list(files_under(folder, "models", (".sql", ".py"))) if has_models else []
        for file in files:
            with errors.caught():
                is_helper = _is_python(file) and not self._modules.function(file, "model")
                (self._helpers if is_helper else self._files).append(file)
        self._unparsed = sorted({*files} - {*self._files, *self._helpers})
        self._keyed = {name: model for name, model in settings.models.items() if model.kind in ("upsert", "scd2")}
        self._twice: set[str] = set()
        self.homes = self._find_homes()
        """Where each table is defined."""
        self._doubts = {tidy_name(name).lower() for name in (*map(_stem, files), *self.homes)}
        self.names = Names("table", self.homes, self._is_in_doubt)
        sources = (*settings.sources, *self._invalid("sources"))
        self.sources = Names("source", sources, lambda _: not document.is_valid("sources"))

    def read(self) -> list[Table]:
        models = self._settings_of_files()
        tables: list[Table] = []
        for name, source in self._settings.sources.items():
            with self._errors.caught():
                tables.append(self._source(name, source))
        for file in self._files:
            with self._errors.caught():
                if model := models.get(_stem(file)):
                    tables.append(self._model(_stem(file), file, model))
                else:
                    # Its settings are not known, so its code is held only to what every kind must meet.
                    self._with_code(Table(_stem(file), Kind.PARTITIONED, is_partitioned=True), file)
        for name, model in self._keyed.items():
            with self._errors.caught():
                tables.extend(self._keyed_tables(name, model))
        self._check_helpers(tables)
        return [table for table in tables if table.public_name not in self._twice]

    def _is_in_doubt(self, name: str) -> bool:
        return name in self._doubts or not (self._document.is_valid("sources") and self._document.is_valid("models"))

    def _invalid(self, section: str) -> list[str]:
        return sorted(str(place[1]) for place in self._document.invalid if place[:-1] == (section,))

    def _find_homes(self) -> dict[str, str]:
        homes: dict[str, tuple[str, str]] = {}
        sources = (*self._settings.sources, *self._invalid("sources"))
        for name, where in (
            *((name, self._document.where(("sources", name))) for name in sources),
            *((name, self._document.where(("models", name))) for name in self._keyed),
            *((_stem(file), file) for file in self._files),
            *self._others.items(),
        ):
            with self._errors.caught():
                check_table_name(name, where)
            other, home = homes.setdefault(name.lower(), (name, where))
            if (other, home) != (name, where):
                remedy = "Rename one of them. Names that differ only in case are the same."
                if other in self._keyed:
                    remedy = f"Rename one of them. A model of kind {self._keyed[other].kind} has no file."
                self._errors.add(UsageError(f"the table {other} is already defined in {home}", remedy, where))
                self._twice |= {name, other}
        for name in self._invalid("models"):
            homes.setdefault(name.lower(), (name, self._document.where(("models", name))))
        return dict(homes.values())

    def _settings_of_files(self) -> dict[str, ModelSettings]:
        """Lacks the files whose settings have an error."""
        stems = [_stem(file) for file in self._files]
        files = Names("model", stems)
        found: dict[str, ModelSettings] = {}
        unknown = {files.get(name) for name in self._invalid("models")}
        for name, model in self._settings.models.items():
            if name in self._keyed or name in map(_stem, self._unparsed):
                continue
            if (stem := files.get(name)) is None:
                unknown.add(nearest(name, stems))
                self._doubts.add(name.lower())
                self._errors.add(self._lack_of_file(name, stems))
            elif found.setdefault(stem, model) is not model:
                unknown.add(stem)
                twice = self._document.error(("models", name), f"{stem} has settings twice", "Keep one of them.")
                self._errors.add(twice)
        known = [stem for stem in stems if stem not in unknown] if self._document.is_valid("models") else []
        return {stem: found.get(stem) or ModelSettings() for stem in known}

    def _lack_of_file(self, name: str, stems: list[str]) -> UsageError:
        for file in (file for file in self._helpers if _stem(file) == name):
            return UsageError(*_NO_MODEL, file)
        cause = f"models.{name}: there is no file {name}.sql or {name}.py under models/"
        return self._document.error(("models", name), cause, suggest(name, stems) if stems else "Write one.")

    def _check_helpers(self, tables: list[Table]) -> None:
        """A file with no `model` that nothing imports is more likely a misspelt model than a spare."""
        imported = {module.file for table in tables if table.python for module in table.python.modules.values()}
        has_all_imports = not self._unparsed and all(file in imported for file in self._files if _is_python(file))
        for file in self._helpers:
            if file not in imported and not _stem(file).startswith("_"):
                self._errors.add((UsageError if has_all_imports else FollowOnError)(*_NO_MODEL, file))

    def _source(self, name: str, source: SourceSettings) -> Table:
        where = self._document.where(("sources", name, "dlt" if source.dlt else "python"))
        python = self._modules.source(source.function, where) if source.function else None
        return source_table(name, source, self._settings.timezone, python)

    def _keyed_tables(self, name: str, model: ModelSettings) -> Iterator[Table]:
        where = self._document.where(("models", name, "from"))
        feed = self.names.find(model.from_ or "", where, f"models.{name}.from: ")
        if feed == name:
            raise UsageError(f"models.{name}: it cannot be fed from itself", "Name another table under from.", where)
        model = model.model_copy(update={"from_": feed, **self._order_of_captures(model, feed)})
        definition, source = define_model(model, self._settings.timezone), self._settings.sources.get(feed)
        if source and source.capture == "changes" and "_partition" not in map(str.lower, model.order_by):
            # A later capture corrects a row whose cursor has not moved. No version changes, as a tie built nothing.
            model = model.model_copy(update={"order_by": (*model.order_by, "_partition")})
        yield from keyed_tables(name, model, definition)

    def _order_of_captures(self, model: ModelSettings, feed: str) -> dict[str, tuple[str, ...]]:
        """Two captures in one period may hold two states of a key, which only the cursor tells apart."""
        source = self._settings.sources.get(feed)
        if model.order_by or source is None or source.cursor is None or not source.capture:
            return {}
        if model.kind == "upsert":
            return {"order_by": ("_partition", source.cursor)}
        # Spelled out, as the default would leave out a column that the user did not put in order_by.
        others = tuple(name for name in source.columns if name not in (*model.key, model.effective, model.deleted))
        return {"order_by": (source.cursor,), "track": others if model.track is None else model.track}

    def _model(self, name: str, file: str, model: ModelSettings) -> Table:
        table = Table(name, Kind(model.kind), is_partitioned=model.kind == "partitioned", model=model)
        table = self._with_code(table, file)
        if name in table.inputs:
            where = where_read(table, name) or file
            if not table.is_partitioned:
                remedy = (
                    "Only a model of kind partitioned can read its own previous period. Did you mean another table?"
                )
                raise UsageError(f"the full model {name} reads itself", remedy, where)
            if not model.columns:
                remedy = f"Declare them under models.{name}.columns in pipeline.yaml."
                raise UsageError(f"{name} reads itself, so its first period needs its columns", remedy, where)
            columns = Names(f"column of {name}", (*model.columns, "_partition"))
            columns.find_all(model.key, self._document.where(("models", name, "key")), f"models.{name}.key: ")
            table = replace(table, reads_itself=True, inputs=tuple(other for other in table.inputs if other != name))
        if model.optional_inputs:
            where, inputs = self._document.where(("models", name, "optional_inputs")), table.inputs
            found = Names(f"input of {name}", inputs).find_all(model.optional_inputs, where, f"models.{name}: ")
            model = model.model_copy(update={"optional_inputs": tuple(sorted(found))})
            table = replace(table, model=model)
        code = table.sql.text if table.sql else table.python
        return versioned(table, define_model(model, self._settings.timezone, code))

    @cached_property
    def _templates(self) -> "Templates":
        from partita.pipeline.jinja import Templates

        return Templates(
            self._folder,
            self._settings.vars,
            self.names,
            self.sources,
            self._errors,
            lambda name: self._document.is_valid("vars", name),
        )

    def _with_code(self, table: Table, file: str) -> Table:
        return self._with_python(table, file) if _is_python(file) else self._with_sql(table, file)

    def render(self, file: str, text: str) -> tuple[str, frozenset[int]]:
        """The text with its Jinja rendered, and the offsets of the names that `ref()` and `source()` wrote."""
        return self._templates.render(file, text) if _JINJA.search(text) else (text, frozenset())

    def _with_sql(self, table: Table, file: str) -> Table:
        written = read_text(self._folder, file)
        text, refs = self.render(file, written)
        origin = Origin(file) if text.count("\n") == written.count("\n") else Origin(file, ", rendered line ")
        query = read_query(text, origin, self.names, table.is_partitioned, refs)
        code = SqlCode(file, query.text, query.names_partition, origin.line_label)
        return replace(table, inputs=query.tables, sql=code)

    def _with_python(self, table: Table, file: str) -> Table:
        function = self._modules.function(file, "model")
        assert function
        where, arguments = f"{file}:{function.lineno}", function.args
        if arguments.vararg or arguments.kwarg or arguments.posonlyargs:
            raise UsageError("model() takes its inputs by name", "Give it one plain parameter for each table.", where)
        parameters = tuple(
            name
            for name, optional in parameters_of(arguments)
            if not optional or name == "date" or self.names.get(name)
        )
        supplied = [name for name in parameters if name == "date" or (name in PARAMETERS and not self.names.get(name))]
        if supplied and not table.is_partitioned:
            remedy = "Give the model kind: partitioned under models in pipeline.yaml."
            raise UsageError(f"{supplied[0]} has no value in a full model", remedy, where)
        if parameters == ("dbt", "session"):
            remedy = "Name the tables as parameters, which arrive as pandas frames: def model(orders, customers)."
            raise UsageError("dbt's model(dbt, session) is not supported", remedy, where)
        tables = (name for name in parameters if name not in supplied)
        inputs = set(self.names.find_all(tables, where, "parameters name tables, and "))
        code = self._modules.model(file, parameters)
        require_repeatable(code)
        return replace(table, inputs=tuple(sorted(inputs)), python=code)


def source_table(name: str, source: SourceSettings, timezone: str, python: PythonCode | None = None) -> Table:
    terms = fetch_settings_of(source, timezone, python)
    table = Table(name, Kind.SOURCE, is_partitioned(source), source=source, python=python, fetch_settings=terms)
    return versioned(table, define_source(source, timezone))


def keyed_tables(name: str, model: ModelSettings, definition: Definition) -> Iterator[Table]:
    merged = internal_name(name) if model.date_column else name
    yield versioned(Table(merged, Kind(model.kind), False, inputs=(model.from_ or "",), model=model), definition)
    if model.date_column:
        yield versioned(Table(name, Kind.SPLIT, True, inputs=(merged,), model=model), definition)


def _stem(file: str) -> str:
    return PurePosixPath(file).stem


def _is_python(file: str) -> bool:
    return file.lower().endswith(".py")


def versioned(table: Table, definition: Definition) -> Table:
    return replace(table, definition=definition, digest=version_hash(definition))
