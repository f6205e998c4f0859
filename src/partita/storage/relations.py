"""SELECTs over build files. The registry knows their columns, so binding one opens one file a schema."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from partita.core.build import Build, BuildFile, Input
from partita.core.grain import Grain
from partita.core.period import Period
from partita.core.schema import Column, Columns, unite
from partita.core.sql import identifier, literal
from partita.storage.store import Store

# A row group is held in memory and cannot spill, so wide rows need a bound in bytes.
PARQUET_OPTIONS = "FORMAT parquet, COMPRESSION snappy, ROW_GROUP_SIZE_BYTES '16MB'"
_GLOB_ESCAPES = str.maketrans({"[": "[[]", "*": "[*]", "?": "[?]"})
# DuckDB copies a scan's list of labels for each of its files, which grows with the square of their number.
_FILES_PER_SCAN = 512
POSITION = '"position in file"'
ROW_ID = "_partita_row"
"""The number of a row among all that the segments hold, the removed ones included."""


def path_literal(path: object) -> str:
    """A path for DuckDB's readers, which would take `[`, `*` and `?` for a pattern."""
    text = str(path)
    return literal(text.translate(_GLOB_ESCAPES) if "[" in text or "*" in text or "?" in text else text)


def scan(*paths: object, options: str = "") -> str:
    """A FROM clause's reader of Parquet files with one schema."""
    joined = "\n".join(map(str, paths))
    if len(paths) > 1 and joined.count("\n") == len(paths) - 1:
        # One text literal parses ten times faster than a list of them.
        return f"read_parquet(string_split({path_literal(joined)}, chr(10)), hive_partitioning = false{options})"
    return f"read_parquet([{', '.join(map(path_literal, paths))}], hive_partitioning = false{options})"


def scan_with_positions(store: Store, file: BuildFile) -> str:
    """A FROM clause in which each row also has `POSITION`. A user's column could hide DuckDB's `file_row_number`."""
    return f"{scan_file(store, file)} POSITIONAL JOIN range({file.rows}) AS positions({POSITION})"


def select_nothing(columns: Columns) -> str:
    nulls = ", ".join(f"NULL::{column.type} AS {identifier(column.name)}" for column in columns)
    return f"SELECT {nulls} WHERE false"


def scan_file(store: Store, file: BuildFile) -> str:
    """A FROM clause's reader of a stored file's rows, in an order that does not depend on its segments."""
    if not file.segments:
        return scan(store.local(file.key))
    return f"(SELECT * EXCLUDE ({ROW_ID}) FROM ({select_placed(store, file)}) {order_by(file.order)})"


def order_by(names: Sequence[str]) -> str:
    return f"ORDER BY {', '.join(map(identifier, names))}" if names else ""


def select_placed(store: Store, file: BuildFile | None, columns: Columns = (), first: int = 0) -> str:
    """The rows that remain in the segments from `first` on, in any order, as `columns` and then `ROW_ID`."""
    columns = columns or (file.columns if file else ())
    if file is None or not (parts := file.parts[first:]):
        return select_nothing((*columns, Column(ROW_ID, "BIGINT")))
    # Renamed, as a user's column would hide DuckDB's own of that name.
    aliases = {column.name.lower(): f"c{place}" for place, column in enumerate(file.columns)}
    fields = [f"{aliases.get(name.lower(), 'NULL')}::{type_} AS {identifier(name)}" for name, type_ in columns]
    starts = list(accumulate((part.rows for part in file.parts[:-1]), initial=0))[first:]
    rows = (
        f"SELECT {', '.join(fields)}, ({starts}::BIGINT[])[file_index::BIGINT + 1] + file_row_number AS {ROW_ID} "
        f"FROM {scan(*store.locals(part.key for part in parts))} AS segments({', '.join(aliases.values())})"
    )
    removals = store.locals(part.removals for part in parts if part.removals)
    return f"SELECT * FROM ({rows}) ANTI JOIN {scan(*removals)} USING ({ROW_ID})" if removals else rows


