import csv
from datetime import date
from decimal import Decimal

from tests.support.project import failed


def test_each_date_keeps_the_forecast_made_last_not_the_one_delivered_last(project):
    project.copy_example("weather")
    files = sorted((project.folder / "data").iterdir())
    delivered = [row for file in files for row in csv.DictReader(file.read_text().splitlines())]

    def last_of(rows):
        return {date.fromisoformat(row["forecast_date"]): Decimal(row["high_celsius"]) for row in rows}

    assert failed(project.run()) == {}

    kept = project.query("select forecast_date, high_celsius from latest_forecast order by 1")
    assert kept == sorted(last_of(sorted(delivered, key=lambda row: row["created_at"])).items())
    assert dict(kept) != last_of(delivered)
