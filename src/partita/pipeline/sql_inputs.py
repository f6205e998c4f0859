"""What a SELECT reads, and the refusal of one whose rows its inputs alone would not decide."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from partita.core.errors import UsageError
from partita.pipeline.errors import Errors
from partita.pipeline.lookback import check_lookback
from partita.pipeline.names import Names
from partita.pipeline.spec import PARAMETERS, Kind, Table
from partita.pipeline.sql_parser import Reference, SqlError, Statement, parse
from partita.pipeline.sql_scopes import Models, Scope, TooComplexError
from partita.pipeline.validity import check_validity

_PURE_TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "repeat", "repeat_row", "unnest")
_CLOCK = "Use $date in a partitioned model, a date from the data, or a var."
_CLOCK_OR_COLUMN = f"{_CLOCK} If it is a column, put its table's name before it."
_CHANCE = "Derive the value from the row, as in md5(order_id::text)."
_OUTSIDE = "Put the value under vars in pipeline.yaml, and read it with {{ var('name') }}."
_SEED = "Give it a seed, as in USING SAMPLE 10% (bernoulli, 42), or filter on md5() of a key."
# These match a statement's outline: its lower-case words, each followed by one space, with '' for any string.
_UNREPEATABLE = {
    _CLOCK: r"(now|today|transaction_timestamp|get_current_time(stamp)?|current_local(time|timestamp)"
    r"|current_(date|time|timestamp)|pg_postmaster_start_time|pg_conf_load_time) \( \) |(?<!\bas )ago \( ",
    _CLOCK_OR_COLUMN: r"(?<!\. )(?<!\bas )(current_(date|time|timestamp)|localtime|localtimestamp) (?!:=? )",
    _CHANCE: r"(random|uuid|uuidv4|uuidv7|gen_random_uuid|txid_current|current_(connection|query|transaction)_id)"
    r" \( \) |(nextval|currval|setval|setseed) \( ",
    _OUTSIDE: r"(getenv|getvariable|current_setting) \( |version \( \) ",
}
_UNREPEATABLE_PATTERNS = {remedy: re.compile(rf"(?<!\S)(?:{pattern})") for remedy, pattern in _UNREPEATABLE.items()}
_SAMPLE = re.compile(r"(?<!\S)(?:using sample|tablesample) (?=(?:\w+ \( |\( )?[\d.])")
_SEEDED = re.compile(r"(?:\S+ ){1,7}?repeatable \( |(?:\S+ ){1,3}?\( \w+ , \d+ \) ")
_TIMETZ = r"(?:timetz|time (?:\( \d \) )?with time zone) "
_TIMETZ_CAST = re.compile(rf"(?<!\S)(?::: {_TIMETZ}|as {_TIMETZ}(?:\[ \] )?\) |{_TIMETZ}'' )")
_PARAMETER = re.compile(r"(?<!\S)(?:\$ (\S+)|\?) ")
_AGE = re.compile(r"(?<!\S)(?<!\bas )age \( (?!\w+ \) as (?:\(|materialized|not) )")  # Not an alias or a CTE.
_MAY_READ_OTHER_DAYS = re.compile(
    r"\b(over|join|between|interval|epoch|date_?diff)\b|\$(date|start|end)|[<>]=?\s*\w+\.[a-z_]"
    # A subquery that is no CTE, or a join by a comma.
    r"|(?<!\bas)(?<!\bas\s)\(\s*(select|from)\b|=\s*\w+\.[a-z_]",
    re.IGNORECASE,
)
_FILE_NAME = re.compile(r"[/\\*]|\.\w+$")


class Query(NamedTuple):
    text: str
    tables: tuple[str, ...]
    """Sorted, and spelled as they were declared."""
    names_partition: bool


@dataclass(frozen=True)
class Origin:
    """Where SQL came from, for messages."""

    file: str
    line_label: str = ":"

    def at(self, line: int) -> str:
        return f"{self.file}{self.line_label}{line}" if line else self.file


def read_query(text: str, origin: Origin, tables: Names, has_date: bool, refs: Collection[int] = ()) -> Query:
    """`refs` are the offsets of names that `ref()` or `source()` wrote, and so must mean tables."""
    found = set()
    with Errors() as errors, _explained(origin):
        statement = parse(text)
        for error in (*_unrepeatable(statement), *_unbound_parameters(statement, has_date)):
            errors.add(UsageError(error.cause, error.remedy, origin.at(error.line)))
        for reference in statement.references:
            with errors.caught(), _explained(origin):
                if reference.kind != "word":
                    _check_reference(reference, refs)
                if reference.kind == "table" or (reference.kind == "word" and tables.get(reference.name)):
                    found.add(tables.find(reference.name, origin.at(reference.line)))
    return Query(statement.text, tuple(sorted(found)), "_partition" in statement.outline.split())


def where_read(table: Table, other: str) -> str:
    """The file and line at which a model's SQL first names another table. Empty if it has no SQL."""
    if not table.sql:
        return ""
    lines = [each.line for each in parse(table.sql.text).references if each.name.lower() == other.lower()]
    return Origin(table.sql.file, table.sql.line_label).at(min(lines, default=0))


