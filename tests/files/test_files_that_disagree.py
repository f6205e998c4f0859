"""Each file reads well by itself, and their sum would be wrong."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from partita import Pipeline
from tests.files.contents import zipped
from tests.support.project import failed, published

SOURCE = {"path": "in/{date}*", "columns": {"id": "int", "amount": "decimal(9,2)"}}


@pytest.fixture
def deliver(project):
    project.configure(start="2025-05-01", sources={"sales": SOURCE}, targets=[])

    def deliver(amounts):
        """Writes a file for each day of May, and runs on the day after the last."""
        for day, amount in amounts.items():
            project.write(f"in/2025-05-0{day}.csv", f"id|amount\n{day}|{amount}\n")
        project.now = max(
            datetime(2025, 5, max(amounts) + 1, 6, tzinfo=UTC), project.now or datetime.min.replace(tzinfo=UTC)
        )
        return project.run()

    return deliver


def amounts(project):
    return [amount for (amount,) in project.query("select amount from sales order by id")]


def test_a_day_in_another_currency_than_the_published_fails_until_it_is_corrected(project, deliver):
    deliver({1: "£1"})

    for _ in range(2):
        assert "amount is in $, but in 2025-05-01 it is in £" in failed(deliver({2: "$2"}))["sales/2025-05-02"]
    assert amounts(project) == [1]

    assert failed(deliver({2: "£2", 3: "3"})) == {}
    assert amounts(project) == [1, 2, 3]


def test_the_rarer_currency_of_a_first_run_fails(deliver):
    assert list(failed(deliver({1: "$1", 2: "£2", 3: "£3"}))) == ["sales/2025-05-01"]


def test_a_currency_changes_on_all_days_or_none(project, deliver):
    deliver({1: "£1", 2: "£2", 3: "£3"})

    assert published(deliver({1: "$4", 2: "$5", 3: "€6"})) == []
    assert failed(deliver({3: "$6"})) == {}
    assert amounts(project) == [4, 5, 6]


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize(("one", "other", "cause"), [("£1", "$2", "is in £"), ("19,99", "1.250", "mark thousands")])
def test_the_files_of_one_day_must_agree(feed, is_zipped, one, other, cause):
    files = {"a.csv": f"id|amount\n1|{one}\n", "b.csv": f"id|amount\n2|{other}\n"}
    for name, content in ({"all.zip": zipped(files)} if is_zipped else files).items():
        feed.write(name, content)
    feed.declare("*", SOURCE["columns"])

    assert cause in feed.load()[None]


@pytest.mark.parametrize("is_published_first", [False, True])
def test_a_lone_point_is_not_read_as_decimal_beside_days_with_decimal_commas(project, deliver, is_published_first):
    if is_published_first:
        deliver({1: "1.250"})

    [(day, error)] = failed(deliver({1: "1.250", 2: "19,99"})).items()
    assert (day, '`decimal: ","`' in error) == (f"sales/2025-05-0{1 + is_published_first}", True)

    project.configure(sources={"sales": SOURCE | {"decimal": ",", "thousands": "."}})
    assert failed(project.reprocess()) == {}
    assert amounts(project) == [1250, Decimal("19.99")]


def test_days_that_each_show_their_decimal_mark_may_differ_in_it(project, deliver):
    assert failed(deliver({1: "1.25", 2: "19,99"})) == {}


def test_a_missing_delivery_is_named_by_its_own_path(project, deliver):
    assert "no delivery at in/2025-05-01*, so" in deliver({2: "1"})["warnings"][0]
    assert "no delivery at in/2025-05-01*\n" in failed(project.run("2025-05-01"))["sales/2025-05-01"]


def test_verify_does_not_rebuild_a_source_whose_place_this_folder_lacks(project):
    """Without the path, its file would be split by date, and its name would settle nothing."""
    source = {"path": "{date}.csv", "date_column": "day", "columns": {"day": "date"}}
    project.write("2025-05-01.csv", "day\n01/05/2025\n")
    project.configure(start="2025-05-01", end="2025-05-01", protected=True, sources={"sales": source}, targets=[])
    assert failed(project.run()) == {}
    project.configure(sources={"other": source})

    found = Pipeline(project.folder).verify(recompute=True)

    assert found["problems"] == []
    assert "does not say where the source is" in found["not_recomputed"][0]["problem"]
