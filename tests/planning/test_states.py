"""The planner is pure, so these tests are tables of facts and what follows from them."""

from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from partita.core.build import Build, BuildFile, Fingerprint
from partita.core.changeset import Changeset
from partita.core.delivery import StoredDelivery
from partita.core.errors import UsageError
from partita.core.period import Period
from partita.core.request import Command, Request
from partita.core.snapshot import Deliveries, Failure, Head, Override, OverrideKind, Snapshot, Stage, TableSnapshot
from partita.pipeline.settings import ModelSettings, SourceSettings
from partita.pipeline.spec import Kind, PipelineSpec, Suite, Table
from partita.planning.calendar import Calendar
from partita.planning.overrides import skip_subject
from partita.planning.scope import scope_of, select_tables
from partita.planning.state import State
from partita.planning.work import plan_table

DAY = Period(date(2025, 5, 1))
TABLES = [
    Table("orders", Kind.SOURCE, True, source=SourceSettings(columns={}, path="{date}.csv")),
    Table("rates", Kind.SOURCE, False, source=SourceSettings(columns={}, path="rates.csv")),
    Table("lines", Kind.PARTITIONED, True, inputs=("orders", "rates"), suite=Suite(digest="suite")),
    Table("daily", Kind.PARTITIONED, True, inputs=("lines",), model=ModelSettings(kind="partitioned")),
]
LINES = Fingerprint("v1", inputs=(("orders", "o"),), lookups=(("rates", "r"),))


def pipeline_of(tables, end=DAY.first_day):
    return PipelineSpec("shop", Path(), "UTC", DAY.first_day, end, {table.name: table for table in tables})


def head(day, fingerprint, sha256, suite=""):
    build = Build(day, BuildFile("", sha256, 1, ()), fingerprint=fingerprint, id=1, delivery_id=1)
    return Head(build, build, suite)


def source(day, sha256):
    kept = StoredDelivery(1, day, "delivered")
    heads = {day: head(day, Fingerprint("v1", "delivered"), sha256)}
    return TableSnapshot(heads=heads, deliveries=Deliveries().plus([kept]))


def state_after(*events):
    """One day of a pipeline that was current before these events."""
    facts = {
        "orders": source(DAY, "o"),
        "rates": source(None, "r"),
        "lines": TableSnapshot(heads={DAY: head(DAY, LINES, "l", "suite")}),
        "daily": TableSnapshot(heads={DAY: head(DAY, Fingerprint("v1", inputs=(("lines", "l"),)), "d")}),
    }
    for event in events:
        event(facts)
    pipeline = pipeline_of(TABLES)
    return State(pipeline, Snapshot(facts), Calendar(pipeline, datetime.now(UTC)))


def set_to(table, field, value):
    return lambda facts: facts.update({table: replace(facts[table], **{field: value})})


CORRECTION = StoredDelivery(2, DAY, "corrected", '[["a.csv", "sha", 1, "csv"]]')
corrected = set_to("orders", "deliveries", source(DAY, "o").deliveries.plus([CORRECTION]))
orders_rebuilt = set_to("orders", "heads", source(DAY, "other").heads)
rates_rebuilt = set_to("rates", "heads", source(None, "other").heads)
edited = set_to("lines", "version", "v2")
unbuilt = set_to("lines", "heads", {})
new_suite = set_to("lines", "heads", {DAY: head(DAY, LINES, "l", "older suite")})
fix_failed = set_to("lines", "failures", {DAY: Failure(LINES._replace(version="v2"), Stage.BUILD, "", "reprocess")})
given_up = set_to("lines", "overrides", {DAY: {Override(OverrideKind.SKIP, skip_subject(LINES))}})
fix_rolled_back = set_to(
    "lines", "heads", {DAY: head(DAY, LINES, "l", "suite")._replace(hold=LINES._replace(version="v2"))}
)


@pytest.mark.parametrize(
    ("events", "lines", "daily"),
    [
        pytest.param([], "current", "current", id="nothing happened"),
        pytest.param([corrected], "source", "source", id="dependants inherit the root cause"),
        pytest.param([orders_rebuilt], "upstream", "upstream", id="a partitioned input changed"),
        pytest.param([edited], "code", "code", id="the code changed"),
        pytest.param([rates_rebuilt], "lookup", "lookup", id="an unpartitioned input changed"),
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
    statuses = [state_after(*events).statuses(name)[DAY] for name in ("lines", "daily")]

    assert [status.reason or status.state for status in statuses] == [lines, daily]


@pytest.mark.parametrize(
    ("events", "run", "named_run", "reprocess"),
    [
        pytest.param([], None, None, None, id="current"),
        pytest.param([unbuilt], "build", "build", "build", id="missing"),
        pytest.param([orders_rebuilt], "build", "build", "build", id="corrected data is rebuilt by any run"),
        pytest.param([edited], None, "build", "build", id="new code restates on request"),
        pytest.param([rates_rebuilt], None, "build", "build", id="a lookup restates on request"),
        pytest.param([new_suite], "check", "check", "check", id="a new suite only validates"),
        pytest.param([edited, fix_failed], None, "build", "build", id="an error schedules nothing"),
        pytest.param([edited, fix_rolled_back], None, "build", None, id="naming a day overrides its hold"),
        pytest.param([unbuilt, given_up], None, None, None, id="skipped"),
    ],
)
def test_work_follows_from_the_request(events, run, named_run, reprocess):
    def action(command=Command.RUN, **options):
        state = state_after(*events)
        scope = scope_of(state.pipeline, Request(command, **options))
        return next((work.action for work in plan_table(TABLES[2], state, scope)), None)

    assert [action(), action(day=DAY.first_day), action(command=Command.REPROCESS)] == [run, named_run, reprocess]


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
        pytest.param(
            [1, 3, 4, 5, 6, 7, 8, 9, 10], 1, [1, 2, 10], id="a day never asked for, and the late day before it"
        ),
        pytest.param(range(1, 6), 2, [4, 5, 6, 7, 8, 9, 10], id="those still open when an outage began"),
    ],
)
def test_a_run_asks_a_database_again_for_recent_days(answered, late_days, asked):
    table = Table("orders", Kind.SOURCE, True, source=SourceSettings(columns={}, database="db", late_days=late_days))
    pipeline = pipeline_of([table], end=None)
    deliveries = Deliveries().plus(StoredDelivery(n, DAY.shift(n - 1, "UTC"), "rows") for n in answered)
    scope = scope_of(pipeline, Request(Command.RUN, datetime(2025, 5, 11, tzinfo=UTC)))
    state = State(pipeline, Snapshot({"orders": TableSnapshot(deliveries=deliveries)}), scope.calendar)

    assert [period.first_day.day for period in state.planner("orders").to_fetch(scope)] == asked


def test_applying_a_changeset_leaves_the_earlier_state_as_it_was():
    before = state_after()
    assert before.statuses("daily")[DAY].state == "current"

    after = before.apply(Changeset.of("orders", heads=source(DAY, "other").heads))

    assert [state.statuses("daily")[DAY].state for state in (after, before)] == ["stale", "current"]
    assert after.without_heads().statuses("daily") == before.statuses("daily")
