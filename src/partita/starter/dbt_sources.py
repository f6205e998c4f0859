"""Entries under `sources` for the sources of a dbt project, where the project says where their files are."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import duckdb

from partita.core.sql import identifier, literal
from partita.pipeline.column_types import suits_a_source
from partita.pipeline.dbt.nodes import Manifest, Node
from partita.pipeline.dbt.tables import IN_BATCHES, SEED_SETTINGS, source_names
from partita.starter.folder import yaml_text, yaml_value

_LOCATION = re.compile(
    r"\s*(?:(?P<reader>read_(?:csv|parquet|json|ndjson)(?:_auto)?)\s*\(\s*)?'(?P<path>[^']+)'(?P<rest>.*)", re.DOTALL
)
# Any other option, such as `skip` or `nullstr`, changes the rows in a way that the entry would not.
_PLAIN_OPTIONS = {"header", "columns", "types", "auto_detect", "delim", "sep", "union_by_name", "all_varchar"}
_NO_HEADER = re.compile(r"\bheader\s*:?=\s*'?(?:false|0)\b", re.IGNORECASE)
_PATH_LENGTH = 2
"""A variable's value that is no longer than this could be in a path by chance."""


@dataclass
class SourceEntry:
    name: str
    node: Node
    columns: Sequence[Sequence[str | None]]
    settings: dict[str, object] = field(default_factory=dict)
    """Empty if it is not known where the rows are."""
    event_time: str = ""
    """The column by which a second source cuts the same files into days, for microbatch models."""
    first_day: date | None = None
    unnamed: Sequence[str] = ()
    """The names that DuckDB makes up for columns with none. A source cannot declare those."""
    optional: Collection[str] = ()
    """The columns that some files lack, under `union_by_name`."""
    obstacle: str = ""
    """Why a source would not give the rows that dbt reads from its files."""

    def lines(self) -> Iterator[str]:
        outline = {"database": "${DATABASE_URL}", "table": self.node.origin["table"]}
        yield from self._lines(self.name, "", self.settings or outline)
        if self.settings and self.event_time:
            # Days leave out today's rows and later ones, which all other models see in dbt.
            days = self.settings | {"date_column": self.event_time, "missing": "skip"}
            yield from self._lines(self.name + IN_BATCHES, ", for microbatch models", days)

    def _lines(self, table: str, use: str, settings: Mapping[str, object]) -> Iterator[str]:
        mark = "  " if self.settings else "  # "
        yield f"{mark}{yaml_text(table)}:  # dbt's {self.node.name}{use}"
        yield from (f"{mark}  {key}: {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items())
        yield f"{mark}  columns:"
        for name, type_ in self.columns or [["NAME", None]]:
            declared = _short(type_ or "TYPE")
            entry = yaml_value({"type": declared, "optional": True}) if name in self.optional else yaml_text(declared)
            yield f"{mark}    {yaml_text(str(name))}: {entry}"


def source_entries(manifest: Manifest, project: Path, home: Path) -> list[SourceEntry]:
    """For those that a model or a test reads, and that no seed fills."""
    nodes = list(manifest.nodes.values())
    names = [node.name.rpartition(".")[2].lower() for node in nodes]
    entries = []
    for node in (node for node in nodes if node.type == "source" and not node.parents):
        if not (readers := [each for each in (*nodes, *manifest.tests) if node.id in each.parents]):
            continue
        long, short = source_names(node)
        entry = SourceEntry(short if names.count(short.lower()) == 1 else long, node, node.origin["columns"])
        if seed := node.origin.get("seed"):
            entry.settings = {"path": os.path.relpath(seed, home), **SEED_SETTINGS}
        elif match := _LOCATION.fullmatch(node.origin["location"]):
            is_batched = any(each.is_microbatch for each in readers)
            _look_at_files(entry, match, project, node.config.get("event_time") if is_batched else None)
            if entry.settings:
                entry.settings = {"path": _path(match["path"], project, home, manifest.variables), **entry.settings}
        entries.append(entry)
    return entries


def _look_at_files(entry: SourceEntry, location: re.Match[str], project: Path, event_time: str | None) -> None:
    """The types are those that dbt's own DuckDB would find, so that the models give the same rows."""
    if "://" in location["path"] or set(re.findall(r"(\w+)\s*:?=", location["rest"].lower())) - _PLAIN_OPTIONS:
        return
    path = literal(project / os.path.expanduser(location["path"]))
    rows = f"{location['reader']}({path}{location['rest']}" if location["reader"] else path
    form = (location["reader"] or Path(location["path"].removesuffix(".gz")).suffix).lower()
    is_csv = "csv" in form or "tsv" in form
    has_header = not (is_csv and _NO_HEADER.search(location["rest"]))
    settings: dict[str, object] = {"allow_totals": True, "allow_empty": True}
    if is_csv:
        settings["verbatim"] = True
    if not has_header:
        settings["header"] = False
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        try:
            columns = [row[:2] for row in db.execute(f"DESCRIBE FROM {rows}").fetchall()]
            names = [name for name, _ in columns]
            reader = location["reader"] or f"read_{'csv' if is_csv else 'json' if 'json' in form else 'parquet'}"
            plain = f"{reader}({path}, hive_partitioning = false{location['rest'] or ')'}"
            entry.obstacle = _folder_obstacle(db, path, names, rows, plain)
            if is_csv and not entry.obstacle:
                is_renamed = has_header and re.search(r"\bcolumns\s*:?=", location["rest"], re.IGNORECASE)
                entry.obstacle = _csv_obstacle(db, path, names if is_renamed else [])
            if "union_by_name" in location["rest"].lower():
                files = [literal(file) for (file,) in db.execute(f"FROM glob({path})").fetchall()]
                own = [{*map(str.lower, db.sql(f"FROM {reader}({file}{location['rest']}").columns)} for file in files]
                entry.optional = [name for name in names if any(name.lower() not in each for each in own)]
            if is_csv and (formats := _date_formats(db, path)):
                settings["date_format"] = formats
            if event_time:
                column = event_time.strip('"')
                [(entry.first_day,)] = db.execute(f"SELECT min({identifier(column)})::DATE FROM {rows}").fetchall()
                entry.event_time = column
        except duckdb.Error:
            return
    entry.unnamed = [name for name, _ in columns if is_csv and has_header and re.fullmatch(r"column\d+", name)]
    entry.columns = [column for column in columns if column[0] not in entry.unnamed]
    entry.settings = settings if all(suits_a_source(type_) for _, type_ in columns) and not entry.obstacle else {}


def _folder_obstacle(db: duckdb.DuckDBPyConnection, path: str, names: list[str], rows: str, plain: str) -> str:
    """DuckDB takes a column from a folder named `COLUMN=VALUE`, even if the file has it. `plain` reads the file's."""
    [(first,)] = db.execute(f"SELECT min(file) FROM glob({path})").fetchall()
    for name in (name for name in names if f"/{name.lower()}=" in first.lower()):
        column = identifier(name)
        differs = f"TRY(cast_to_type(own.{column}, theirs.{column})) IS DISTINCT FROM theirs.{column}"
        select = f"SELECT 1 FROM (FROM {rows}) theirs POSITIONAL JOIN (FROM {plain}) own WHERE {differs} LIMIT 1"
        is_in_files = name.lower() in map(str.lower, db.sql(f"FROM {plain}").columns)
        if not is_in_files or db.execute(select).fetchall():
            return f"dbt takes {name} from the folders' names, and a source reads only what the files hold"
    return ""


def _csv_obstacle(db: duckdb.DuckDBPyConnection, path: str, renamed: list[str]) -> str:
    """`renamed` are the names that dbt gives the columns by their places, whatever the header says."""
    [(first,)] = db.execute(f"SELECT min(file) FROM glob({path})").fetchall()
    [(quote, found)] = db.execute(f"SELECT Quote, Columns FROM sniff_csv({literal(first)}, header = true)").fetchall()
    if quote == "'":
        return "dbt takes the single quotes off its values, and a source would keep them"
    header = [_squashed(column["name"]) for column in found]
    for place, name in enumerate(renamed):
        if _squashed(name) in header and header.index(_squashed(name)) != place:
            return f"dbt reads {name} by its place in `columns`, and the header has that name in another place"
    return ""


def _squashed(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


def _date_formats(db: duckdb.DuckDBPyConnection, path: str) -> list[str]:
    [(first,)] = db.execute(f"SELECT min(file) FROM glob({path})").fetchall()
    [found] = db.execute(f"SELECT DateFormat, TimestampFormat FROM sniff_csv({literal(first)})").fetchall()
    return [each for each in found if each and not each.startswith("%Y-%m-%d")]


def _path(written: str, project: Path, home: Path, variables: Sequence[str]) -> str:
    values: Mapping[str, str] = {os.environ[name]: name for name in variables if name in os.environ}
    path = written if written.startswith(("/", "~")) else os.path.relpath(project / written, home)
    for value in sorted((value for value in values if len(value) > _PATH_LENGTH), key=len, reverse=True):
        path = re.sub(rf"(?<![^/]){re.escape(value)}(?![^/])", f"${{{values[value]}}}", path)
    return path


def _short(type_: str) -> str:
    names = {"VARCHAR": "text", "TIMESTAMP WITH TIME ZONE": "timestamptz"}
    return names.get(type_) or (type_ if "STRUCT" in type_ or type_ == "TYPE" else type_.lower())
