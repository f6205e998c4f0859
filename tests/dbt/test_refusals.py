"""What cannot be carried over, in a project that has the pipeline in its own folder."""

import pytest
import yaml

from partita import UsageError
from partita.pipeline.loader import load_pipeline
from tests.dbt.conftest import DbtProject
from tests.support.project import failed

pytestmark = pytest.mark.xdist_group("dbt refusals")
SECRET = "s3cr3t-9f8e7d6c"
EVENTS = "{{ source('app', 'events') }}"
BATCH = """{{ config(
    materialized='incremental', incremental_strategy='microbatch',
    event_time='day', batch_size='day', begin='2025-01-01'
) }}"""


def when_run(jinja):
    events = "{% set events = source('app', 'events') %}" if "~ events" in jinja else ""
    return f"{events}{{% if execute %}}{jinja}{{% endif %}} select 1 as one"


REFUSED = {
    "hooked": ("{{ config(post_hook='delete from {{ this }}') }} select 1 as one", "has a post-hook"),
    "exported": ("{{ config(materialized='external') }} select 1 as one", "custom materialization external"),
    "replaced": ("{{ config(materialized='materialized_view') }} select 1", "materialization materialized_view"),
    "clock": ("select current_date as day", "current_date can give another result"),
    "chance": ("select random() as number", "random() can give another result"),
    "started": ("select '{{ run_started_at.date() }}' as day", "uses run_started_at"),
    "today": ("select '{{ modules.datetime.date.today() }}' as day", "uses today()"),
    "drawn": ("select {{ [1, 2] | random }} as number", "uses the filter random"),
    "asked_time": (when_run("{% do run_query('select now()::date') %}"), "now() can give another result"),
    "pivoted": (
        when_run("{% do run_query('select distinct kind from ' ~ ref('events_view')) %}")
        + " from {{ ref('events_view') }}",
        "reads the rows of events_view",
    ),
    "only_when_built": (
        when_run("{% if flags.WHICH in ('run', 'build') %}{% do run_query('from ' ~ events) %}{% endif %}"),
        "reads the rows of app.events",
    ),
    "beside_columns": (
        when_run("{% do run_query('select kind from (describe ' ~ events ~ '), ' ~ events) %}"),
        "reads the rows of app.events",
    ),
    "through_no_ref": (
        "{% set codes = ref('without_ref') %}" + when_run("{% do run_query('from ' ~ codes) %}"),
        "without_ref names codes without ref()",
    ),
    "collated": ("select 'a' collate nocase as kind", "has a column with a collation"),
    "sum_without_ref": ("-- {{ ref('totals') }}\nselect n // 2 from main.totals", "names totals without ref()"),
    "alias_without_ref": ("-- {{ ref('aliased') }}\nfrom main.kinds", "names kinds without ref()"),
    "unnamed": (when_run("{% do run_query('select * from lake.raw.events') %}"), "there is no table named events"),
    "listed": (when_run("{% do run_query('from information_schema.tables') %}"), "information_schema.tables is not"),
    "looked_up": (when_run("{% do adapter.get_relation('dw', 'raw', 'old') %}"), "asks whether raw.old exists"),
    "described": (
        when_run("{% do adapter.get_columns_in_relation(this.replace_path(identifier='old')) %}"),
        "old exists",
    ),
    "attached": (when_run("{% do run_query(\"attach 'real.duckdb'\") %}"), "a macro runs ATTACH"),
    "starred": ("select {{ adapter.get_columns_in_relation(ref('wide')) | length }} as n", "needs the columns of wide"),
    "filed": ("from read_csv('events.csv')", "read_csv() reads from outside"),
    "dialect": ("select iff(true, 1, 2) as one", "iff does not exist"),
    "salted": ("select md5('{{ env_var(\"HASH_SECRET\") }}') as hashed", "holds the value of HASH_SECRET"),
    "unfiltered": (f"{BATCH} select day from {{{{ ref('batch').render() }}}}", "reads all of batch"),
    "computed": (f"{BATCH} select {{{{ model.batch.event_time_start.year if model.batch }}}} as day", "from the batch"),
}
OVERRIDES = ("create_table_as", "duckdb__create_view_as", "default__reset_csv_table", "snapshot_check_strategy")
PACKAGE_OVERRIDE = "default__get_create_table_as_sql"
HARMLESS = ("snowflake__create_table_as", "create_table_as_of", "get_batch_size")


