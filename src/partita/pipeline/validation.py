"""Which settings of `pipeline.yaml` make sense together, and that the columns they name exist."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from partita.core import limits
from partita.core.errors import UsageError
from partita.core.grain import Grain
from partita.core.redaction import VARIABLE
from partita.pipeline.column_types import holds_a_day, suits_a_source
from partita.pipeline.date_fields import DATE_FORMS, DAY_LOOKALIKE, FIELD, names_its_period
from partita.pipeline.errors import Errors
from partita.pipeline.files import Document, Place
from partita.pipeline.names import RESERVED_COLUMNS, Names, check_table_name
from partita.pipeline.period_names import find_misfit
from partita.pipeline.remote_rules import broken_rules
from partita.pipeline.settings import (
    ColumnSettings,
    ModelSettings,
    PipelineSettings,
    Settings,
    SourceSettings,
    TargetSettings,
)

_S = TypeVar("_S", bound=Settings)
_K = TypeVar("_K", str, int)
_ORIGINS = ("path", "database", "url", "python", "dlt")
_SOURCE_KEYS = {
    ("path",): ("sheet",),
    ("database",): ("table", "query", "allow_row_security"),
    ("url",): ("method", "body", "headers", "oauth"),
    ("url", "dlt"): ("total",),
    ("url", "dlt", "path"): ("paging",),
    ("dlt",): ("resource",),
    ("path", "url"): ("records", "format", "header", "short_rows", "verbatim"),
}
_MODEL_KEYS = {
    ("partitioned",): ("lookback", "partial", "optional_inputs"),
    ("full", "partitioned"): ("columns",),
    ("partitioned", "upsert"): ("date_column", "every"),
    ("upsert", "scd2"): ("from_", "order_by"),
    ("scd2",): ("feed", "deleted", "track", "effective", "valid_to"),
}
_TARGET_KEYS = {
    ("duckdb", "parquet"): ("path",),
    ("postgres",): ("database", "schema_", "mode"),
    ("iceberg",): ("catalog", "namespace"),
}
_SCD2_COLUMNS = ("sk", "nk_hash", "attr_hash", "valid_from", "valid_to", "is_current")
_NAMESPACE = re.compile(r"[\w-]+(\.[\w-]+)*")
_DAY_BOUND = re.compile(r"'[^']*'|--.*|/\*(?s:.*?)\*/|(?<![:\w\\]):(start|end)\b")


@dataclass(frozen=True)
class _Entry:
    """One source, model or target of the file. A rule calls `report`, or raises `error` if later rules rely on it."""

    document: Document
    place: Place
    errors: Errors

    @property
    def label(self) -> str:
        return ".".join(map(str, self.place))

    def within(self, key: str) -> "_Entry":
        return _Entry(self.document, (*self.place, key), self.errors)

    def error(self, key: str, cause: str, remedy: str) -> UsageError:
        return self.document.error((*self.place, key), f"{self.label}: {cause}", remedy)

    def report(self, key: str, cause: str, remedy: str) -> None:
        """A key's first error is enough."""
        if (*self.place, key) not in self.document.invalid:
            self.document.invalid.add((*self.place, key))
            self.errors.add(self.error(key, cause, remedy))

    def refuse_foreign_keys(
        self, settings: Settings, noun: str, kind: str, keys: Mapping[tuple[str, ...], tuple[str, ...]]
    ) -> None:
        given = settings.model_dump(exclude_defaults=True)
        for kinds, names in keys.items():
            for key in (name.rstrip("_") for name in names if name in given and kind not in kinds):
                remedy = f"Remove it: only {' and '.join(kinds)} {noun}s take it."
                self.report(key, f"{key} means nothing for this {kind} {noun}", remedy)

    def with_columns_found(self, settings: _S, keys: Iterable[str], columns: Mapping[str, str], table: str) -> _S:
        """The settings with the columns that these keys name spelled as they were declared."""
        names = Names(f"column of {table}", columns)
        found: dict[str, Any] = {}
        for key in (key for key in keys if self.document.is_valid(*self.place, key)):
            value, where = getattr(settings, key), self.document.where((*self.place, key))
            with self.errors.caught():
                if isinstance(value, tuple):
                    found[key] = names.find_all(value, where, f"{self.label}.{key}: ")
                elif value is not None:
                    name = found[key] = names.find(value, where, f"{self.label}.{key}: ")
                    if key in ("date_column", "effective") and not holds_a_day(columns[name]):
                        self.report(key, f"{key} {name} is {columns[name]}", "Declare it as a date or a timestamp.")
        return settings.model_copy(update=found)


