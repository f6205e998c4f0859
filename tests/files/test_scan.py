import os
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta

import pytest

from partita.core.build import Failed
from partita.core.delivery import Delivery
from partita.core.errors import PartitaError
from partita.core.period import Period
from partita.jobs import FetchJob
from partita.sources import read
from partita.sources.files.fetch import fetch_files
from partita.sources.files.listing import Listing
from partita.storage import filesystem
from partita.storage.store import PutBatch
from tests.files.feed import MAY_1, MAY_2, MAY_3

WITH_DAY = {"id": "int", "day": "date"}


def locations(feed):
    return {day: [part.location for part in delivery.parts] for day, delivery in feed.scan_source().items()}


@pytest.fixture
def opened(monkeypatch):
    """The paths of the source files that are opened. Files count as settled at once."""
    paths, open_ = [], Listing.open
    monkeypatch.setattr(filesystem, "_SETTLING_NANOSECONDS", -(10**9))
    monkeypatch.setattr(Listing, "open", lambda self, path: paths.append(path) or open_(self, path))
    return paths


@pytest.mark.parametrize(
    ("path", "wanted", "others"),
    [
        ("{date}.csv", ["2025-05-02.csv"], ["2025-05-04.csv", "2025-05-01.csv.bak"]),
        ("{date:%Y/%m/%d}/a.csv", ["2025/05/02/a.csv"], ["2025/05/01/b.csv"]),
        ("{date:%Y}/*/{date:%d%b}_{next_date}.csv", ["2025/x/02May_2025-05-03.csv"], ["2025/x/01May_2025-05-03.csv"]),
        ("*{date:%Y%m%d}*.csv", ["120250502093000.csv", "a_20250502.csv"], ["~$a_20250502.csv", "._20250502.csv"]),
        ("{date}/*", ["2025-05-02/a.csv"], ["2025-05-02/a.csv.part", "2025-05-02/_SUCCESS", "2025-05-02/old/a.csv"]),
        ("**/{date}.csv", ["2025-05-02.csv", "a/b/2025-05-02.csv"], [".partita/2025-05-02.csv"]),
        ("{date}/**", ["2025-05-02/a/b.csv"], ["2025-05-02/_temporary/0/b.csv"]),
        ("{date}/*/b.csv", ["2025-05-02/_a/b.csv"], ["2025-05-02/_temporary/b.csv"]),
        ("{date:%Y-%-m-%-d}*.csv", ["2025-5-2.csv", "2025-5-2_1.csv"], ["2025-5-10.csv", "2025-5-25.csv"]),
        ("*{date:%-d.%-m.%Y}.csv", ["2.5.2025.csv", "a2.5.2025.csv"], ["11.5.2025.csv", "a22.5.2025.csv"]),
        ("{date}_[ab]?.csv", ["2025-05-02_a1.csv"], ["2025-05-02_c1.csv"]),
        ("in [eu]/{x} 5% [{date}].csv", ["in [eu]/{x} 5% [2025-05-02].csv"], ["in e/{x} 5% [2025-05-02].csv"]),
    ],
)
def test_a_path_finds_the_files_of_each_day(feed, path, wanted, others):
    feed.declare(path)
    for name in wanted + others:
        feed.write(name, "id\n1\n")

    assert locations(feed) == {MAY_2: wanted}


def test_the_folder_and_variables_are_never_patterns(feed, monkeypatch):
    feed.folder = feed.folder / "[a]*{date}"
    outside = feed.write("../{date}?[b]/2025-05-01.csv", "id\n1\n").resolve()
    feed.write("*/2025-05-02.csv", "id\n2\n")
    feed.write("x/2025-05-02.csv", "id\n3\n")
    feed.declare("${DATA}/{date}*.csv")

    monkeypatch.setenv("DATA", str(outside.parent))
    assert locations(feed) == {MAY_1: [str(outside)]}
    monkeypatch.setenv("DATA", "*")
    assert feed.load() == {MAY_2: [(2,)]}


def test_a_name_that_is_not_utf8_is_read(feed):
    feed.declare("*.csv")
    feed.write(os.fsdecode(b"caf\xe9.csv"), "id\n1\n")

    assert locations(feed) == {None: ["caf\\xe9.csv"]}
    assert feed.load() == {None: [(1,)]}


def test_no_file_is_counted_on_two_days(feed):
    feed.write("2025-05-01_2025-05-02.csv", "id\n1\n")
    feed.declare("*{date}*.csv")
    results = feed.fetch(feed.scan_source())
    assert ["matches both" in result.error for result in results] == [True, True]


def test_a_digest_follows_content_and_not_names_or_columns(feed):
    feed.declare("*.csv")
    first = feed.write("a.csv", "id\n1\n")
    feed.write("b.csv", "id\n2\n")
    before = feed.scan_source()[None].digest

    first.rename(feed.folder / "c.csv")
    feed.declare("*.csv", {"id": "text"})
    assert feed.scan_source()[None].digest == before
    feed.write("d.csv", "id\n2\n")
    assert feed.scan_source()[None].digest != before
    assert feed.load() == {None: [("2",), ("1",), ("2",)]}
    assert feed.produced[None].source.copies == (("d.csv", "b.csv"),)


