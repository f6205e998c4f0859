"""Which days a plain run asks for again, where the source stalls or purges."""

from datetime import UTC, datetime

import pytest

from tests.support.project import failed

HOURS = range(24)


@pytest.fixture
def feed(project, sqlite):
    sqlite.run("create table t (at text, n int)")

    def declare(n="int", **settings):
        source = {"database": sqlite.url, "table": "t", "date_column": "at", "columns": {"at": "timestamp", "n": n}}
        project.configure(start="2025-05-01", sources={"feed": source | settings})

    return declare


def add(sqlite, day, hours=HOURS, n=1):
    sqlite.run("insert into t values " + ", ".join(f"('2025-05-{day:02} {hour:02}:30:00', {n})" for hour in hours))


def run_after(project, day):
    project.now = datetime(2025, 5, day + 1, 6, tzinfo=UTC)
    return project.run()


def counts(project):
    return dict(project.query("select day(_partition), count(*) from feed group by 1"))


@pytest.mark.parametrize("settings", [{}, {"missing": "skip"}, {"allow_empty": True}], ids=str)
def test_a_source_that_stalls_past_its_late_days_loses_no_rows(project, sqlite, feed, settings):
    feed(**settings)
    add(sqlite, 1)
    add(sqlite, 2, HOURS[:9])
    for day in range(2, 8):
        run_after(project, day)

    sqlite.run("delete from t where at > '2025-05-02'")
    for day in range(2, 9):
        add(sqlite, day)
    run_after(project, 8)

    assert counts(project) == dict.fromkeys(range(1, 9), 24)


@pytest.mark.parametrize("settings", [{}, {"missing": "skip"}, {"allow_empty": True}], ids=str)
def test_a_failed_day_is_published_whole_though_its_source_has_cut_it_since(project, sqlite, feed, settings):
    feed(**settings)
    for day in range(1, 9):
        add(sqlite, day, n=2.5 if day == 6 else 1)
        sqlite.run(f"delete from t where at < date('2025-05-{day:02}', '-2 days') || ' 06:00'")
        outcome = run_after(project, day)
    assert "partita backfill --start 2025-05-06 --end 2025-05-06" in str(outcome["warnings"])

    feed(n="double", **settings)

    assert failed(run_after(project, 8)) == {}
    assert counts(project) == dict.fromkeys(range(1, 9), 24)


@pytest.mark.parametrize("end", ["2025-05-02 01:00", "2025-05-03"])
def test_the_day_before_a_quiet_spell_loses_no_rows_to_a_purge(project, sqlite, feed, end):
    feed(allow_empty=True)
    add(sqlite, 1)
    add(sqlite, 2)
    run_after(project, 6)
    sqlite.run(f"delete from t where at < '{end}'")

    assert run_after(project, 7)["warnings"] == []
    assert counts(project) == {1: 24, 2: 24}


def fail_the_second_day(project, sqlite, feed, bad_hour, **settings):
    feed(**settings)
    for day in (1, 2, 3):
        add(sqlite, day)
    sqlite.run(f"update t set n = 2.5 where at = '2025-05-02 {bad_hour:02}:30:00'")
    assert list(failed(run_after(project, 3))) == ["feed/2025-05-02"]


@pytest.mark.parametrize(
    ("end", "bad_hour", "settings"),
    [
        ("2025-05-02 06:00", 20, {}),
        ("2025-05-02 06:00", 0, {"cursor": "n"}),
        ("2025-05-02 01:00", 20, {}),
        ("2025-05-03", 20, {"missing": "skip"}),
        ("2025-05-03", 20, {"allow_empty": True}),
    ],
    ids=str,
)
def test_a_first_purge_does_not_cut_a_failed_day(project, sqlite, feed, end, bad_hour, settings):
    fail_the_second_day(project, sqlite, feed, bad_hour, **settings)
    sqlite.run(f"delete from t where at < '{end}'")
    run_after(project, 3)
    project.backfill("2025-05-01", "2025-05-03")
    assert 2 not in counts(project)

    feed(n="double", **settings)

    assert failed(run_after(project, 3)) == {}
    assert counts(project) == dict.fromkeys((1, 2, 3), 24)