@contextmanager
def _explained(origin: Origin) -> Iterator[None]:
    try:
        yield
    except SqlError as error:
        raise UsageError(error.cause, error.remedy, origin.at(error.line)) from None


def may_read_other_days(table: Table) -> bool:
    if not (table.sql and table.is_partitioned):
        return False
    return bool(table.model.lookback or _MAY_READ_OTHER_DAYS.search(table.sql.text))


def check_days(tables: Mapping[str, Table], errors: Errors, microbatch: Collection[str]) -> None:
    """Refuse SQL that misses days, or is a day off. `tables` has parents first."""
    models = Models(tables)
    histories: set[str] = set()
    for table in tables.values():
        if table.kind is Kind.SCD2 or histories.intersection(table.inputs):
            histories.add(table.name)
        if not table.sql:
            continue
        checks = [check_validity] if table.name in histories else []
        if may_read_other_days(table):
            checks.append(_check_batch if table.name in microbatch else check_lookback)
        origin = Origin(table.sql.file, table.sql.line_label)
        for check in checks:
            with errors.caught(), _explained(origin), suppress(TooComplexError, RecursionError):
                for scope in models.scopes(table):
                    check(scope)


def _check_batch(scope: Scope) -> None:
    """The filter on the batch is dbt's own, so neither its removal nor `lookback` is a remedy."""
    try:
        check_lookback(scope)
    except SqlError as error:
        unit = scope.grain
        raise SqlError(
            f"this needs other {unit}s, but dbt cuts the inputs of a microbatch model to its own",
            f"Build it whole, with {scope.model.name}: full under models in pipeline.yaml. "
            f"If a window or join is meant for one {unit}, partition or join on the {unit} too.",
            error.line,
        ) from None


def _check_reference(reference: Reference, refs: Collection[int]) -> None:
    name, line = reference.name, reference.line
    declare = "Declare the data as a source in pipeline.yaml, and read that table."
    if reference.kind == "function":
        if name.lower() not in _PURE_TABLE_FUNCTIONS:
            raise SqlError(f"{name}() reads from outside the pipeline, where a change would go unseen", declare, line)
    elif reference.kind == "cte":
        if reference.offset in refs:
            raise SqlError(f"a CTE named {name} hides the table that is asked for here", "Rename the CTE.", line)
    elif _FILE_NAME.search(name):
        raise SqlError(f"{name!r} is a file, in which a change would go unseen", declare, line)
    elif reference.schema.lower() not in ("", "main"):
        remedy = f"A pipeline's tables have no schema: write the name alone. {declare}"
        raise SqlError(f"{reference.schema}.{name} is not a table of this pipeline", remedy, line)


def _unrepeatable(statement: Statement) -> Iterator[SqlError]:
    def refusal(what: str, remedy: str, match: re.Match[str]) -> SqlError:
        cause = f"{what} can give another result on each run, so a rebuilt partition would not equal the first build"
        return SqlError(cause, remedy, statement.line_of(match.start()))

    outline = statement.outline
    for remedy, pattern in _UNREPEATABLE_PATTERNS.items():
        for match in pattern.finditer(outline):
            yield refusal(match[0].split()[0] + ("()" if "(" in match[0] else ""), remedy, match)
    for match in _TIMETZ_CAST.finditer(outline):
        yield refusal("a cast to timetz takes today's offset, and", "Use timestamptz, or time.", match)
    for match in _SAMPLE.finditer(outline):
        if not _SEEDED.match(outline, match.end()):
            yield refusal("a sample without a seed", _SEED, match)
    for match in _AGE.finditer(outline):
        chained = outline.endswith(". ", 0, match.start()) and not outline.endswith(" main . ", 0, match.start())
        if _count_arguments(outline, match.end()) + chained == 1:
            yield refusal("age() with one argument counts from today, and", "Write age($date, born).", match)


def _count_arguments(outline: str, start: int) -> int:
    depth = count = 0
    for word in (match[0] for match in re.compile(r"\S+").finditer(outline, start)):
        depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
        if depth < 0:
            break
        count = max(count, 1) + (word == "," and depth == 0)
    return count


def _unbound_parameters(statement: Statement, has_date: bool) -> Iterator[SqlError]:
    for match in _PARAMETER.finditer(statement.outline):
        if match[1] not in PARAMETERS:
            cause = f"nothing gives a value to the parameter {match[0].replace(' ', '')}"
            remedy = "The parameters are $date, $start and $end. Put other values under vars: {{ var('name') }}."
            yield SqlError(cause, remedy, statement.line_of(match.start()))
        elif not has_date:
            remedy = "Give the model kind: partitioned under models in pipeline.yaml."
            yield SqlError(f"${match[1]} has no value in a full model", remedy, statement.line_of(match.start()))
            has_date = True  # One setting fixes every use.
