"""What partita relies on in Prefect without a promise. A failure here after an upgrade shows what has changed."""

import asyncio
import inspect
import re
from datetime import UTC, datetime

import pytest

from tests.support.project import ROOT

pytestmark = pytest.mark.xdist_group("prefect")


@pytest.fixture
def adapter(prefect_server):
    from partita.flows.service.server import with_variables
    from partita.tasks import prefect_adapter

    with with_variables(prefect_server.shell.variables):
        yield prefect_adapter


def test_no_other_module_reaches_into_prefect():
    inner = re.compile(r"prefect\.(_internal|server\.|events\.worker|logging\.handlers)|SettingsContext|ClientContext")
    paths = [path for folder in ("src", "flows", "tasks") for path in (ROOT / folder).rglob("*.py")]

    assert {path.name for path in paths if inner.search(path.read_text())} == {"prefect_adapter.py"}


def test_flushing_stops_the_senders(adapter):
    def senders():
        return {sender.instance() for sender in adapter._SENDERS}

    first = senders()
    adapter.flush()
    second = senders()
    asyncio.run(adapter.flush_in_event_loop(10))

    assert len(first | second | senders()) == 6
    assert [list(inspect.signature(sender.reset_for_fork).parameters) for sender in first] == [[], []]
    adapter.flush()


def test_settings_follow_the_environment_and_dask_is_sent_only_the_address(adapter, prefect_server):
    from prefect.context import serialize_context

    from partita.flows.service.server import with_variables

    with with_variables({"PREFECT_API_KEY": "hunter2"}), adapter.sending_address_only():
        assert serialize_context()["settings_context"]["settings"] == {"api": {"url": prefect_server.url}}


def test_clients_within_a_shared_one_are_that_one(adapter):
    from prefect import get_client

    with adapter.shared_client() as shared:
        assert get_client(sync_client=True) is shared.client


def test_cron_slots_are_the_schedulers(adapter):
    from prefect.client.schemas.schedules import CronSchedule

    schedule = CronSchedule(cron="0 6 * * *", timezone="Asia/Tokyo")

    assert adapter.cron_slots(schedule, datetime(2026, 1, 1, tzinfo=UTC), None) == [
        datetime(2026, 1, 1, 21, tzinfo=UTC)
    ]
