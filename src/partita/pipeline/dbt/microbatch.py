"""A microbatch model as a partitioned one."""

import re
from collections.abc import Callable
from datetime import date, datetime
from typing import NamedTuple

from partita.core.errors import UsageError
from partita.core.grain import Grain
from partita.core.sql import literal
from partita.pipeline.dbt.nodes import BATCHES, Node
from partita.pipeline.dbt.relations import RELATION, Relations
from partita.pipeline.settings import ModelSettings

_FILTER = re.compile(rf"\(select \* from ({RELATION}) where (.+?) >= \$start and \2 < \$end\)")


class Periods(NamedTuple):
    """How a table is partitioned."""

    grain: Grain
    date_column: str | None


def batch_model(
    node: Node, start: date, relations: Relations, periods_of: Callable[[Node], Periods | None]
) -> tuple[str, ModelSettings]:
    """Its SQL, which still has dbt's relations, and its settings."""
    as_full = f"Or build it whole, with {node.name}: full under models in pipeline.yaml."
    if node.is_python or node.reads_own_rows:
        raise UsageError(
            f"is a microbatch model that uses {'Python' if node.is_python else 'is_incremental()'}", as_full
        )
    sql, other = (_with_parameters(text, *bounds) for text, bounds in zip(node.batches, BATCHES, strict=True))
    if sql != other:
        remedy = f"Use only '{{{{ model.batch.event_time_start }}}}' and its end, in quotes. {as_full}"
        raise UsageError("its SQL is computed from the batch", remedy)
    for parent in filter(periods_of, relations.read_by(_FILTER.sub("", sql))):
        cause = f"reads all of {parent.name}, of which a partition would see only its own period"
        raise UsageError(cause, f"Give {parent.name} an event_time, and read it directly. {as_full}")
    grain = Grain(node.config["batch_size"])

    def filtered(match: re.Match[str]) -> str:
        parent = relations.find(match[1])
        condition = _condition(match[2], grain, periods_of(parent) if parent else None, parent)
        return f"(select * from {match[1]} where {condition})"

    # dbt has the open month too. Only a model over finer periods is rebuilt as it fills.
    is_partial = Grain.DAY.is_finer_than(grain) and any(map(periods_of, relations.read_by(sql)))
    sql = _FILTER.sub(filtered, sql)
    begin = datetime.fromisoformat(node.config["begin"]).replace(tzinfo=None)
    if begin > datetime.combine(start, datetime.min.time()):
        sql = f"SELECT * FROM ({sql}\n) WHERE $end > TIMESTAMP {literal(begin)}"
    date_column = node.config["event_time"].strip('"')
    return sql, ModelSettings(kind="partitioned", every=grain, date_column=date_column, partial=is_partial)


def cuts_inputs(node: Node) -> bool:
    """Whether a batch sees only its own period of some input, so that no other batch gives the same rows."""
    return bool(node.batches and _FILTER.search(_with_parameters(node.batches[0], *BATCHES[0])))


def _with_parameters(sql: str, start: str, end: str) -> str:
    for bound, parameter in ((start, "$start"), (end, "$end")):
        sql = re.sub(rf"'{bound.replace('T', '[T ]')}(\+00:00)?'", parameter, sql)
        sql = sql.replace(f"'{bound[:10]}'", f"{parameter}::DATE")
    return sql


def _condition(column: str, grain: Grain, periods: Periods | None, parent: Node | None) -> str:
    # A date or timestamp is compared with a date many times faster than with an instant.
    # But where clocks show midnight twice, an instant takes a date for the second time.
    types = {name.lower(): type_ for name, type_ in (parent and parent.columns) or ()}
    is_on_clock = types.get(column.strip('"').lower()) in ("DATE", "TIMESTAMP")
    cast = "::DATE" if is_on_clock and grain is not Grain.HOUR else ""
    is_own = f"{column} >= $start{cast} and {column} < $end{cast}"
    if not (periods and parent) or (periods.date_column or "").lower() == column.strip('"').lower():
        return is_own
    remedy = f"Give {parent.name} the date_column {column} in pipeline.yaml"
    if grain.is_finer_than(periods.grain):
        raise UsageError(
            f"takes {grain}s of {parent.name}, whose {periods.grain}s are not cut by {column}", f"{remedy}."
        )
    # dbt would put such a row into the batch of its own time, which does not see this partition.
    late = literal(f"a row of {parent.name} lies in another period than its {column}. {remedy}, and * for {{date}}")
    return f"case when {is_own} then true when {column} is null then false else error({late}) end"