def test_a_settled_file_is_opened_again_only_when_it_changes(feed, opened):
    feed.declare("{date}.csv")
    path = feed.write("2025-05-01.csv", "id\n1\n")
    before, facts = feed.scan_source(), path.stat()
    assert feed.scan_source() == before
    assert len(opened) == 1

    while path.stat().st_ctime_ns == facts.st_ctime_ns:
        path.write_text("id\n2\n")
        os.utime(path, ns=(facts.st_atime_ns, facts.st_mtime_ns))

    assert feed.scan_source() != before


def test_a_file_just_written_is_not_remembered(feed, opened, monkeypatch):
    monkeypatch.setattr(filesystem, "_SETTLING_NANOSECONDS", 10**12)
    feed.declare("a.csv")
    feed.write("a.csv", "id\n1\n")

    assert feed.scan_source() == feed.scan_source()
    assert len(opened) == 2


def test_a_damaged_or_unwritable_cache_changes_nothing(feed, opened):
    feed.declare("a.csv")
    feed.write("a.csv", "id\n1\n")
    before = feed.scan_source()
    [cache] = feed.cache.iterdir()

    cache.write_text(cache.read_text().replace(before[None].parts[0].sha256, "0" * 64))
    assert feed.scan_source() == before
    feed.cache = cache / "not a folder"
    assert feed.scan_source() == before


def test_the_scan_imports_no_heavy_library():
    code = "import sys, partita.sources.files.scan; print({'duckdb', 'pyarrow', 'numpy'} & set(sys.modules))"

    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_an_unreadable_file_fails_its_day_alone(feed):
    feed.declare("{date}.csv")
    feed.write("2025-05-01.csv", "id\n1\n")
    (feed.folder / "2025-05-02.csv").mkdir()
    os.mkfifo(feed.folder / "2025-05-03.csv")

    good, folder, pipe = feed.fetch(feed.scan_source())

    assert isinstance(good, Delivery)
    assert folder.error.startswith("2025-05-02.csv: cannot be read: it is a folder")
    assert (pipe.period.first_day, pipe.transient) == (MAY_3, False)


def test_a_file_changed_or_removed_since_the_scan_is_delivered_as_it_is_now(feed):
    feed.declare("{date}.csv")
    feed.write("2025-05-01.csv", "id\n1\n")
    gone = feed.write("2025-05-02.csv", "id\n2\n")
    seen = feed.scan_source()
    feed.write("2025-05-01.csv", "id\n3\n")
    gone.unlink()

    changed, removed = feed.fetch(seen)

    assert changed == feed.scan_source()[MAY_1]
    assert feed.store.raw(changed.parts[0].sha256).read_text() == "id\n3\n"
    assert removed == Delivery(Period(MAY_2), "")


def test_a_file_that_keeps_growing_is_a_transient_failure(feed, monkeypatch):
    feed.declare("a.csv")
    path, keep_raw = feed.write("a.csv", "id\n1\n"), PutBatch.keep_raw

    def grow_and_keep(store, stream, scratch, known):
        with path.open("a") as file:
            file.write("2\n2\n")
        sha256, size = keep_raw(store, stream, scratch, known)
        with path.open("a") as file:
            file.write("3\n")
        return sha256, size

    monkeypatch.setattr(PutBatch, "keep_raw", grow_and_keep)

    [result] = feed.fetch(feed.scan_source())

    assert isinstance(result, Failed)
    assert result.transient


def test_bytes_that_raw_has_are_not_copied_again(feed, opened):
    feed.declare("{date}.csv")
    feed.write("2025-05-01.csv", "id\n1\n")
    feed.write("2025-05-02.csv", "id\n1\n")
    seen = feed.scan_source()
    opened.clear()

    assert feed.fetch(seen) == feed.fetch(seen) == list(seen.values())
    assert len(opened) == 1


def test_a_snapshot_is_the_file_as_it_is_now(feed):
    feed.declare("a.csv", capture="snapshot")
    job = FetchJob(feed.context, feed.table, feed.folder, (Period(MAY_1),))
    assert fetch_files(job) == [Delivery(Period(MAY_1), "")]
    feed.write("a.csv", "id\n1\n")

    [delivery] = fetch_files(job)

    assert delivery.period.first_day == MAY_1
    assert feed.store.raw(delivery.parts[0].sha256).read_text() == "id\n1\n"


def test_a_timestamp_lies_on_its_day_in_the_pipelines_zone(feed):
    feed.zone = "America/New_York"
    feed.declare("a.csv", {"id": "int", "at": "timestamptz"}, date_column="at")
    feed.write("a.csv", "id,at\n1,2025-01-11T04:59:59Z\n2,2025-01-11T05:00:00Z\n")

    days = feed.load(date(2025, 1, 10), date(2025, 1, 11))

    assert {day.day: [row[0] for row in rows] for day, rows in days.items()} == {10: [1], 11: [2]}


