"""Keeps a model from reading as NULL a column that partitions of an older version merely lack."""

from collections.abc import Mapping, Sequence

from partita.core.build import Build
from partita.core.errors import PartitaError
from partita.core.partition import describe_partitions
from partita.core.schema import Columns
from partita.pipeline.column_use import column_use
from partita.pipeline.spec import Table

PartialColumns = dict[str, str]
"""By a column's name in lower case, the table and periods that lack it."""


def check_columns(reader: Table, inputs: Mapping[str, Sequence[Build]]) -> PartialColumns:
    """Raises if the reader would give a false figure. Returns the partial columns that it may pass on."""
    partial: PartialColumns = {}
    for name, builds in inputs.items():
        lacking, dropped = _lacking(name, builds)
        inherited = {key: where for build in builds for key, where in build.partial_columns}
        if not (lacking or inherited):
            continue
        use = column_use(reader)
        # A new column may pass through untouched. A renamed one would split its values between two columns.
        is_renamed = use.passes_all and dropped
        others = (build for other in inputs if other != name and use.joins_by_name for build in inputs[other])
        joined = {column.name.lower() for build in others for column in build.file.columns}
        # Read as of a period, a keyed table shows its later columns as NULL by design.
        is_as_of = reader.is_partitioned and any(build.keyed for build in builds)
        uses_all = use.computes_on_all and not is_as_of
        for column, where in (inherited | lacking).items():
            if uses_all or column in use.names | joined or (is_renamed and column in lacking):
                raise PartitaError(
                    f"the column {column} is not in {where}, which another version built, and would be read as NULL",
                    "`partita reprocess` rebuilds those partitions with today's code, and this table with them. "
                    "Closed ones need a branch, and `publish --restate-closed`.",
                )
        partial |= inherited | lacking
    return partial


def passed_on(partial: PartialColumns, columns: Columns) -> PartialColumns:
    names = {column.name.lower() for column in columns}
    return {name: where for name, where in partial.items() if name in names}


def _lacking(table: str, builds: Sequence[Build]) -> tuple[PartialColumns, bool]:
    """Also says whether the newest version has dropped a column. A PIVOT's differ within a version."""
    if len({build.version for build in builds}) < 2:
        return {}, False
    by_version: dict[str, dict[str, None]] = {}
    for version, columns in dict.fromkeys((build.version, build.file.columns) for build in builds):
        by_version.setdefault(version, {}).update(dict.fromkeys(column.name.lower() for column in columns))
    lacking = {}
    for column in dict.fromkeys(name for names in by_version.values() for name in names):
        if days := [build.period for build in builds if build.period and column not in by_version[build.version]]:
            lacking[column] = describe_partitions(table, days)
    newest = by_version[max(builds, key=lambda build: build.id).version]
    return lacking, any(column not in newest for column in lacking)