def is_partitioned(source: SourceSettings) -> bool:
    if source.date_column or source.capture or source.function:
        return True
    return _names_a_period(source) or any(_DAY_BOUND.findall(source.query or ""))


def is_cut_into_periods(source: SourceSettings) -> bool:
    """Whether its settings, and not a file's name or the time of a capture, decide what a period's delivery holds."""
    if source.capture or (source.path and _names_a_period(source)):
        return False
    return bool(source.date_column or (source.query and is_partitioned(source)))


def _names_a_period(source: SourceSettings) -> bool:
    return names_its_period(source.path or source.request)


def check_settings(settings: PipelineSettings, document: Document, errors: Errors) -> PipelineSettings:
    """Leaves out the sources and models that break a rule, and adds them and such targets to `Document.invalid`."""

    def passing(
        section: str, entries: Iterable[tuple[_K, _S]], check: Callable[[_S, _Entry], _S]
    ) -> Iterator[tuple[_K, _S]]:
        for name, given in ((name, given) for name, given in entries if document.is_valid(section, name)):
            try:
                with Errors() as own:
                    checked = check(given, _Entry(document, (section, name), own))
            except UsageError as error:
                errors.add(error)
                document.invalid.add((section, name))
            else:
                yield name, checked

    def check_source(source: SourceSettings, entry: _Entry) -> SourceSettings:
        source, start = _check_source(source, entry), max(settings.start, source.start or settings.start)
        if has_calendar and (misfit := find_misfit(source, settings.timezone, start)):
            entry.report("path" if source.path else "url", *misfit)
        return source

    def check_model(model: ModelSettings, entry: _Entry) -> ModelSettings:
        return _check_model(model, sources, settings.dbt is not None, entry)

    has_calendar = document.is_valid("start") and document.is_valid("timezone")
    if document.is_valid("start") and settings.end and settings.end < settings.start:
        cause = f"end {settings.end} is before start {settings.start}"
        errors.add(document.error(("end",), cause, "Correct one of them."))
    sources = dict(passing("sources", settings.sources.items(), check_source))
    models = dict(passing("models", settings.models.items(), check_model))
    targets = dict(enumerate(settings.targets)) | dict(passing("targets", enumerate(settings.targets), _check_target))
    return settings.model_copy(update={"sources": sources, "models": models, "targets": tuple(targets.values())})


def _check_columns(columns: Mapping[str, ColumnSettings], entry: _Entry) -> None:
    if len(columns) > limits.COLUMNS:
        raise entry.error("columns", f"more columns than the limit of {limits.COLUMNS:,}", "Declare only those in use.")
    entry = entry.within("columns")
    seen: dict[str, str] = {}
    for name in columns:
        if not name.strip() or not name.isprintable():
            entry.report(name, f"{name!r} cannot be the name of a column", "Give the column another name.")
        elif name.lower() in RESERVED_COLUMNS:
            remedy = f"Give it another name, with aliases: [{name}]."
            entry.report(name, f"the column name {name} is reserved", remedy)
        elif seen.setdefault(name.lower(), name) != name:
            entry.report(name, f"{seen[name.lower()]} and {name} differ only in case", "Keep one of them.")


