import csv
import shutil
from collections import defaultdict
from datetime import date
from pathlib import Path

import pytest

from partita import Pipeline
from tests.support.project import Project, failed, published

pytestmark = pytest.mark.xdist_group("italy")

MEASURES = ("deceduti", "totale_casi", "tamponi", "dimessi_guariti", "terapia_intensiva")


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def data(real_data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ITALY_COVID_DATA", str(real_data / "italy-covid"))
        yield real_data / "italy-covid"


@pytest.fixture(scope="module")
def italy(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("italy")).copy_example("italy-covid")


@pytest.fixture(scope="module")
def backfill(italy, data):
    return italy.backfill("2020-02-24", "2021-01-31")


def days_warned(outcome, check):
    return [warning.removeprefix("regions/")[:10] for warning in outcome["warnings"] if check in warning]


def test_every_file_is_published_across_the_header_change(italy, backfill):
    counts = "select count(distinct _partition), count(*), min(codice_regione) from regions"
    antigen_tests = "select min(_partition) from regions where tamponi_test_antigenico_rapido is not null"

    assert failed(backfill) == {}
    assert italy.query(counts) == [(343, 7203, "01")]
    assert italy.query(antigen_tests) == [(date(2021, 1, 15),)]
    assert set(italy.states().values()) == {"current"}


def test_daily_totals_equal_the_publishers_national_file(italy, backfill, data):
    national = [
        (date.fromisoformat(row["data"][:10]), *(int(row[measure]) for measure in MEASURES))
        for row in rows_of(data / "national.csv")
        if row["data"] < "2021-02"
    ]

    assert len(national) == 343
    assert italy.query(f"select day, {', '.join(MEASURES)} from daily_totals order by day") == national


def test_negative_new_cases_warn_on_their_twelve_days(backfill, data):
    rows = [row for file in (data / "regions").iterdir() for row in rows_of(file)]
    negative = sorted({row["data"][:10] for row in rows if int(row["nuovi_positivi"]) < 0})

    assert len(negative) == 12
    assert sorted(days_warned(backfill, "expect_column_values_to_be_between")) == negative


def test_the_header_change_is_flagged_on_its_day_alone(backfill):
    assert days_warned(backfill, "expect_schema_to_be_unchanged") == ["2021-01-15"]


def test_the_seven_day_average_has_a_row_for_each_region_and_day(italy, backfill):
    lombardia = (
        "select round(average) from new_cases_7d where denominazione_regione = 'Lombardia' and day = '2020-11-13'"
    )

    assert italy.query("select count(*) from new_cases_7d") == [(7203,)]
    assert italy.query(lombardia) == [(8806,)]


def test_the_months_equal_those_of_the_publishers_national_file(italy, backfill, data):
    months = defaultdict(list)
    for row in (row for row in rows_of(data / "national.csv") if row["data"] < "2021-02"):
        months[date.fromisoformat(row["data"][:8] + "01")].append(row)
    national = [
        (month, len(rows), sum(int(row["nuovi_positivi"]) for row in rows), int(rows[-1]["deceduti"]))
        for month, rows in months.items()
    ]

    assert len(national) == 12
    assert italy.query("select month, days, new_cases, deaths_to_date from monthly_summary order by 1") == national


def test_correcting_one_day_rebuilds_one_month(project, data, tmp_path, monkeypatch):
    (tmp_path / "regions").mkdir()
    copies = [Path(shutil.copy(file, tmp_path / "regions")) for file in sorted((data / "regions").iterdir())[:8]]
    monkeypatch.setenv("ITALY_COVID_DATA", str(tmp_path))
    project.copy_example("italy-covid").configure(end=date(2020, 3, 2))
    project.run()
    cases = dict(project.query("select month, new_cases from monthly_summary"))
    rows = rows_of(copies[-1])
    rows[0]["nuovi_positivi"] = int(rows[0]["nuovi_positivi"]) + 7
    with copies[-1].open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])

    outcome = project.run()

    assert [name for name in published(outcome) if "monthly" in name] == ["monthly_summary/2020-03"]
    assert outcome["verified"] == 0
    cases[date(2020, 3, 1)] += 7
    assert dict(project.query("select month, new_cases from monthly_summary")) == cases


def test_the_monthly_summary_waits_while_a_day_has_failed_its_gate(project, data, tmp_path, monkeypatch):
    (tmp_path / "regions").mkdir()
    files = sorted((data / "regions").iterdir())[:3]
    copies = [tmp_path / "regions" / file.name for file in files]
    for file, copy in zip(files, copies, strict=True):
        shutil.copyfile(file, copy)
    copies[1].write_bytes(b"".join(files[1].read_bytes().splitlines(keepends=True)[:-1]))
    monkeypatch.setenv("ITALY_COVID_DATA", str(tmp_path))
    project.copy_example("italy-covid").configure(end=date(2020, 2, 26))

    assert list(failed(project.run())) == ["regions/2020-02-25"]
    assert project.states()["monthly_summary/2020-02"] == "waiting"

    shutil.copyfile(files[1], copies[1])

    assert failed(project.run()) == {}
    assert project.query("select month, days from monthly_summary") == [(date(2020, 2, 1), 3)]


def test_a_pipeline_that_init_writes_from_the_files_runs_unedited(project, real_data):
    Pipeline(project.folder).init(real_data / "italy-covid" / "regions")

    assert failed(project.run()) == {}
    assert project.query("select count(distinct _partition), count(*), min(codice_regione) from regions") == [
        (343, 7203, "01")
    ]
    assert project.query("select sum(deceduti) from regions where _partition = '2021-01-31'") == [(88516,)]
