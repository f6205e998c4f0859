"""What flows and tasks decide by themselves, without a server."""

import asyncio
import sys
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from starlette.requests import Request
from starlette.responses import Response

from partita.core.build import Failed
from partita.core.errors import PartitaError, UsageError
from partita.core.period import Period
from partita.core.request import Command
from partita.flows.service import busy_retries, handoff
from partita.jobs import BuildJob, BuildSpec
from partita.pipeline.spec import Kind, Table
from partita.storage.session import ExecutionContext
from partita.storage.store import Store
from partita.tasks import TELEMETRY_OFF
from partita.tasks.attempts import JobWork
from tests.support.prefect_server import Shell

pytestmark = pytest.mark.xdist_group("prefect")

NOW = datetime(2026, 5, 4, 23, 59, 58, tzinfo=UTC)
MAY = [date(2026, 5, day) for day in (1, 2, 3)]
SITE = ExecutionContext(Store(Path("store")), "UTC")
JOB = BuildJob(SITE, Table("sales", Kind.PARTITIONED, True), tuple(BuildSpec(Period(day)) for day in MAY))


@pytest.fixture(autouse=True)
def prefect_home(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))


@pytest.mark.parametrize(
    ("ahead", "by_schedule", "counts"),
    [
        pytest.param(timedelta(hours=-30), True, True, id="started late"),
        pytest.param(timedelta(seconds=2), True, True, id="the server's clock is ahead"),
        pytest.param(timedelta(hours=3), True, False, id="started early by hand"),
        pytest.param(timedelta(seconds=2), False, False, id="ad hoc"),
    ],
)
def test_the_scheduled_time_decides_the_day_unless_it_is_still_to_come(ahead, by_schedule, counts):
    from partita.flows.common import moment_of

    flow_run = SimpleNamespace(expected_start_time=NOW + ahead, auto_scheduled=by_schedule)

    assert moment_of(flow_run, NOW) == (NOW + ahead if counts else NOW)


def test_a_run_has_a_name_that_prefect_takes_even_if_its_pipeline_cannot_be_read(tmp_path):
    from partita.flows.run_names import run_name

    assert run_name(Command.ROLLBACK, tmp_path / "R&D", {"run_id": "a/b"}, NOW) == "rollback R-D a-b"


def test_a_retry_takes_only_the_days_that_met_a_transient_error():
    asked = []
    first, second, third = JOB.periods

    def step(job):
        asked.append([period.first_day for period in job.periods])
        if len(asked) == 1:
            return [Failed(first, "timed out", True), Failed(second, "bad row"), SimpleNamespace(period=third)]
        if len(asked) == 2:
            raise ConnectionResetError("reset")
        return [SimpleNamespace(period=first)]

    work = JobWork(step, JOB, lambda results: f"{len(results)} built")
    reports = [work.attempt() for _ in range(3)]

    assert asked == [MAY, MAY[:1], MAY[:1]]
    assert [report.transient for report in reports] == [True, True, False]
    assert [result.period.first_day for result in reports[-1].results] == MAY
    assert (reports[-1].summary, reports[-1].failures) == ("2 built", ["sales/2026-05-02: bad row"])


def test_a_mistake_in_the_pipeline_ends_the_run_without_a_retry():
    def step(job):
        raise UsageError("the environment variable URL is not set")

    report = JobWork(step, JOB, str).attempt()

    assert not report.transient
    with pytest.raises(UsageError, match="URL is not set"):
        report.unwrap()


def test_dask_without_its_extra_and_a_wrong_number_of_workers_get_messages(monkeypatch):
    from partita.tasks.executor import open_executor

    monkeypatch.setitem(sys.modules, "prefect_dask.task_runners", None)
    monkeypatch.setenv("PARTITA_DASK_ADDRESS", "tcp://127.0.0.1:1")
    with pytest.raises(PartitaError, match="`cluster` extra"), open_executor(as_tasks=False):
        pass
    monkeypatch.setenv("PARTITA_WORKERS", "0")
    with pytest.raises(UsageError, match="PARTITA_WORKERS is '0'"), open_executor(as_tasks=False):
        pass


@pytest.mark.parametrize(("busy_times", "status"), [(2, 200), (99, 503)])
def test_a_request_that_meets_a_busy_database_is_answered_when_it_is_free(busy_times, status, monkeypatch):
    monkeypatch.setattr(busy_retries, "DELAYS_SECONDS", (0, 0, 0))
    bodies = []

    async def application(scope, receive, send):
        bodies.append(await Request(scope, receive).body())
        await Response(bodies[-1], 503 if len(bodies) <= busy_times else 200)(scope, receive, send)

    transport = httpx.ASGITransport(busy_retries.RetryWhenBusy(application))
    reply = asyncio.run(httpx.AsyncClient(transport=transport).post("http://prefect/", content=b"state"))

    assert (reply.status_code, reply.content) == (status, b"state")
    assert set(bodies) == {b"state"}