def _check_source(source: SourceSettings, entry: _Entry) -> SourceSettings:
    with entry.errors.caught():
        check_table_name(str(entry.place[-1]), entry.document.where(entry.place))
    _check_columns(source.columns, entry)
    types = {name: column.type for name, column in source.columns.items()}
    for name in (name for name, type_ in types.items() if not suits_a_source(type_)):
        remedy = "Declare it as text, and cast it in a model."
        entry.within("columns").report(name, f"a source cannot read {name} as {types[name]}", remedy)
    _check_no_repeats(source, ("key",), entry)
    origins = [origin for origin in _ORIGINS if getattr(source, origin)]
    if len(origins) != 1:
        cause = f"it has both {' and '.join(origins)}" if origins else "nothing says where its rows come from"
        raise entry.error("", cause, "Give it exactly one of path, database, url, python and dlt.")
    entry.refuse_foreign_keys(source, "source", origins[0], _SOURCE_KEYS)
    if source.path and source.paging and not source.paging.none:
        entry.report("paging", "files have no pages to ask for", "Remove it, or write paging: none.")
    if source.database and bool(source.table) == bool(source.query):
        raise entry.error("database", "a database needs either table or query", "Give it exactly one of them.")
    if not source.columns:
        raise entry.error("columns", "no column is declared", "List them with their types: {order_id: bigint}.")
    source = entry.with_columns_found(source, ("date_column", "cursor"), types, str(entry.place[-1]))
    _check_dates(source, entry)
    for rule in broken_rules(source):
        entry.report(*rule)
    _check_calendar(source, entry)
    labels = {"_partition": source.every.sql_type} if is_partitioned(source) else {}
    return entry.with_columns_found(source, ("key",), types | labels, str(entry.place[-1]))


def _check_dates(source: SourceSettings, entry: _Entry) -> None:
    key = "path" if source.path else "url"
    for match in DAY_LOOKALIKE.finditer(VARIABLE.sub("", source.path or source.url or "")):
        if not FIELD.fullmatch(match[0]):
            raise entry.error(key, f"{match[0]} in {key} is not understood", DATE_FORMS)
    if source.capture and (source.date_column or _names_a_period(source)):
        other = "date_column" if source.date_column else f"{{date}} in {key}"
        heals = " With no capture, the cursor tells which have changed." if source.database and source.cursor else ""
        cause = f"both capture and {other} say which {source.every} a row belongs to"
        entry.report("capture", cause, f"Keep one of them.{heals}")


def _check_calendar(source: SourceSettings, entry: _Entry) -> None:
    for key in (key for key in ("every", "start", "end", "delay") if key in source.model_fields_set):
        if not is_partitioned(source):
            remedy = "Give it periods, with {date} in its path, a date_column or capture. Or remove the key."
            entry.report(key, f"{key} means nothing for an unpartitioned source", remedy)
    if source.delay and source.capture:
        entry.report("delay", "a capture cannot be late, as it reads the source as it is", "Remove delay.")
    if source.start and source.end and source.end < source.start:
        entry.report("end", f"end {source.end} is before start {source.start}", "Correct one of them.")
    if source.every is Grain.HOUR and source.date_column:
        types = {name.lower(): column.type for name, column in source.columns.items()}
        if types.get(source.date_column.lower()) == "DATE":
            cause = f"the date_column {source.date_column} is a date, which does not tell a row's hour"
            entry.report("date_column", cause, "Declare it as timestamptz, or write every: day.")


def microbatch_remedy(name: str) -> str:
    return (
        "A microbatch model follows corrected periods without it. "
        f"If it needs the rows of other periods, build it whole, with {name}: full under models in pipeline.yaml."
    )


