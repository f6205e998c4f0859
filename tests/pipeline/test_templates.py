import pytest

from partita.core import limits
from partita.core.errors import UsageError


def words(table):
    return " ".join(table.sql.text.split())


def test_a_dbt_model_renders_with_its_vars_loops_and_macros(folder):
    folder.settings("vars: {statuses: [paid, refunded]}")
    folder.write("macros/a.sql", "{% macro total(s) %}{{ euros('amount') }} filter (status = '{{ s }}'){% endmacro %}")
    folder.write("macros/z/money.sql", "{% macro euros(c) %}sum({{ c }} / {{ var('cents', 100) }}){% endmacro %}")

    table = folder.model(
        """
        {# one column a status #}{% set statuses = var('statuses') %}
        select {% for s in statuses %}{{ total(s) }} as {{ s }}{% if not loop.last %}, {% endif %}{% endfor %}
        from {{ ref('ORDERS') }};
        """
    )

    assert table.inputs == ("orders",)
    assert words(table) == (
        "select sum(amount / 100) filter (status = 'paid') as paid, "
        "sum(amount / 100) filter (status = 'refunded') as refunded from \"orders\""
    )


def test_a_macro_may_return_a_value(folder):
    folder.write("macros/a.sql", "{% macro sizes() %}{{ return([1, 2]) }}{% endmacro %}")

    assert words(folder.model("select {{ sizes() | join(', ') }}")) == "select 1, 2"


def test_source_prefers_the_name_with_its_group(folder):
    folder.settings("  app_orders: {path: a.csv, columns: {id: int}}")

    table = folder.model("from {{ source('app', 'orders') }}, {{ source('app', 'products') }}")

    assert table.inputs == ("app_orders", "products")


def test_source_never_names_a_model(folder):
    folder.write("models/shop_orders.sql", "select 1")

    assert folder.model("from {{ source('shop', 'orders') }}").inputs == ("orders",)
    assert "no source named shop_orders" in folder.model_refusal("from {{ source('app', 'shop_orders') }}")


def test_one_model_cannot_change_a_var_for_the_next(folder):
    folder.settings("vars: {ids: [1]}")
    folder.write("models/a.sql", "{% do var('ids').append(2) %}select 1")

    assert words(folder.model("select {{ var('ids') }}")) == "select [1]"


def test_a_cte_may_take_the_name_of_the_table_that_it_wraps(folder):
    assert folder.model("with orders as (from {{ ref('orders') }}) from orders").inputs == ("orders",)


def test_a_ref_that_a_cte_would_capture_is_refused(folder):
    sql = "with orders as (from {{ ref('products') }})\nfrom {{ ref('orders') }}"

    assert "m.sql:2: a CTE named orders hides the table" in folder.model_refusal(sql)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ config(materialized='table') }} select 1", "m.sql:1: dbt's config is not supported\n  Remove it."),
        ("select 1\n{% if is_incremental() %}x{% endif %}", "m.sql:2: dbt's is_incremental is not supported"),
        ("from {{ this }}", "dbt's this is not supported"),
        ("select '{{ env_var('HOME') }}'", "dbt's env_var is not supported"),
        ("{{ adapter.quote('a') }}", "dbt's adapter is not supported"),
        ("{% if target.name == 'dev' %}{% endif %}", "dbt's target is not supported"),
        ("select {{ dbt_utils.star(ref('orders')) }}", "dbt's dbt_utils is not supported"),
        ("select {{ other_package.f() }}", "dbt packages are not supported"),
        ("{% snapshot s %}{% endsnapshot %}", "A snapshot is kind: scd2"),
        ("{% include 'x.sql' %}", "include and extends are not supported"),
        ("from {{ ref('package', 'orders') }}", "ref() with a package or a version is not supported"),
        ("select 1\nfrom {{ ref('ordres') }}", "m.sql:2: there is no table named ordres\n  Did you mean orders?"),
        ("select {{ var('rate') }}", "there is no var named rate"),
        ("select {{ rate }}", "'rate' is undefined"),
        ("select {{ [rate] }}", "'rate' is undefined"),
        ("select 1\n{% if %}", "m.sql:2: Jinja:"),
        ("select {{ 1 / 0 }}", "division by zero"),
        ("select {{ [1, 2] | random }}", "No filter named 'random'"),
        ("select '{{ ref }}'", "is a function"),
        ("select {{ ''.__class__ }}", "sandbox"),
        ("{{ exceptions.raise_compiler_error('no rate') }}", "m.sql:1: no rate"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "steps"),
        ("{% set s %}{% for a in range(99999) %}" + "x" * 50 + "{% endfor %}{% endset %}select 1", "larger than"),
        ("{% for a in range(9999) %}{{ 'x' * 9999 }}{% endfor %}", "larger than the limit"),
        ("{{ 'x' * 10 ** 12 }}", "larger than the limit"),
        ("{{ 9 ** (9 ** 9) }}", "larger than the limit"),
        ("{% set n = namespace(s='x') %}{% for a in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}", "larger than"),
        ("{% macro f() %}{% for a in range(99999) %}{{ 'x' * 99999 }}{% endfor %}{% endmacro %}{{ f() }}", "larger"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nested without end"),
        ("{% for a in range(3) %}\n{% endfor %}select now()", "m.sql, rendered line 4: now()"),
    ],
)
def test_a_template_that_cannot_work_says_why(folder, template, message):
    assert message in folder.model_refusal(template)