def test_days_on_which_the_clocks_change_hold_23_and_25_hours(feed):
    feed.zone = "Europe/Berlin"
    first = datetime(2024, 12, 31, 23, tzinfo=UTC)
    feed.declare("a.csv", {"at": "timestamptz"}, date_column="at")
    feed.write("a.csv", "at\n" + "".join(f"{first + timedelta(hours=n)}\n" for n in range(365 * 24)))

    counts = {day: len(rows) for day, rows in feed.load(date(2025, 1, 1), date(2025, 12, 31)).items()}

    assert len(counts) == 365
    assert {day: n for day, n in counts.items() if n != 24} == {date(2025, 3, 30): 23, date(2025, 10, 26): 25}


def test_only_days_whose_rows_changed_get_a_new_digest(feed):
    def digests(*files):
        for number, content in enumerate(files):
            feed.write(f"{number}.csv", content)
        return [delivery.digest for delivery in feed.scan_source().values()]

    feed.declare("*.csv", WITH_DAY, date_column="day")
    one, two = digests("id,day,x\n1,2025-05-01,a\n2,2025-05-01,b\n3,2025-05-02,c\n")

    assert digests("day;id;x\n2025-05-02;3;c\n2025-05-01;2;b\n", "id,day,x\n1,2025-05-01,a\n") == [one, two]
    undeclared = digests("id,day,x\n2,2025-05-01,b\n3,2025-05-02,d\n")
    assert (undeclared[0], undeclared[1] != two) == (one, True)
    tripled = digests("id,day,x\n2,2025-05-01,b\n" + "3,2025-05-02,c\n" * 3)
    assert (tripled[0], tripled[1] != two) == (one, True)


def test_days_follow_a_change_of_zone_though_the_file_is_the_same(feed, opened):
    feed.declare("a.csv", {"at": "timestamptz"}, date_column="at")
    feed.write("a.csv", "at\n2025-05-01T23:00:00Z\n")
    assert list(feed.scan_source()) == [MAY_1]
    opened.clear()
    assert (list(feed.scan_source()), opened) == ([MAY_1], [])

    feed.zone = "Asia/Tokyo"

    assert list(feed.scan_source()) == [MAY_2]


def test_a_shared_file_is_parsed_once_and_a_bad_value_fails_its_own_day(feed, monkeypatch):
    parsed, read_batches = [], read.read_batches
    monkeypatch.setattr(read, "read_batches", lambda *args: parsed.append(args) or read_batches(*args))
    feed.declare("a.csv", WITH_DAY, date_column="day")
    feed.write("a.csv", "id,day\n1,2025-05-03\nx,2025-05-02\n3,2025-05-01\n")

    days = feed.load()

    assert (days[MAY_1], days[MAY_3], len(parsed)) == ([(3, MAY_1)], [(1, MAY_3)], 1)
    assert days[MAY_2].startswith('a.csv:3: id is "x"')


@pytest.mark.parametrize("row", ["2,soon", "2,", "2"])
def test_a_row_with_no_readable_day_never_vanishes(feed, row):
    feed.write("a.csv", f"id,day\n1,2025-05-02\n{row}\n3,2025-05-01\n")
    feed.declare("a.csv", WITH_DAY, date_column="day")
    with pytest.raises(PartitaError, match=r"a\.csv:3"):
        feed.scan_source(MAY_1, MAY_1)

    feed.declare("a.csv", WITH_DAY, date_column="day", bad_rows=1)

    assert feed.load() == {MAY_1: [(3, MAY_1)], MAY_2: [(1, MAY_2)]}
    assert {day: [each[3] for each in rows] for day, rows in feed.rejected.items()} == {MAY_2: [row]}


@pytest.mark.parametrize("type_", ["timestamp", "timestamptz"])
def test_a_time_before_1970_lies_on_its_own_day_and_the_end_of_time_on_none(feed, type_):
    feed.declare("a.csv", {"at": type_}, date_column="at", bad_rows=1)
    feed.write("a.csv", "at\n1969-12-31 23:00:00\n9999-12-31 23:59:59\n")

    assert list(feed.load(date(1969, 12, 1), date(1970, 1, 2))) == [date(1969, 12, 31)]
    assert "out of range" in feed.rejected[date(1969, 12, 31)][0][2]


def test_a_row_that_contradicts_its_files_day_is_refused(feed):
    feed.declare("{date}.csv", WITH_DAY, date_column="day")
    feed.write("2025-05-01.csv", "id,day\n1,2025-05-01\n")
    feed.write("2025-05-02.csv", "id,day\n2,2025-05-02\n3,2025-05-01\n")

    days = feed.load()

    assert days[MAY_1] == [(1, MAY_1)]
    assert days[MAY_2].startswith("2025-05-02.csv:3: day lies on 2025-05-01, but the file's name says 2025-05-02")