def _check_model(
    model: ModelSettings, sources: Mapping[str, SourceSettings], has_dbt: bool, entry: _Entry
) -> ModelSettings:
    with entry.errors.caught():
        check_table_name(str(entry.place[-1]), entry.document.where(entry.place))
    if has_dbt and model.lookback and "kind" not in model.model_fields_set:
        # It may be a microbatch model, which only dbt can tell.
        remedy = f"Set that kind, or remove it. {microbatch_remedy(str(entry.place[-1]))}"
        entry.report("lookback", "lookback needs kind: partitioned, and means nothing for a microbatch model", remedy)
    entry.refuse_foreign_keys(model, "model", model.kind, _MODEL_KEYS)
    _check_columns(model.columns, entry)
    if model.kind == "partitioned" and model.lookback and not model.date_column:
        remedy = "Name the output's date column, so that each day keeps only its own rows."
        entry.report("lookback", "lookback needs a date_column", remedy)
    if model.kind != "partitioned" and "every" in model.model_fields_set and not model.date_column:
        remedy = "Remove it, or partition the table: with kind: partitioned, or with a date_column for an upsert."
        entry.report("every", f"every means nothing for this {model.kind} model", remedy)
    _check_no_repeats(model, ("key", "order_by", "track"), entry)
    if model.kind not in ("upsert", "scd2"):
        return model
    _check_keyed(model, entry)
    table = Names("source", sources).get(model.from_ or "")
    if table is None:
        return model
    types = {name: column.type for name, column in sources[table].columns.items()}
    # An effective date that is called valid_from becomes the added column.
    added = set(_SCD2_COLUMNS) - ({"valid_from"} & {(model.effective or "").lower()})
    for name in (name for name in types if model.kind == "scd2" and name.lower() in added):
        remedy = f"Give the column of {table} another name, with aliases: [{name}]."
        entry.report("from", f"scd2 adds a column {name}, which {table} has already", remedy)
    model = entry.with_columns_found(model, ("key", "deleted", "track"), types, table)
    model = entry.with_columns_found(model, ("date_column", "effective"), types, table)
    return entry.with_columns_found(model, ("order_by",), types | {"_partition": "DATE"}, table)


def _check_keyed(model: ModelSettings, entry: _Entry) -> None:
    if not model.from_:
        entry.report("kind", f"{model.kind} needs from", "Name the partitioned table that feeds it.")
    if not model.key:
        entry.report("kind", f"{model.kind} needs a key", "Name the columns that identify a row: key: [id].")
    if model.kind == "scd2" and not model.feed:
        remedy = "Write feed: snapshot if each day lists every live key, or feed: changes if only those that changed."
        entry.report("kind", "scd2 needs a feed", remedy)
    if model.kind == "scd2" and model.deleted and model.feed == "snapshot":
        remedy = "Remove it: in a snapshot, a key that is absent is closed."
        entry.report("deleted", "deleted means nothing without feed: changes", remedy)


def _check_no_repeats(settings: Settings, keys: Iterable[str], entry: _Entry) -> None:
    for key in keys:
        names = [name.lower() for name in getattr(settings, key) or ()]
        if len(set(names)) < len(names):
            entry.report(key, f"{key} names a column twice", "Name each once.")


def _check_iceberg(target: TargetSettings, entry: _Entry) -> None:
    if not target.catalog:
        remedy = "Add one, such as catalog: {name: lake, uri: sqlite:///lake/catalog.db, warehouse: lake}."
        entry.report("catalog", "an iceberg target needs a catalog", remedy)
    elif str(target.catalog.get("uri")).startswith(("sqlite", "postgres")) and not target.catalog.get("warehouse"):
        entry.report("catalog", "a SQL catalog needs a warehouse", "Add warehouse: FOLDER, or s3://BUCKET/PREFIX.")
    if not target.namespace:
        entry.report("namespace", "an iceberg target needs a namespace", "Add the key namespace.")
    elif not _NAMESPACE.fullmatch(VARIABLE.sub("x", target.namespace)):
        remedy = "Use letters, digits, _ and -, with a dot between levels."
        entry.report("namespace", f"{target.namespace!r} cannot be the name of a namespace", remedy)


def _check_target(target: TargetSettings, entry: _Entry) -> TargetSettings:
    entry.refuse_foreign_keys(target, "target", target.type, _TARGET_KEYS)
    if target.type == "duckdb" and not target.path:
        return target.model_copy(update={"path": "warehouse.duckdb"})
    if target.type == "iceberg":
        _check_iceberg(target, entry)
        return target
    needed = "database" if target.type == "postgres" else "path"
    if not getattr(target, needed):
        raise entry.error("type", f"a {target.type} target needs a {needed}", f"Add the key {needed}.")
    return target
