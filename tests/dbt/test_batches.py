"""A microbatch model has all the rows that dbt's batches would give it, or fails."""

from datetime import UTC, datetime

import pytest

from tests.dbt.conftest import DbtProject
from tests.support.project import failed

pytestmark = pytest.mark.xdist_group("dbt batches")
EVENTS = "{{ source('app', 'events') }}"
WHOLE = "{{ ref('whole') }}"
SOURCES = "sources: [{name: app, tables: [{name: events, config: {event_time: ts}}]}]"


def batch(select, size="day", begin="'2025-11-01'"):
    settings = f"event_time='ts', batch_size='{size}', begin={begin}"
    return f"{{{{ config(materialized='incremental', incremental_strategy='microbatch', {settings}) }}}} {select}"


def havana(root, dbt):
    """Clocks there show midnight twice on the second day."""
    project = DbtProject(root, dbt)
    project.now = datetime(2025, 11, 4, 12, tzinfo=UTC)
    times = ["01T12:00", "02T04:30", "02T05:30", "03T04:30", "03T12:00"]
    project.write("events.csv", "ts,n\n" + "".join(f"2025-11-{ts}:00Z,{2**at}\n" for at, ts in enumerate(times)))
    project.write("dbt_project.yml", "{name: havana, profile: havana}")
    project.write("models/sources.yml", SOURCES)
    project.configure(
        start="2025-11-01",
        end="2025-11-03",
        timezone="America/Havana",
        dbt={"executable": str(project.dbt)},
        sources={"events": {"path": "events.csv", "date_column": "ts", "columns": {"ts": "timestamptz", "n": "int"}}},
    )
    return project


@pytest.fixture(scope="module")
def built(tmp_path_factory, dbt):
    project = havana(tmp_path_factory.mktemp("batches"), dbt)
    project.write("models/whole.sql", f"{{{{ config(event_time='ts') }}}} from {EVENTS}")
    project.write("models/days.sql", batch(f"from {EVENTS}"))
    project.write("models/days_of_whole.sql", batch(f"from {WHOLE}"))
    project.write("models/shifted.sql", batch(f"select ts - interval 3 hours as ts, n from {WHOLE}"))
    project.write("models/shifted_hours.sql", batch(f"select ts - to_hours(n // 16) as ts, n from {EVENTS}", "hour"))
    return project, failed(project.run())


@pytest.mark.parametrize("model", ["days", "days_of_whole"])
def test_a_day_starts_at_the_first_of_two_midnights(built, model):
    project, _ = built

    assert project.query(f"select sum(n) from {model} group by _partition order by _partition") == [(1,), (14,), (16,)]


def test_a_row_that_its_batch_dates_to_another_period_is_not_dropped(built):
    _, errors = built

    assert sorted(errors) == ["shifted/2025-11-02", "shifted_hours/2025-11-03T07-05:00"]
    assert all("no partition would hold" in error for error in errors.values())
    assert "shifted: full" in errors["shifted/2025-11-02"]


def test_a_setting_follows_a_macro_that_dbt_does_not_know_it_to_depend_on(tmp_path, dbt):
    project = havana(tmp_path, dbt)
    macro = "{{% macro {}() %}}{{{{ return({}) }}}}{{% endmacro %}}".format
    project.write("macros/first_day.sql", macro("first_day", "adapter.dispatch('first_day')()"))
    project.write("macros/default.sql", macro("default__first_day", "'2025-11-01'"))
    project.write("models/days.sql", batch(f"from {EVENTS}", begin="first_day()"))
    project.run()

    project.write("macros/duckdb.sql", macro("duckdb__first_day", "'2025-11-03'"))

    assert not failed(project.reprocess())
    assert project.query("select sum(n) from days") == [(16,)]
