from datetime import UTC, datetime
from decimal import Decimal

import pytest

from partita.core.redaction import redact
from tests.support.project import Project
from tests.support.remote import Feed, refusal

DAY = "2025-05-01"
IMPORTS = (
    "import collections, enum, os, uuid, httpx, pandas as pd, pyarrow as pa\n"
    "from datetime import *\nfrom decimal import Decimal\n"
)


def function(project, body, columns=None, **keys):
    project.write("vendor.py", f"{IMPORTS}def fetch(day):\n    {body}\n")
    return Feed(project, python="vendor:fetch", columns=columns or {"v": "bigint"}, **keys)


@pytest.mark.parametrize(
    "result",
    [
        "pd.DataFrame({'v': pd.array([9007199254740993, None], dtype='Int64')})",
        "pd.DataFrame({'v': [9007199254740993, float('nan')]}, dtype=object)",
        "pd.DataFrame({'v': pd.array([9007199254740993, None], dtype='Int64'), 'w': 1}).set_index('v')",
        "pa.table({'v': [9007199254740993, None]})",
        "[{'v': 9007199254740993}, {'other': 1}]",
    ],
)
def test_nullable_integers_survive(project, result):
    feed = function(project, f"return {result}")

    assert feed.read(feed.one(DAY)) == [(9007199254740993,), (None,)]


@pytest.mark.parametrize(
    ("values", "declared", "expected"),
    [
        ("[1, 'a', 0.5]", "text", ["0.5", "1", "a"]),
        ("pd.period_range('2025-01', periods=1, freq='M')", "text", ["2025-01"]),
        ("[time(1, 2, tzinfo=UTC)]", "text", ["01:02:00+00:00"]),
        ("[enum.Enum('State', {'PAID': 'paid'}, type=str).PAID]", "text", ["paid"]),
        ("[collections.OrderedDict(a=1)]", "text", ['{"a": 1}']),
        ("[['a', pd.NA, pd.NaT]]", "text[]", [["a", None, None]]),
        ("[2**70]", "decimal(38,0)", [Decimal(2**70)]),
        ("[Decimal('1' * 45 + '.5')]", "text", ["1" * 45 + ".5"]),
        ("[uuid.UUID(int=1)]", "text", ["00000000-0000-0000-0000-000000000001"]),
        ("[{'a': 2**60}, {'a': 0.5}]", "text", ['{"a": 0.5}', f'{{"a": {2**60}}}']),
        ("[date(2025, 1, 1), datetime(2025, 1, 1, 5)]", "timestamp", [datetime(2025, 1, 1, hour) for hour in (0, 5)]),
        (
            "[datetime(2025, 1, 1, 5, tzinfo=UTC), datetime(2025, 1, 1, 5)]",
            "timestamptz",
            [datetime(2025, 1, 1, hour, tzinfo=UTC) for hour in (4, 5)],
        ),
    ],
)
def test_a_column_of_objects_loses_nothing(project, values, declared, expected):
    feed = function(
        project, f"return pd.DataFrame({{'v': {values}}}, dtype=object)", {"v": declared}, timezone="Europe/Rome"
    )

    assert [value for (value,) in feed.read(feed.one(DAY))] == expected


def test_periods_and_categories_are_kept_as_they_print(project):
    frame = "pd.DataFrame({'v': pd.period_range('2025-01', periods=1, freq='M'), 'w': pd.cut([1], [0, 2])})"
    feed = function(project, f"return {frame}", {"v": "text", "w": "text"})

    assert feed.read(feed.one(DAY)) == [("2025-01", "(0, 2]")]


@pytest.mark.parametrize("result", ["pa.table({'v': [{}]})", "[{'v': {(1, 2): 3}}]", "[{'v': 1, 'V': 2}]"])
def test_a_result_that_cannot_be_kept_fails_its_day(project, result):
    assert refusal(function(project, f"return {result}").one(DAY)).startswith("vendor:fetch: ")


def test_each_day_has_its_own_outcome(project):
    feed = function(project, "return {1: [{'v': 1}], 2: None, 3: pd.DataFrame(), 4: 'text'}[day.day]")

    *delivered, wrong, raised = feed.fetch(*(f"2025-05-0{day}" for day in range(1, 6)))

    assert [feed.ids(delivery) for delivery in delivered] == [[1], None, []]
    assert "type str" in refusal(wrong)
    assert refusal(raised).startswith("vendor.py:5: KeyError: 5\n    return {1:")


def test_the_digest_is_blind_to_order_and_follows_an_edit(project):
    bodies = ["[1, 2]", "[2, 1]", "[2, 1, 1]"]
    first, reordered, changed = (function(project, f"return pd.DataFrame({{'v': {v}}})").one(DAY) for v in bodies)

    assert first.digest == reordered.digest != changed.digest


def test_two_pipelines_modules_of_one_name_do_not_meet(tmp_path):
    feeds = [function(Project(tmp_path / str(number)), f"return [{{'v': {number}}}]") for number in (1, 2)]

    assert [feed.ids_by_day(DAY) for feed in feeds] == [[[1]], [[2]]]