def test_a_socket_in_a_folder_that_others_can_open_is_not_trusted(tmp_path):
    tmp_path.chmod(0o700)
    (tmp_path / "link").symlink_to(tmp_path)
    assert handoff.is_private(tmp_path)
    assert not handoff.is_private(tmp_path / "link")
    tmp_path.chmod(0o755)
    assert not handoff.is_private(tmp_path)


def test_launching_loads_nothing_heavy_and_telemetry_is_off_while_prefect_is_in_use():
    script = """
import os, sys
for name in sys.argv[1:]:
    del os.environ[name]
import partita.flows.launch
print(sorted({"prefect", "pydantic", "duckdb", "sqlalchemy"} & set(sys.modules)))
with partita.flows.environment.prefect_imported():
    from prefect.settings import get_current_settings
    print(os.environ["DO_NOT_TRACK"], get_current_settings().server.analytics_enabled)
"""

    assert Shell().run(sys.executable, "-c", script, *TELEMETRY_OFF).stdout == "[]\n1 False\n"


@pytest.mark.parametrize(
    ("given", "key"),
    [
        ("2026-01-10", date(2026, 1, 10)),
        (date(2026, 1, 10), date(2026, 1, 10)),
        (2026, "2026"),
        *((key, key) for key in ("2026", "2026-01", "2026-W02", "2026-Q1", "2026-01-10T00+01:00", "2026-01-10T00:00Z")),
    ],
)
def test_a_flows_parameter_takes_a_day_or_any_key(given, key):
    import jsonschema

    from partita.flows.common import key_of
    from partita.flows.run import run

    sent = run.serialize_parameters({"pipeline": "shop", "date": given})
    jsonschema.validate(sent, run.parameters.model_dump_for_openapi())

    assert key_of(run.validate_parameters({"pipeline": "shop", "date": given})["date"]) == key


def test_a_run_is_named_for_its_keys_or_for_the_last_hour_of_an_hourly_pipeline(project):
    from partita.flows.run_names import run_name

    project.configure(start="2026-05-01", models={"hourly": {"kind": "partitioned", "every": "hour"}})

    assert run_name(Command.RUN, project.folder, {}, NOW) == "run test up to 2026-05-04T22+00:00"
    assert run_name(Command.BACKFILL, project.folder, {"start": 2025, "end": "2026-Q1"}, NOW).endswith("2025..2026-Q1")


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        (
            "--date cannot be combined. Give both --start and --end.",
            "`date` cannot be combined. Give both `start` and `end`.",
        ),
        ("Add --restate-closed --reason TEXT, or keep it.", "Set `restate_closed` and `reason`, or keep it."),
        (
            "Give a run's id or --last, or add --force to it's days.",
            "Give a run's id or `last`, or set `force` to it's days.",
        ),
        ("no run '--last' --no field. `partita reprocess --select a+` helps.", None),
    ],
)
def test_a_refusal_for_the_form_names_fields_and_leaves_commands_and_values_alone(said, shown):
    from partita.flows.form_errors import for_the_form

    assert str(for_the_form(UsageError(said))) == (shown or said)


@pytest.mark.parametrize("command", ["run", "backfill", "reprocess"])
@pytest.mark.parametrize(
    ("empty", "message"),
    [
        ({"select": []}, "`select`: it names no table"),
        ({"branch": ""}, "'' cannot be the name of a branch"),
        ({"branch": " "}, "'' cannot be the name of a branch"),
    ],
)
def test_an_empty_value_does_not_send_a_flow_to_all_of_main(monkeypatch, tmp_path, command, empty, message):
    from partita.flows.parameters import flow_of

    flow_run = SimpleNamespace(expected_start_time=NOW, auto_scheduled=False)
    monkeypatch.setattr("partita.flows.common.current_flow_run", lambda: flow_run)
    monkeypatch.setattr("partita.flows.common.execute_in_flow", lambda *_, **__: pytest.fail("it went ahead"))
    days = {"start": "2026-01", "end": "2026-01"} if command == "backfill" else {}

    state = flow_of(Command(command)).fn(tmp_path, **empty, **days)

    assert state.is_failed()
    assert state.message.startswith(message)
