"""A partitioned source whose files git tracks is published with the code that is edited with it."""

import shutil
from datetime import UTC, date, datetime

import pytest

from partita.core.errors import UsageError
from tests.support.git import commit
from tests.support.project import Project, failed

COLUMNS = {"month": "date", "rate": "decimal(6,2)"}
LAYOUTS = {
    "a file a month": {"path": "rates/{date:%Y-%m}.csv"},
    "one file": {"path": "rates/*", "date_column": "month"},
}


class Rates(Project):
    def give(self, *rates):
        rows = {f"2025-0{month}": f"2025-0{month}-01,{rate}\n" for month, rate in enumerate(rates, 1)}
        if "date_column" in (self.folder / "pipeline.yaml").read_text():
            rows = {"all": "".join(rows.values())}
        for name, text in rows.items():
            self.write(f"rates/{name}.csv", f"month,rate\n{text}")

    def give_as_fractions(self):
        self.give(0.05, 0.07)
        self.write("models/charge.sql", "select (200 * rate)::double as charge from rates")

    def charges(self):
        return [charge for (charge,) in self.query("select charge from charge order by _partition")]


@pytest.fixture(params=LAYOUTS)
def rates(request, tmp_path):
    """They are given in percent."""
    project = Rates(tmp_path / "production")
    project.now = datetime(2025, 3, 2, tzinfo=UTC)
    project.configure(
        start=date(2025, 1, 1),
        sources={"rates": {"every": "month", "columns": COLUMNS, **LAYOUTS[request.param]}},
        models={"charge": {"kind": "partitioned", "every": "month"}},
    )
    project.give(5, 6)
    project.write("models/charge.sql", "select 200 * rate / 100 as charge from rates")
    commit(project.folder)
    assert failed(project.run()) == {}
    return project


@pytest.fixture
def colleague(rates, tmp_path, monkeypatch):
    shutil.copytree(rates.folder, tmp_path / "colleague", ignore=shutil.ignore_patterns(".partita", "*.duckdb"))
    monkeypatch.setenv("PARTITA_STATE", str(rates.folder / ".partita"))
    other = Rates(tmp_path / "colleague")
    other.now = rates.now
    return other


def test_a_reprocess_reads_them_with_the_code_and_a_rollback_takes_both_back(rates):
    rates.give_as_fractions()

    with pytest.raises(UsageError, match="leaves out rates"):
        rates.reprocess(select=("charge",))
    rates.reprocess()
    assert rates.charges() == [10, 14]
    rates.rollback()
    rates.run()
    assert rates.charges() == [10, 12]


def test_a_branch_has_them_and_main_keeps_them_before_and_after_it_pulls(rates, colleague):
    colleague.give_as_fractions()
    colleague.on("fractions").reprocess()

    assert failed(colleague.publish("fractions")) == {}
    assert rates.charges() == [10, 14]
    rates.now = datetime(2025, 4, 2, tzinfo=UTC)
    rates.give(5, 6, 8)
    assert any("rates: its file differs" in each for each in rates.run()["warnings"])
    assert rates.charges() == [10, 14]
    rates.give_as_fractions()
    rates.give(0.05, 0.07, 0.08)
    assert failed(rates.run()) == {}
    assert rates.charges() == [10, 14, 16]


def test_the_published_code_of_a_protected_main_does_not_read_them(rates):
    rates.configure(protected=True)
    rates.run()
    rates.give_as_fractions()
    commit(rates.folder)

    assert "and so is charge" in failed(rates.run())["rates"]
    assert rates.charges() == [10, 12]
    rates.on("fractions").reprocess()
    assert failed(rates.run()) == failed(rates.publish("fractions")) == failed(rates.run()) == {}
    assert rates.charges() == [10, 14]


def test_a_new_period_is_data_beside_a_draft(rates):
    rates.now = datetime(2025, 4, 2, tzinfo=UTC)
    rates.give(5, 6, 8)
    rates.write("models/charge.sql", "select 0 as charge from rates")

    assert failed(rates.run(is_unattended=True)) == {}
    assert rates.charges() == [10, 12, 16]


@pytest.mark.parametrize("rates", ["a file a month"], indirect=True)
def test_a_checkout_that_has_not_pulled_takes_no_other_period_back(rates, colleague):
    rates.now = datetime(2025, 4, 2, tzinfo=UTC)
    colleague.now = datetime(2025, 5, 2, tzinfo=UTC)
    rates.give(4, 6, 8)
    rates.run()
    colleague.give(5, 7)
    colleague.write("models/charge.sql", "select 100 * rate / 100 as charge from rates")

    assert failed(colleague.on("half").reprocess()) == failed(colleague.publish("half")) == {}
    assert rates.charges() == [4, 7, 8]


def test_a_branch_says_that_it_leaves_out_an_edit_of_the_files_alone(rates, colleague):
    colleague.give(5, 7)

    assert any("rates: its file differs" in each for each in colleague.on("rate").reprocess()["warnings"])


def test_the_periods_that_a_first_reprocess_left_out_get_their_files_with_the_code(rates):
    rates.give_as_fractions()
    rates.reprocess(start="2025-02")
    assert rates.charges() == [10, 14]

    rates.reprocess()

    assert rates.charges() == [10, 14]
