"""The planner is pure, so these tests are tables of facts and what follows from them."""

from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from partita.core.errors import UsageError
from partita.core.records import BuildFile
from partita.core.request import Command, Request
from partita.pipeline.settings import ModelSettings, SourceSettings
from partita.pipeline.spec import Kind, PipelineSpec, Suite, Table
from partita.planning.asking import days_to_ask
from partita.planning.facts import (
    Build,
    Failure,
    Fingerprint,
    Head,
    Override,
    OverrideKind,
    Snapshot,
    Stage,
    StoredDelivery,
    TableFacts,
)
from partita.planning.planner import Planner
from partita.planning.selection import scope_of, select_tables

DAY = date(2025, 5, 1)
TABLES = [
    Table("orders", Kind.SOURCE, True, source=SourceSettings(columns={}, path="{date}.csv")),
    Table("rates", Kind.SOURCE, False, source=SourceSettings(columns={}, path="rates.csv")),
    Table("lines", Kind.PARTITIONED, True, inputs=("orders", "rates"), suite=Suite(digest="suite")),
    Table("daily", Kind.PARTITIONED, True, inputs=("lines",), model=ModelSettings(kind="partitioned")),
]
LINES = Fingerprint("v1", "orders=o", "rates=r")


def pipeline_of(tables, end=DAY):
    return PipelineSpec("shop", Path(), "UTC", DAY, end, {table.name: table for table in tables})


def head(day, recipe, sha256, suite=""):
    build = Build(1, day, recipe, BuildFile("", sha256, 1, ()), delivery_id=1)
    return Head(build, build, suite)


def source(day, sha256):
    kept = StoredDelivery(1, "delivered")
    heads = {day: head(day, Fingerprint("v1", "delivered", ""), sha256)}
    return TableFacts(heads=heads, newest={day: kept}, deliveries={1: kept})


def planner_after(*events, command=Command.RUN, **options):
    """One day of a pipeline that was current before these events."""
    facts = {
        "orders": source(DAY, "o"),
        "rates": source(None, "r"),
        "lines": TableFacts(heads={DAY: head(DAY, LINES, "l", "suite")}),
        "daily": TableFacts(heads={DAY: head(DAY, Fingerprint("v1", "lines=l", ""), "d")}),
    }
    for event in events:
        event(facts)
    pipeline = pipeline_of(TABLES)
    return Planner(pipeline, Snapshot(facts), scope_of(pipeline, Request(command, **options)))


def set_to(table, field, value):
    return lambda facts: setattr(facts[table], field, value)


corrected = set_to("orders", "newest", {DAY: StoredDelivery(2, "corrected", '[["a.csv", "sha", 1, "csv"]]')})
orders_rebuilt = set_to("orders", "heads", source(DAY, "other").heads)
rates_rebuilt = set_to("rates", "heads", source(None, "other").heads)
edited = set_to("lines", "version", "v2")
unbuilt = set_to("lines", "heads", {})
new_suite = set_to("lines", "heads", {DAY: head(DAY, LINES, "l", "older suite")})
fix_failed = set_to("lines", "failures", {DAY: Failure(LINES._replace(version="v2"), Stage.BUILD, "", "reprocess")})
given_up = set_to("lines", "decisions", {DAY: {Override(OverrideKind.SKIP, LINES.dated)}})
fix_rolled_back = set_to(
    "lines", "heads", {DAY: head(DAY, LINES, "l", "suite")._replace(hold=LINES._replace(version="v2"))}
)