def test_a_first_purge_does_not_cut_a_failed_day_of_a_function_with_no_times(project):
    project.write(
        "live.py",
        """
        from pathlib import Path

        def rows(day):
            first = int(Path(__file__).with_name("first.txt").read_text())
            return [{"n": n + (n == 44) / 2} for n in range(max(first, 24 * day.day - 24), 24 * day.day)]
        """,
    )
    for first, n in ((0, "int"), (30, "int"), (30, "double")):
        project.write("first.txt", str(first))
        project.configure(start="2025-05-01", sources={"feed": {"python": "live:rows", "columns": {"n": n}}})
        run_after(project, 3)

    assert counts(project) == dict.fromkeys((1, 2, 3), 24)


def test_what_is_left_of_a_failed_day_is_taken_if_it_alone_is_named(project, sqlite, feed):
    fail_the_second_day(project, sqlite, feed, 0)
    sqlite.run("delete from t where at < '2025-05-02 06:00'")
    assert "`partita run --date 2025-05-02` takes what is left" in str(run_after(project, 3)["warnings"])

    assert "18 of the 24 rows" in str(project.run("2025-05-02")["warnings"])
    assert counts(project)[2] == 18


@pytest.mark.parametrize("bad_hour", [0, 20])
def test_a_failed_day_may_be_corrected_by_deleting_its_bad_row(project, sqlite, feed, bad_hour):
    fail_the_second_day(project, sqlite, feed, bad_hour)
    sqlite.run("delete from t where n = 2.5")

    assert run_after(project, 3)["warnings"] == []
    assert counts(project)[2] == 23


@pytest.mark.parametrize("end", ["06:00", "24:00"])
def test_rows_that_are_redated_from_a_failed_day_are_no_purge(project, sqlite, feed, end):
    feed(missing="skip")
    for day in (1, 2, 3):
        add(sqlite, day, n=day)
    sqlite.run("update t set n = rowid + (at = '2025-05-02 20:30:00') / 2.0")
    run_after(project, 3)
    sqlite.run(f"update t set at = '2025-05-03 12:00:00' where at between '2025-05-02' and '2025-05-02 {end}'")
    run_after(project, 3)

    feed(n="double", missing="skip")
    run_after(project, 3)

    assert project.query("select count(*), count(distinct n) from feed") == [(72, 72)]


def test_a_row_that_is_redated_from_the_day_before_a_quiet_spell_counts_once(project, sqlite, feed):
    feed(allow_empty=True)
    add(sqlite, 1)
    add(sqlite, 2)
    sqlite.run("update t set n = rowid")
    run_after(project, 6)
    sqlite.run("update t set at = '2025-05-07 12:00:00' where n = 40")

    run_after(project, 7)

    assert counts(project) == {1: 24, 2: 23, 7: 1}


def test_a_failed_day_follows_a_correction_at_a_source_that_purges_nothing(project, sqlite, feed):
    feed()
    for day in range(1, 4):
        add(sqlite, day, n=2.5 if day == 1 else 1)
    run_after(project, 3)

    sqlite.run("update t set n = 1")

    assert failed(run_after(project, 3)) == {}


@pytest.mark.parametrize("first", ["2025-05-08", "2025-05-03"])
def test_naming_days_after_an_outage_hides_no_late_row_from_before_it(project, sqlite, feed, first):
    feed()
    add(sqlite, 1, HOURS[:20])
    add(sqlite, 2)
    run_after(project, 2)
    add(sqlite, 1, HOURS[20:])
    for day in range(3, 9):
        add(sqlite, day)

    project.now = datetime(2025, 5, 9, 6, tzinfo=UTC)
    project.backfill(first, "2025-05-08")
    assert counts(project)[1] == 20
    project.run()

    assert counts(project) == dict.fromkeys(range(1, 9), 24)