def select_files(
    store: Store,
    files: Sequence[BuildFile],
    columns: Columns,
    labels: Mapping[Column, Sequence[object]],
    with_positions: bool = False,
) -> str:
    """The rows of all files as `columns`, then one more column for each label, which has a value a file."""
    if not files:
        return select_nothing((*columns, *labels))
    if len(files) == 1 and not (labels or with_positions) and files[0].columns == columns:
        # A model's usual input, which binds twice as fast without the casts.
        return f"SELECT * FROM {scan_file(store, files[0])}"
    by_schema: dict[Columns, list[int]] = {}
    selects, groups = [], []
    for position, file in enumerate(files):
        if file.segments:
            groups.append((file.columns, [position]))
        else:
            by_schema.setdefault(file.columns, []).append(position)
    groups += [
        (schema, positions[first : first + _FILES_PER_SCAN])
        for schema, positions in by_schema.items()
        for first in range(0, len(positions), _FILES_PER_SCAN)
    ]
    for schema, positions in groups:
        present = {column.name.lower() for column in schema}
        fields = [
            f"{identifier(name) if name.lower() in present else 'NULL'}::{type_} AS {identifier(name)}"
            for name, type_ in columns
        ]
        is_alone = len(positions) == 1
        paths = [] if is_alone else store.locals(files[position].key for position in positions)
        # A user's column of this name would hide DuckDB's own.
        hidden = "file_index" in present
        place = f"list_position([{', '.join(map(literal, paths))}], _file)" if hidden else "file_index::BIGINT + 1"
        for label, values in labels.items():
            fields.append(_label(label, [values[position] for position in positions], place))
        first = files[positions[0]]
        options = ", filename = '_file'" if hidden else ""
        reader = scan_file(store, first) if is_alone else scan(*paths, options=options)
        if with_positions and is_alone:
            reader = scan_with_positions(store, first)
            fields.append(POSITION)
        elif with_positions:
            fields.append(f"{'NULL::BIGINT' if 'file_row_number' in present else 'file_row_number'} AS {POSITION}")
        selects.append(f"SELECT {', '.join(fields)} FROM {reader}")
    return " UNION ALL ".join(selects)


def _label(label: Column, values: Sequence[object], place: str) -> str:
    if len(set(values)) == 1:
        return f"{literal(values[0])}::{label.type} AS {identifier(label.name)}"
    # One text literal parses far faster than thousands of them. Labels hold no commas.
    joined = literal(",".join(str(each.value if isinstance(each, Period) else each) for each in values))
    return f"(string_split({joined}, ',')::{label.type}[])[{place}] AS {identifier(label.name)}"


PARTITION = Column("_partition", "DATE")
PLACE = Column("_partita_place", "INTEGER")
"""A label for each file's place among those that are read together."""
VERSION, RUN_ID = Column("_version", "VARCHAR"), Column("_run_id", "VARCHAR")


def partition_column(grain: Grain) -> Column:
    return PARTITION._replace(type=grain.sql_type)


def label_columns(build: Build) -> Columns:
    """What `select_published` adds to a build's own columns."""
    return *([partition_column(build.period.grain)] if build.period else []), VERSION, RUN_ID


def select_input(store: Store, seen: Input, with_partition: bool = False) -> str:
    periods = [build.period for build in seen.builds]
    labels = {partition_column(seen.grain): periods} if with_partition and seen.grain else {}
    return select_files(store, [build.file for build in seen.builds], seen.columns, labels)


def published_columns(builds: Sequence[Build]) -> Columns:
    """The union of the days' columns, in the order of the newest day."""
    return unite(build.file.columns for build in reversed(builds))


def select_published(store: Store, builds: Sequence[Build], columns: Columns | None = None) -> str:
    """Builds of one table as readers see them: with `_partition` if partitioned, `_version` and `_run_id`."""
    labels: dict[Column, Sequence[object]] = {}
    if builds[0].period:
        labels[partition_column(builds[0].period.grain)] = [build.period for build in builds]
    labels[VERSION] = [build.version for build in builds]
    labels[RUN_ID] = [build.run_id for build in builds]
    return select_files(store, [build.file for build in builds], columns or published_columns(builds), labels)