@pytest.mark.parametrize(
    ("events", "lines", "daily"),
    [
        pytest.param([], "current", "current", id="nothing happened"),
        pytest.param([corrected], "source", "source", id="dependants inherit the root cause"),
        pytest.param([orders_rebuilt], "upstream", "upstream", id="a dated input changed"),
        pytest.param([edited], "code", "code", id="the code changed"),
        pytest.param([rates_rebuilt], "lookup", "lookup", id="a whole input changed"),
        pytest.param([edited, corrected], "source", "source", id="source outranks code"),
        pytest.param([edited, orders_rebuilt], "upstream", "upstream", id="upstream outranks code"),
        pytest.param([edited, rates_rebuilt], "code", "code", id="code outranks lookup"),
        pytest.param([new_suite], "unchecked", "current", id="the suite changed"),
        pytest.param([new_suite, edited], "code", "code", id="stale outranks unchecked"),
        pytest.param([unbuilt], "missing", "waiting", id="never built"),
        pytest.param([edited, fix_failed], "failed", "waiting", id="today's code failed"),
        pytest.param([fix_failed], "current", "current", id="other code failed"),
        pytest.param([unbuilt, given_up], "skipped", "upstream", id="skipped"),
        pytest.param([unbuilt, given_up, orders_rebuilt], "missing", "waiting", id="new data ends a skip"),
        pytest.param([edited, fix_rolled_back], "held", "current", id="rolled back"),
        pytest.param([fix_rolled_back], "current", "current", id="reverting ends a hold"),
        pytest.param([edited, fix_rolled_back, orders_rebuilt], "upstream", "upstream", id="new data ends a hold"),
    ],
)
def test_a_state_follows_from_code_and_inputs(events, lines, daily):
    standings = planner_after(*events).assess_all()

    assert [standings[name][DAY].reason or standings[name][DAY].state for name in ("lines", "daily")] == [lines, daily]


@pytest.mark.parametrize(
    ("events", "run", "named_run", "reprocess"),
    [
        pytest.param([], None, None, None, id="current"),
        pytest.param([unbuilt], "build", "build", "build", id="missing"),
        pytest.param([orders_rebuilt], "build", "build", "build", id="corrected data heals by itself"),
        pytest.param([edited], None, "build", "build", id="new code restates on request"),
        pytest.param([rates_rebuilt], None, "build", "build", id="a lookup restates on request"),
        pytest.param([new_suite], "check", "check", "check", id="a new suite only judges"),
        pytest.param([edited, fix_failed], None, "build", "build", id="an error schedules nothing"),
        pytest.param([edited, fix_rolled_back], None, "build", None, id="naming a day overrides its hold"),
        pytest.param([unbuilt, given_up], None, None, None, id="skipped"),
    ],
)
def test_work_follows_from_the_request(events, run, named_run, reprocess):
    def action(**request):
        planner = planner_after(*events, **request)
        planner.assess_all()
        return next((work.action for batch in planner.batches(TABLES[2]) for work in batch), None)

    assert [action(), action(day=DAY), action(command=Command.REPROCESS)] == [run, named_run, reprocess]


@pytest.mark.parametrize(
    ("selector", "tables"),
    [("lines", "lines"), ("LINES+", "daily lines"), ("+lines", "lines orders rates"), ("rates, daily", "daily rates")],
)
def test_selectors_read_as_in_dbt(selector, tables):
    assert sorted(select_tables(pipeline_of(TABLES), [selector])) == tables.split()


def test_an_unknown_selector_offers_the_nearest_table():
    with pytest.raises(UsageError, match="Did you mean lines"):
        select_tables(pipeline_of(TABLES), ["line+"])


@pytest.mark.parametrize(
    ("answered", "late_days", "asked"),
    [
        pytest.param(range(1, 11), 3, [8, 9, 10], id="the late days"),
        pytest.param(range(1, 11), 0, [], id="none"),
        pytest.param([1, 3, 4, 5, 6, 7, 8, 9, 10], 1, [2, 10], id="a day never asked for"),
        pytest.param(range(1, 6), 2, [4, 5, 6, 7, 8, 9, 10], id="those still open when an outage began"),
    ],
)
def test_a_run_asks_a_database_again_for_recent_days(answered, late_days, asked):
    table = Table("orders", Kind.SOURCE, True, source=SourceSettings(columns={}, database="db", late_days=late_days))
    pipeline = pipeline_of([table], end=None)
    facts = TableFacts(newest={DAY.replace(day=n): StoredDelivery(n, "rows") for n in answered})
    scope = scope_of(pipeline, Request(Command.RUN, datetime(2025, 5, 11, tzinfo=UTC)))

    assert [day.day for day in days_to_ask(Planner(pipeline, Snapshot({"orders": facts}), scope), table)] == asked