def test_a_function_of_an_installed_module_can_be_a_source(project, tmp_path, monkeypatch):
    (tmp_path / "installed_vendor.py").write_text("def fetch(day):\n    return [{'v': 1 // (2 - day.day)}]\n")
    monkeypatch.syspath_prepend(tmp_path)
    feed = Feed(project, python="installed_vendor:fetch", columns={"v": "int"})

    good, bad = feed.fetch(DAY, "2025-05-02")

    assert feed.ids(good) == [1]
    assert "ZeroDivisionError" in refusal(bad)


@pytest.mark.parametrize(
    ("error", "transient"),
    [("ConnectionResetError", True), ("TimeoutError", True), ("httpx.ConnectError", True), ("SystemExit", False)],
)
def test_an_error_is_passing_or_not_by_its_class_and_shows_no_secret(project, monkeypatch, error, transient):
    monkeypatch.setenv("VENDOR", "hunter22")
    monkeypatch.setenv("OTHER_TOKEN", "swordfish")
    feed = function(project, f"raise {error}(os.environ['VENDOR'] + os.environ['OTHER' + '_TOKEN'])")

    assert "******" in refusal(feed.one(DAY), transient)


def test_with_a_date_column_a_day_has_only_its_own_rows(project):
    rows = "[{'v': 1, 'on': date(2025, 5, 1)}, {'v': 2, 'on': date(2025, 5, 2)}]"
    feed = function(project, f"return {rows}", {"v": "int", "on": "date"}, date_column="on")

    assert feed.ids_by_day(DAY, "2025-05-02", "2025-05-03") == [[1], [2], None]


def test_a_functions_changes_are_captured_once(project):
    feed = function(project, "return [{'v': n} for n in range(day.day)]", capture="changes", cursor="v")

    first = feed.one("2025-05-02")

    assert (feed.ids(first), feed.ids(feed.one("2025-05-03", previous=first))) == ([0, 1], [2])


def test_a_function_that_takes_no_day_is_not_filed_under_every_day(project):
    project.write("vendor.py", "def fetch():\n    return [{'v': 1}]\n")

    assert "takes no day" in refusal(Feed(project, python="vendor:fetch", columns={"v": "int"}).one(DAY))


@pytest.mark.parametrize(
    ("old", "new"), [("Decimal('.5')", "Decimal('11.25')"), ("Decimal(20)", "Decimal('1.5')"), ("1", "None")]
)
def test_a_new_row_that_changes_a_columns_type_is_captured_alone(project, old, new):
    keys = {"columns": {"id": "int", "v": "decimal(9,2)"}, "capture": "changes", "cursor": "id"}
    first = function(project, f"return pd.DataFrame({{'id': [1], 'v': [{old}]}})", **keys).one(DAY)
    feed = function(project, f"return pd.DataFrame({{'id': [1, 2], 'v': [{old}, {new}]}})", **keys)

    assert feed.ids(feed.one("2025-05-02", previous=first)) == [2]


def test_a_function_finds_the_file_beside_it_from_any_working_folder(project, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(other := tmp_path_factory.mktemp("another pipeline"))
    (other / "stock.csv").write_text("v\n1\n")
    project.write("stock.csv", "v\n2\n")
    feed = function(project, "return pd.read_csv(os.path.join(os.path.dirname(__file__), 'stock.csv'))")

    assert feed.read(feed.one(DAY)) == [(2,)]


def test_timestamps_in_records_keep_their_nanoseconds(project):
    code = "import pandas as pd\ndef read(day):\n    return [{'at': pd.Timestamp('2025-05-01 10:00:00.123456789')}]\n"
    project.write("ticks.py", code)
    feed = Feed(project, python="ticks:read", columns={"at": "timestamp_ns"})

    assert feed.read(feed.one("2025-05-01"))[0][0].nanosecond == 789


@pytest.mark.parametrize("parameters", ["verbose=False, day=None", "verbose=False, *, day", "day, date=None"])
def test_the_day_goes_to_the_parameter_that_is_named_for_it(project, parameters):
    project.write("vendor.py", f"def fetch({parameters}):\n    return [{{'v': day.day if day else 0}}]\n")

    assert Feed(project, python="vendor:fetch", columns={"v": "int"}).ids_by_day(DAY) == [[1]]


@pytest.mark.parametrize("login", ["ada@example.com/token:{}", "{}:"], ids=["password", "user"])
def test_a_basic_header_that_an_error_repeats_is_masked(project, monkeypatch, login):
    monkeypatch.setenv("DESK_TOKEN", "Zd6wiIBWbGkBMo1mRDMu")
    project.write(
        "desk.py",
        f"""
        import base64, os
        def fetch(day):
            sent = base64.b64encode({login!r}.format(os.environ["DESK_TOKEN"]).encode()).decode()
            raise RuntimeError(f"Basic authentication failed for Basic {{sent}}.")
        """,
    )

    error = refusal(Feed(project, python="desk:fetch", columns={"id": "int"}).one("2025-05-01"))

    assert "Basic authentication failed for Basic ***." in redact(error)