def macros(*names):
    return "".join(f"{{% macro {name}() %}}{{{{ return(100) }}}}{{% endmacro %}}\n" for name in names)


FILES = {
    "macros/overrides.sql": macros(*OVERRIDES, *HARMLESS),
    "macros/schema.sql": "{% macro generate_schema_name(name, node) %}{{ name or target.schema }}{% endmacro %}",
    "macros/materializations.sql": "{% materialization materialized_view, default %}{% endmaterialization %}"
    "{% materialization test, adapter='duckdb' %}{% endmaterialization %}",
    "dbt_packages/tools/dbt_project.yml": "{name: tools}",
    "dbt_packages/tools/macros/tables.sql": macros(PACKAGE_OVERRIDE),
    "dbt_project.yml": "{name: odd, profile: odd, on-run-end: ['grant select on all to reader']}",
    "events.csv": "day,kind\n2025-01-01,a\n",
    "models/schema.yml": """
        sources:
          - name: app
            database: lake
            schema: raw
            tables:
              - {name: events, config: {meta: {external_location: events.csv}}}
              - {name: elsewhere}
        models:
          - name: events_view
            columns:
              - {name: day, data_tests: [{not_null: {name: recent, config: {where: day > current_date - 3}}}]}
    """,
    "models/events_view.sql": f"{{{{ config(event_time='day') }}}} from {EVENTS}",
    "models/batch.sql": f"{BATCH} from {{{{ ref('events_view') }}}}",
    "models/monthly.sql": BATCH.replace("size='day'", "size='month'")
    + "select '{{ model.batch.event_time_start if model.batch }}'::date as day, count(*) as n from {{ ref('batch') }}",
    "models/wide.sql": "pivot {{ ref('events_view') }} on kind using count(*)",
    "models/hourly.sql": BATCH.replace("size='day'", "size='hour'").replace("01-01", "01-01T10:30:00")
    + "select date_trunc('hour', day) as day, count(*) as n from {{ ref('moments') }} group by all",
    "models/moments.sql": "{{ config(event_time='day') }} select day + to_minutes(n) as day "
    "from {{ ref('events_view') }}, unnest([599, 600, 659, 660]) as minutes(n)",
    "models/ranked.sql": "select 'low'::enum('low', 'high') as rank from {{ ref('wide') }}",
    "models/totals.sql": "select sum(3) as n where 'a' collate nocase = 'A'",
    "models/aliased.sql": "{{ config(alias='kinds') }} select 1 as one",
    "models/kinds.sql": "{{ config(alias='sorts') }} select 2 as one",
    "models/below_clock.sql": "from {{ ref('clock') }}",
    "seeds/codes.csv": "code\n1\n",
    "seeds/quoted.csv": "id,name\n1,'a'\n2,'b'\n",
    "seeds/apostrophes.csv": "id,name\n1,O'Brien\n2,'s-Hertogenbosch\n",
    "models/without_ref.sql": "from main.codes",
    "models/remote.sql": "from {{ source('app', 'elsewhere') }}",
    **{f"models/{name}.sql": sql for name, (sql, _) in REFUSED.items()},
}


