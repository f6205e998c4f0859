"""Prefect's cron engine alone reads a schedule."""

from datetime import UTC, datetime

import pytest
from prefect.client.schemas.schedules import CronSchedule

from partita.flows import deploying


@pytest.mark.parametrize(
    ("cron", "now", "slot"),
    [
        pytest.param("0 6 */2 * 1", "2025-06-04 12:00", "2025-06-03 04:00", id="odd days or Mondays"),
        pytest.param("0 6 * * L5", "2025-06-04 12:00", "2025-05-30 04:00", id="last Friday"),
        pytest.param("* * 1 1 *", "2025-06-04 12:00", "2025-01-01 22:59", id="many slots long ago"),
        pytest.param("30 2 * * *", "2025-10-26 02:00", "2025-10-26 00:30", id="a repeated hour"),
    ],
)
def test_the_newest_slot_is_the_one_that_prefect_would_have_run(cron, now, slot):
    since, now, slot = (datetime.fromisoformat(text).replace(tzinfo=UTC) for text in ("2020-01-01", now, slot))

    assert deploying.newest_slot(CronSchedule(cron=cron, timezone="Europe/Rome"), since, now) == slot


def test_a_line_that_prefect_reads_is_deployed(project):
    project.copy_example("shop").configure(schedule="0 6 * * L5")

    assert deploying.describe_pipeline("shop", project.folder)["cron"] == "0 6 * * L5"


@pytest.mark.parametrize("cron", ["0 25 * * *", "0 6 * * 5L", "0 6 31 2 *"])
def test_a_line_that_prefect_cannot_follow_is_not_deployed(project, cron):
    project.copy_example("shop").configure(schedule=cron)

    with pytest.raises(ValueError, match="Prefect refuses the schedule"):
        deploying.describe_pipeline("shop", project.folder)