@pytest.mark.parametrize(
    "template",
    [
        "{% set r = range(99999) %}{% for a in r %}{% for b in r if false %}{% endfor %}{% endfor %}",
        "{% set l = [1] %}{% for a in l %}{% if l.append(1) %}{% endif %}{% endfor %}",
        "{% macro f(n) %}{% if n %}{% do [f(n - 1), f(n - 1)] %}{% endif %}{% endmacro %}{{ f(50) }}",
        "{% for a in range(99999) %}{% do range(99999) | sum %}{% endfor %}",
    ],
)
def test_every_way_to_repeat_counts_as_steps(folder, monkeypatch, template):
    monkeypatch.setattr(limits, "TEMPLATE_STEPS", 50_000)

    assert "m.sql:1: the template takes more than the limit of 50,000 steps" in folder.model_refusal(template)


def test_each_model_has_the_whole_limit_of_steps(folder, monkeypatch):
    monkeypatch.setattr(limits, "TEMPLATE_STEPS", 100)
    template = "{% for a in range(60) %}{% endfor %}select 1 as one"
    folder.write("models/other.sql", template)

    assert words(folder.model(template)) == "select 1 as one"
    assert "limit of 100 steps" in folder.model_refusal(template.replace("60", "101"))


def test_a_fault_in_a_macro_names_both_files(folder):
    folder.write("macros/a.sql", "{% macro f() %}\n{{ var('rate') }}{% endmacro %}")

    assert "macros/a.sql:2 (used by models/m.sql): there is no var" in folder.model_refusal("select {{ f() }}")


def test_two_macros_cannot_share_a_name(folder):
    for file in ("a", "b"):
        folder.write(f"macros/{file}.sql", "{% macro f() %}1{% endmacro %}")

    assert "macros/b.sql: the macro f is also in macros/a.sql" in folder.model_refusal("select {{ f() }}")


def test_a_number_in_a_var_is_written_as_it_was_given(folder):
    folder.settings("vars: {big: 12345678901234567.89, small: [0.00001]}")

    table = folder.model("select {{ var('big') }}, {{ var('small') }}, {{ var('small')[0] * 1e5 }}")

    assert words(table) == "select 12345678901234567.89, [0.00001], 1.0"


@pytest.mark.parametrize("template", ["9-{{ var('by') }}", "{{ less(var('by')) }}"])
def test_a_negative_value_cannot_start_a_comment(folder, template):
    folder.settings("vars: {by: -5}")
    folder.write("macros/a.sql", "{% macro less(n) %}9-{{ n }}{% endmacro %}")

    with pytest.raises(UsageError, match="-5 follows a minus sign"):
        folder.model(f"select {template}")
    assert words(folder.model("select 9 - {{ var('by') }}")) == "select 9 - -5"