@pytest.mark.parametrize("name", ["entry_id", "amount"])
@pytest.mark.parametrize("to_day", [1, 2])
def test_a_row_that_is_backdated_to_a_settled_day_is_not_lost(project, sqlite, name, to_day):
    sqlite.run(f"create table ledger (day text, {name} int)")
    rows = [f"('2025-05-{day:02}', {day * 10 + line})" for day in (1, *range(3, 9)) for line in range(3)]
    sqlite.run(f"insert into ledger values {', '.join(rows)}")
    source = {"database": sqlite.url, "table": "ledger", "date_column": "day", "missing": "skip"}
    project.configure(start="2025-05-01", sources={"ledger": source | {"columns": {"day": "date", name: "int"}}})
    run_after(project, 8)
    sqlite.run(f"update ledger set day = '2025-05-0{to_day}' where {name} = 81")

    assert failed(run_after(project, 8)) == {}
    assert project.query(f"select day(day) from ledger where {name} = 81") == [(to_day,)]


def ledger(project, sqlite, lines, **settings):
    sqlite.run("create table ledger (day text, invoice text, amount int)")
    rows = [f"('2025-05-{day:02}', 'in_{day}{line}', {day}{line})" for day in range(1, 9) for line in range(lines)]
    sqlite.run(f"insert into ledger values {', '.join(rows)}")
    columns = {"day": "date", "invoice": "text", "amount": "int"}
    source = {"database": sqlite.url, "table": "ledger", "date_column": "day", "columns": columns}
    project.configure(start="2025-05-01", sources={"ledger": source | settings})
    run_after(project, 8)


def test_a_days_only_row_is_followed_back_when_its_loss_is_accepted(project, sqlite):
    ledger(project, sqlite, lines=1)
    sqlite.run("update ledger set day = '2025-05-01' where invoice = 'in_70'")
    run_after(project, 8)
    project.accept("ledger", "2025-05-07")

    assert failed(run_after(project, 8)) == {}
    assert project.query("select day(day) from ledger where invoice = 'in_70'") == [(1,)]


@pytest.mark.parametrize(("invoice", "to_day"), [("in_81", 1), ("in_11", 8)])
def test_a_declared_key_tells_a_moved_row_whatever_its_name(project, sqlite, invoice, to_day):
    ledger(project, sqlite, lines=3, key="invoice")
    sqlite.run(f"update ledger set day = '2025-05-0{to_day}', amount = 999 where invoice = '{invoice}'")
    sqlite.run("insert into ledger values ('2025-05-08', 'in_new', 7)")

    assert failed(run_after(project, 8)) == {}
    assert project.query(f"select day(day), amount from ledger where invoice = '{invoice}'") == [(to_day, 999)]


@pytest.mark.parametrize(("from_day", "to_day"), [(8, 1), (1, 8)])
def test_so_does_a_key_of_several_columns(project, sqlite, from_day, to_day):
    sqlite.run("create table ledger (day text, invoice text, line int, amount int)")
    rows = [f"('2025-05-{day:02}', 'in_{day}', {line}, {day}{line})" for day in range(1, 9) for line in range(3)]
    sqlite.run(f"insert into ledger values {', '.join(rows)}")
    columns = {"day": "date", "invoice": "text", "line": "int", "amount": "int"}
    source = {"database": sqlite.url, "table": "ledger", "date_column": "day", "columns": columns}
    project.configure(start="2025-05-01", sources={"ledger": source | {"key": ["invoice", "line"]}})
    run_after(project, 8)
    moved = f"invoice = 'in_{from_day}' and line = 1"
    sqlite.run(f"update ledger set day = '2025-05-0{to_day}', amount = 999 where {moved}")
    sqlite.run("insert into ledger values ('2025-05-08', 'in_new', 0, 7)")

    assert failed(run_after(project, 8)) == {}
    assert project.query(f"select day(day), amount from ledger where {moved}") == [(to_day, 999)]
