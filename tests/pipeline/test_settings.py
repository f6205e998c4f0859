import subprocess
import sys

import duckdb
import pytest

from partita.core.errors import UsageError
from partita.pipeline.column_types import COMMON_TYPES, normalise_type
from partita.pipeline.loader import read_settings
from partita.pipeline.spec import Kind

ID = "columns: {id: int}"
UPSERT = "models:\n  latest: {kind: upsert, from: orders, key: id"
SCD2 = "models:\n  history: {kind: scd2, from: orders, key: id"


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("timezon: UTC", "pipeline.yaml:10: unknown key timezon\n  Did you mean timezone?"),
        ("    nuls: x", "pipeline.yaml:10: sources.products: unknown key nuls\n  Did you mean nulls?"),
        ("name: again", "pipeline.yaml:10: the key name is also on line 1"),
        ("timezone: rome", "Did you mean Europe/Rome?"),
        ("timezone: localtime", "no time zone named localtime"),
        ("timezone: Europe", "no time zone named Europe"),
        ("end: 2026-01-09", "pipeline.yaml:10: end 2026-01-09 is before start 2026-01-10"),
        ("end: 2026-02-30", "2026-02-30 is not a day"),
        ("end: 86400", "86400 is not a day"),
        ("schedule: daily", "not a cron line"),
        ("schedule: */5 * * * *", "quotes"),
        ("vars: {country: NO}", 'Write true or false, or "NO" in quotes'),
        ("vars:\n  rate: ${RATE}", "pipeline.yaml:11: vars.rate reads the environment"),
        ("vars: !!python/object/apply:os.getcwd []", "tag"),
        ("---\nname: other", "second YAML document"),
        ("end:\xa02026-01-11\nvars: {}", "Line 10 has a no-break space"),
        ("\tend: 2026-01-11", "not valid YAML"),
        ("    missing: skipp", "sources.products.missing cannot be 'skipp'\n  Did you mean skip?"),
        ("    bad_rows: -1", "bad_rows must be greater than or equal to 0"),
        ("    bad_rows: 1.5", "bad_rows must be a whole number"),
        ("    encoding: hex", "no encoding named hex"),
        ("    url: https://example.org", "it has both path and url"),
        ("    query: select 1", "query means nothing for this path source"),
        ("    date_column: dya", "sources.products.date_column: there is no column of products named dya"),
        ("    date_column: id", "date_column id is INTEGER"),
        ("    capture: changes", "needs a cursor"),
        ("    cursor: id", "cursor means nothing without capture: changes"),
        (f"  s: {{{ID}}}", "nothing says where its rows come from"),
        ("  s: {path: a.csv}", "pipeline.yaml:10: sources.s.columns is missing"),
        ("  s: {path: a.csv, columns: [id]}", "sources.s.columns must be a mapping"),
        ("  s: {path: a.csv, columns: {id: }}", "sources.s.columns.id.type is missing"),
        ("  s: {path: a.csv, columns: {id: bigitn}}", "'bigitn' is not a DuckDB type\n  Did you mean bigint?"),
        ("  s: {path: a.csv, columns: {id: decimal(40,2)}}", "at most 38 digits"),
        ("  s: {path: a.csv, columns: {id: interval}}", "a source cannot read id as INTERVAL"),
        ("  s: {path: a.csv, columns: {id: int, ID: int}}", "id and ID differ only in case"),
        ("  s: {path: a.csv, columns: {_Version: int}}", "_Version is reserved"),
        (f"  s: {{path: '{{day}}.csv', {ID}}}", "{day} in path is not understood"),
        (f"  s: {{path: '{{{{ ds }}}}.csv', {ID}}}", "{{ ds }} in path is not understood"),
        (f"  s: {{path: '{{date}}.csv', capture: snapshot, {ID}}}", "both capture and {date} in path"),
        (f"  s: {{database: 'sqlite://', {ID}}}", "either table or query"),
        (f"  s: {{url: u, paging: links, {ID}}}", "Write link, none, {page: PARAM}"),
        (f"  s: {{url: u, paging: {{page: p, param: next}}, {ID}}}", "exactly one way of paging"),
        (f"  s: {{python: feed.py, {ID}}}", "Write module:function"),
        (f"  ../s: {{path: a.csv, {ID}}}", "cannot be the name of a table"),
        (f"  ORDERS: {{path: a.csv, {ID}}}", "the table orders is already defined in pipeline.yaml:4"),
        ("models: {m: partitioned}", "there is no file m.sql or m.py"),
        ("models: {m: {kind: partitioned, lookback: 6}}", "lookback needs a date_column"),
        ("models: {m: {order_by: id}}", "order_by means nothing for this full model"),
        ("models: {m: {key: [id, ID]}}", "key names a column twice"),
        ("models: {m: {kind: upsert, from: orders}}", "upsert needs a key"),
        ("models: {m: {kind: upsert, from: order, key: id}}", "Did you mean orders?"),
        ("models: {m: {kind: upsert, from: products, key: id}}", "from must name a partitioned table"),
        ("models: {m: {kind: upsert, from: m, key: id}}", "cannot be fed from itself"),
        (UPSERT + ", order_by: amuont}", "pipeline.yaml:11: models.latest.order_by: there is no column of orders"),
        (UPSERT + ", feed: changes}", "feed means nothing for this upsert model"),
        (SCD2 + "}", "scd2 needs a feed"),
        (SCD2 + ", feed: snapshot, deleted: status}", "deleted means nothing without feed: changes"),
        (SCD2 + ", feed: changes, track: [staus]}", "Did you mean status?"),
        (SCD2 + ", feed: changes, effective: status}", "effective status is VARCHAR"),
        ("targets: [parquet]", "a parquet target needs a path"),
        ("targets: [{type: duckdb, mode: append}]", "mode means nothing for this duckdb target"),
        ("targets: [{type: duckdb, tables: [order]}]", "Did you mean orders?"),
        ("targets:\n- duckdb\n- {type: parquet, path: ./warehouse.duckdb}", "pipeline.yaml:12: this target writes to"),
    ],
)
def test_a_wrong_setting_is_named_with_its_line_and_remedy(folder, more, message):
    folder.settings(more)

    assert message in folder.refusal()


