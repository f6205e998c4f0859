"""Drives `transform` directly, on a real store and DuckDB, as the engine would."""

import textwrap
from datetime import date

from partita.core.build import Build, Failed, Input
from partita.core.partition import Partition
from partita.core.schema import unite
from partita.core.sql import literal
from partita.jobs import BuildSpec
from partita.pipeline.settings import ModelSettings
from partita.pipeline.spec import Kind, PythonCode, PythonModule, SqlCode, Table
from partita.storage.relations import scan_file
from partita.storage.segments import identify
from partita.storage.session import ExecutionContext, open_session
from partita.storage.slices import select_seen
from partita.storage.store import Store
from partita.transforms.kinds import transform
from tests.support.project import as_period


def may(day):
    return date(2025, 5, day)


def model_settings(**settings):
    columns = {name: {"type": type_} for name, type_ in settings.pop("columns", {}).items()}
    return ModelSettings(**settings, columns=columns)


def sql_model(text, kind=Kind.PARTITIONED, reads_itself=False, **settings):
    code = SqlCode("models/out.sql", text, "_partition" in text)
    model = model_settings(**settings)
    return Table("out", kind, kind is Kind.PARTITIONED, reads_itself=reads_itself, sql=code, model=model)


def python_code(text, parameters=(), modules=None, module="out"):
    texts = {module: text} | (modules or {})
    files = {
        name.removesuffix(".__init__"): PythonModule(
            f"models/{name.replace('.', '/')}.py", textwrap.dedent(text).lstrip("\n"), name.endswith("__init__")
        )
        for name, text in texts.items()
    }
    return PythonCode(module, "model", tuple(parameters), files)


def python_model(text, parameters=("rows",), modules=None, **settings):
    code = python_code(text, parameters, modules)
    return Table("out", Kind.PARTITIONED, True, python=code, model=model_settings(**settings))


def keyed_model(kind, **settings):
    return Table("out", Kind(kind), False, inputs=("feed",), model=ModelSettings(kind=kind, from_="feed", **settings))


def seen(table, *pieces):
    return Input(
        table, pieces[0].period and pieces[0].period.grain, pieces, unite(piece.file.columns for piece in pieces)
    )


def as_of(table, built):
    return Input(table, None, (built,), built.file.columns, is_sliced=True)


class Bench:
    def __init__(self, session):
        self.session = session

    @classmethod
    def open(cls, folder, timezone="UTC"):
        with open_session(ExecutionContext(Store(folder), timezone)) as session:
            yield cls(session)

    def keep(self, written):
        return identify(Partition("any", None), written, self._put)

    def _put(self, path, key):
        # A plain rename: these tests need no flush to disk.
        (self.session.store.folder / key).parent.mkdir(parents=True, exist_ok=True)
        path.rename(self.session.store.folder / key)

    def selected(self, day, select, rejected=0):
        return Build(as_period(day), self.keep(self.session.write(select).as_build_file()), incomplete=bool(rejected))

    def piece(self, day, columns, rows, rejected=0):
        """`columns` reads like "id int, tier text"."""
        pairs = [column.split(" ", 1) for column in columns.split(", ")]
        selects = [
            "SELECT "
            + ", ".join(f"{literal(v)}::{type_} AS {name}" for v, (name, type_) in zip(row, pairs, strict=True))
            for row in rows or [[None] * len(pairs)]
        ]
        return self.selected(day, " UNION ALL ".join(selects) + ("" if rows else " WHERE false"), rejected)

    def build_days(self, table, days):
        return [self._store(result) for result in transform(table, days, self.session)]

    def _store(self, result):
        if isinstance(result, Failed):
            return result
        return result._replace(file=self.keep(result.file)).with_side_files(self.keep)

    def build(self, table, day, *inputs, base=None):
        [result] = self.build_days(table, [BuildSpec(as_period(day), inputs=inputs, base=base)])
        return result

    def build_keyed(self, table, pieces, base=None):
        return self.build(table, None, seen("feed", *pieces), base=base)

    def build_day_by_day(self, table, pieces):
        built = None
        for piece in pieces:
            built = self.build_keyed(table, [piece], built)
            if isinstance(built, Failed):
                break
        return built

    def rows(self, built, fields="*"):
        assert not isinstance(built, Failed), built.error
        return self._fetch(f"FROM {scan_file(self.session.store, built.file)}", fields)

    def rows_as_of(self, built, day, fields="*"):
        return self._fetch(select_seen(self.session.store, as_of("any", built), as_period(day)), fields)

    def _fetch(self, select, fields):
        return self.session.db.execute(f"SELECT {fields} FROM ({select}) ORDER BY ALL").fetchall()