@pytest.fixture(scope="module")
def odd(tmp_path_factory, dbt):
    project = DbtProject(tmp_path_factory.mktemp("odd"), dbt)
    for name, text in FILES.items():
        project.write(name, text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HASH_SECRET", SECRET)
        project.found = project.init("pipeline")
        project.written = (project.folder / "pipeline.yaml").read_text()
        yield project


def excluding(odd, *, add=(), remove=()):
    settings = yaml.safe_load(odd.written)
    settings["dbt"]["exclude"] = [*(term for term in settings["dbt"]["exclude"] if term not in remove), *add]
    odd.configure(**settings)


def test_init_lists_all_of_it_by_name_and_with_the_reason(odd):
    reasons = {entry["exclude"].removesuffix("+"): entry["reason"] for entry in odd.found["left_out"]}
    expected = {name: reason for name, (_, reason) in REFUSED.items()} | {
        "on-run-end": "no hooks",
        "recent": "current_date",
        "quoted": "has values in single quotes",
        **{f"{name}.override": f"{name}: overrides a macro" for name in (*OVERRIDES, "materialization_test_duckdb")},
        f"{PACKAGE_OVERRIDE}.override": "dbt_packages/tools/macros/tables.sql",
    }

    assert reasons.keys() == expected.keys()
    assert {name: reasons[name] for name, reason in expected.items() if reason not in reasons[name]} == {}
    assert [entry["below"] for entry in odd.found["left_out"] if entry["below"]] == [["below_clock"]]
    assert [
        problem for problem in odd.found["problems"] if "app.elsewhere: the pipeline has no source" not in problem
    ] == []
    assert '#   table: "raw.elsewhere"' in odd.written
    assert "batch: reads events_view, built whole" in str(odd.found["notes"])


def test_any_command_lists_what_is_not_excluded(odd):
    excluding(odd, remove=["hooked", "chance", "clock+", "create_table_as.override"], add=["clock", "hoked"])

    with pytest.raises(UsageError) as raised:
        load_pipeline(odd.folder)

    assert [error.cause.partition(":")[0] for error in raised.value.errors] == [
        *("dbt.exclude", "create_table_as", "below_clock", "chance", "hooked", "app.elsewhere")
    ]


def test_a_model_that_names_an_excluded_one_without_ref_does_not_go_missing(odd):
    excluding(odd, add=["app.elsewhere+", "codes"])

    with pytest.raises(UsageError, match="without_ref reads codes, which the pipeline does not have"):
        load_pipeline(odd.folder)


def test_the_rest_is_built_and_no_secret_is_kept(odd):
    odd.starts()
    excluding(odd, remove=["hooked"], add=["app.elsewhere+", "hooked.hooks"])

    errors = failed(odd.run())

    assert list(errors) == ["ranked"]
    assert "column rank is ENUM('low', 'high'), which the models below would read as another type" in errors["ranked"]
    assert odd.query("select hour(day), n from hourly order by 1") == [(10, 2), (11, 1)]
    assert odd.query("select one, a, (select count(*) from batch) from hooked, wide") == [(1, 1, 1)]
    assert odd.query("select day::text, n from monthly") == [("2025-01-01", 1)]
    assert [path for path in odd.folder.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()] == []
    assert [path.name for path in odd.folder.glob("*.duckdb")] == ["partita.duckdb"]
    assert odd.starts() == []


def test_a_compile_error_names_each_model_and_init_writes_nothing(tmp_path, dbt):
    project = DbtProject(tmp_path, dbt)
    project.write("../broken/dbt_project.yml", "{name: broken, profile: broken}")
    for name in ("one", "two"):
        project.write(f"../broken/models/{name}.sql", f"select {{{{ var('{name}') }}}}")

    with pytest.raises(UsageError, match=r"(?s)one: dbt cannot compile it: Required var 'one'.*two: dbt cannot"):
        project.init("broken")

    assert list(project.folder.iterdir()) == []


def test_a_microbatch_model_that_needs_earlier_days_is_told_to_be_built_whole(tmp_path, dbt):
    project = DbtProject(tmp_path, dbt)
    project.write("dbt_project.yml", "{name: lagged, profile: lagged}")
    project.write("events.csv", "day,n\n2025-01-01,0\n2025-01-02,1\n2025-01-03,2\n")
    events = {"name": "events", "config": {"event_time": "day", "meta": {"external_location": "events.csv"}}}
    project.write("models/schema.yml", yaml.safe_dump({"sources": [{"name": "app", "tables": [events]}]}))
    project.write("models/lagged.sql", f"{BATCH} select day, lag(n) over (order by day) n from {EVENTS}")

    [problem] = project.init("pipeline")["problems"]
    assert "lagged: full" in problem
    assert "Remove the filter" not in problem

    for kind in {}, {"kind": "partitioned", "date_column": "day"}:
        project.configure(models={"lagged": {"lookback": 1, **kind}})
        with pytest.raises(UsageError, match=r"(?s)microbatch model.*lagged: full") as refusal:
            project.run()
        assert "lookback" in str(refusal.value) and "full model" not in str(refusal.value)

    project.configure(models={"lagged": "full"})
    assert failed(project.run()) == {}
    assert project.query("select n from lagged order by day") == [(None,), (0,), (1,)]