def test_two_postgres_targets_share_a_schema_only_for_different_tables(folder):
    target = "{type: postgres, database: d, mode: %s, tables: [%s]}"
    folder.settings(f"targets: [{target % ('overwrite', 'products')}, {target % ('append', 'ORDERS')}]")
    assert [target.tables for target in folder.load().targets] == [("products",), ("orders",)]

    folder.edit("pipeline.yaml", "ORDERS", "products")

    assert "writes to the same place" in folder.refusal()


def test_a_misplaced_password_is_not_repeated(folder):
    folder.settings("targets: [{type: postgres, database: [hunter22]}]")

    assert "hunter22" not in folder.refusal()


def test_yaml_changes_no_name_or_marker(folder):
    folder.settings(
        """\
  2024:
    path: a.xlsx
    sheet: 2024.10
    nulls: [NULL, ~, -999, 0.0, 007, no, 2026-01-01, ""]
    allow_empty: yes
    columns: {no: int, on: text, null: text, 1.50: decimal(12,2), net: decimal(12,2), p: {type: numeric(9, 3)}}
"""
    )

    source = folder.load().tables["2024"].source

    assert (source.sheet, source.allow_empty) == ("2024.10", True)
    assert source.nulls == ("NULL", "~", "-999", "0.0", "007", "no", "2026-01-01", "")
    assert list(source.columns) == ["no", "on", "null", "1.50", "net", "p"]
    assert [column.type for column in source.columns.values()][3:] == ["DECIMAL(12,2)"] * 2 + ["DECIMAL(9,3)"]


def test_vars_are_numbers_and_truth_values_only_where_that_is_plain(folder):
    folder.settings("vars: {a: 2, b: 0.5, c: false, d: 007, e: 12:30, f: '3', g: null, h: [2026-01-10]}")

    values = read_settings(folder.path).vars.values()

    assert repr(list(values)) == "[2, 0.5, False, '007', '12:30', '3', None, ['2026-01-10']]"


def test_anchors_and_merges_share_settings(folder):
    folder.settings("  a: &a {path: a.csv, nulls: NULL, columns: {id: int}}\n  b: {<<: *a, path: b.csv}")

    source = folder.load().tables["b"].source

    assert (source.path, source.nulls, list(source.columns)) == ("b.csv", ("NULL",), ["id"])


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("vars:\n  a0: &a0 [x]\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "aliases"),
        ("vars:\n  a0: &a0 [x]\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(900)), "nested deeper"),
        ("vars: &a {b: *a}", "names no anchor above it"),
        ("vars: " + "[" * 150 + "]" * 150, "nested deeper"),
        ("# " + "x" * 5 * 2**20, "larger than the limit of 4 MiB"),
    ],
    ids=["wide aliases", "deep aliases", "alias of itself", "deep", "large"],
)
def test_a_file_past_the_limits_is_refused(folder, more, message):
    folder.settings(more)

    assert message in folder.refusal()


