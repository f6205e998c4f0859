"""One new hour after a year of them: the shop year's pipeline, with its orders delivered by the hour."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from benchmarks.measuring import Seconds
from benchmarks.scenarios import serving, shop, timed
from benchmarks.workload import Workload

NEW_HOUR = "new hour"
_HOURS = 8760
_PRICE = Decimal("2.50")


def with_serve(parent: Path, workload: Workload) -> Seconds:
    """`orders` has hours, and the models days, so the last hour of a day builds what a new day does."""
    project, rows = shop(parent, workload), max(1, workload.rows // 24)
    project.edit("pipeline.yaml", "${SHOP_YEAR}/orders/{date}.csv", "hours/{utc:%Y-%m-%dT%H}.csv\n    every: hour")
    hours = [datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=number) for number in range(_HOURS)]
    files = [project.folder / "hours" / f"{hour:%Y-%m-%dT%H}.csv" for hour in hours]
    late = files[-1].with_suffix(".late")
    (project.folder / "hours").mkdir()
    for number, (hour, file) in enumerate(zip(hours, files, strict=True)):
        tail = f",{hour.date()},1,1,1,{_PRICE},paid\n"
        lines = "".join(f"{id_}{tail}" for id_ in range(number * rows, (number + 1) * rows))
        header = "order_id,order_date,customer_id,product_id,quantity,unit_price,status\n"
        (late if file == files[-1] else file).write_text(header + lines)
    # The hour that is held back must fail nothing.
    project.edit("pipeline.yaml", "every: hour", "every: hour\n    delay: 9999 days")
    with serving(project):
        project.run("partita", "run")
        late.rename(files[-1])
        seconds = timed(project, "run")
    project.require_revenue(_PRICE * rows * _HOURS)
    return {NEW_HOUR: seconds}