def test_a_file_saved_on_windows_is_read_and_another_encoding_is_refused(folder):
    path, before = folder.path / "pipeline.yaml", folder.load()
    text = path.read_text() + "# caffè\n"

    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert folder.load() == before

    for encoding in ("cp1252", "utf-16"):
        path.write_text(text, encoding=encoding)
        assert "pipeline.yaml: is not UTF-8 text" in folder.refusal()


def test_a_pipelines_name_is_the_same_however_its_accents_are_saved(folder):
    folder.edit("pipeline.yaml", "shop", "cafe\u0301")

    assert folder.load().name == "caf\u00e9"


def test_a_folder_with_no_pipeline_says_how_to_get_one(tmp_path):
    with pytest.raises(UsageError, match="partita init"):
        read_settings(tmp_path / "absent")


def test_types_are_spelled_as_duckdb_prints_them():
    spellings = [*COMMON_TYPES, "Decimal (12, 2)", "varchar(20)", "int[]", "struct(Name text)", "timestamp_ns"]

    assert [normalise_type(text) for text in spellings] == [str(duckdb.sqltype(text)) for text in spellings]


@pytest.mark.parametrize(
    ("keys", "is_partitioned"),
    [
        ("path: '{date:%Y/%m/%d}/*.csv'", True),
        ("path: '${date}/all.csv'", False),
        ("path: 'a {copy}/all.csv'", False),
        ("path: a.csv, date_column: DAY", True),
        ("url: 'https://example.org/?before={next_date}', paging: link", True),
        ("database: d, table: t", False),
        ("database: d, table: t, capture: snapshot", True),
        ("database: d, query: 'select * from t where day >= :start'", True),
        ("database: d, query: \"select ':start', x::end from t -- :end\"", False),
        ("python: json:loads", True),
    ],
)
def test_a_source_is_partitioned_if_something_gives_its_rows_a_day(folder, keys, is_partitioned):
    folder.settings(f"  s: {{{keys}, columns: {{day: date}}}}")

    assert folder.load().tables["s"].is_partitioned is is_partitioned


def test_the_environment_is_named_but_not_read(folder, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter22")
    folder.settings(
        f"  s: {{url: '${{API}}/a', headers: {{Authorization: 'Bearer ${{TOKEN}}'}}, {ID}}}\n"
        "targets: [{type: postgres, database: '${WAREHOUSE}'}]"
    )

    pipeline = folder.load()

    assert pipeline.variables == ("API", "TOKEN", "WAREHOUSE")
    assert "hunter22" not in repr(pipeline)


def test_an_upsert_with_a_date_column_is_a_hidden_whole_and_its_days(folder):
    folder.settings(UPSERT + ", order_by: [AMOUNT, _partition], date_column: day}")
    folder.write("expectations/latest.yaml", "expectations: [{type: expect_schema_to_be_unchanged}]")

    whole, split = (folder.load().tables[name] for name in ("latest.all", "latest"))

    assert (whole.kind, whole.is_partitioned, whole.inputs, whole.suite.checks) == (Kind.UPSERT, False, ("orders",), ())
    assert (split.kind, split.is_partitioned, split.inputs, len(split.suite.checks)) == (
        Kind.SPLIT,
        True,
        ("latest.all",),
        1,
    )
    assert (split.model.key, split.model.order_by) == (("id",), ("amount", "_partition"))


def test_a_plain_pipeline_loads_without_the_heavy_libraries(folder):
    folder.write("models/m.sql", "from orders")
    folder.edit("pipeline.yaml", '"text[]"', "text")
    script = f"""
import pathlib, sys
from partita.pipeline import loader
for read in loader.read_settings, loader.load_pipeline:
    read(pathlib.Path({str(folder.path)!r}))
    print(*sorted({{"sqlglot", "jinja2", "duckdb", "pandas"}} & sys.modules.keys()))
"""

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\nsqlglot\n"
