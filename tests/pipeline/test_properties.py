from dataclasses import replace

import pytest

from partita.core.errors import UsageError
from partita.pipeline.loader import load_pipeline
from partita.pipeline.spec import DataTest, DataTestKind
from partita.pipeline.stored_code import StoredTable, extras_digest, extras_of, with_stored_code
from tests.support.project import Project


@pytest.fixture
def shop(tmp_path):
    project = Project(tmp_path)
    orders = {"path": "orders/{date}.csv", "columns": {"id": "bigint", "status": "text"}}
    project.configure(start="2026-01-01", sources={"orders": orders}, vars={"states": ["a", "b"], "least": 3})
    project.write("models/sales.sql", "select * from orders")
    return project


def load(shop, text):
    shop.write("models/schema.yml", text)
    return load_pipeline(shop.folder)


def on_status(shop, test):
    text = f"models:\n- name: sales\n  columns:\n  - name: status\n    data_tests:\n    - {test}"
    return load(shop, text).tables["sales"].suite.data_tests


def test_a_singular_test_that_nothing_would_run_is_refused(shop):
    shop.write("tests/fixtures/orders.sql", "select 1 as id -- stands in for {{ ref('orders') }}")
    shop.write("tests/setup.sql", "create table scratch (id int)")
    load_pipeline(shop.folder)
    shop.write("tests/assert_paid.sql", "select * from {{ ref('sales') }} where status != 'paid'")

    with pytest.raises(UsageError, match=r"(?s)tests/assert_paid.sql.*expect_query_to_return_no_rows"):
        load_pipeline(shop.folder)


def test_descriptions_are_no_part_of_the_code(shop):
    before = load_pipeline(shop.folder).tables["sales"]
    shop.write("models/docs.md", "{% docs state %}\nWhere it stands.\n{% enddocs %}")

    text = "models: [{name: Sales, description: Sold, columns: [{name: Status, description: '{{ doc(\"state\") }}'}]}]"
    after = load(shop, text).tables["sales"]

    assert (after.description, after.column_descriptions) == ("Sold", {"status": "Where it stands."})
    assert (after.digest, extras_digest(after), extras_of(after)) == (
        before.digest,
        extras_digest(before),
        extras_of(before),
    )


@pytest.mark.parametrize(
    "written",
    [
        "accepted_values: {values: [a, b], severity: WARN, where: id > 3}",
        "accepted_values: {arguments: {values: [a, b]}, config: {severity: warn, where: id > 3, tags: [x]}}",
        "{test_name: accepted_values, values: [a, b], config: {severity: warn, where: id > 3}}",
        """accepted_values: {values: "{{ var('states') }}", severity: warn, where: "id > {{ var('least') }}"}""",
    ],
)
def test_each_style_of_a_test_reads_alike(shop, written):
    test = DataTest("accepted_values_sales_status", DataTestKind.ACCEPTED_VALUES, "models/schema.yml:6", "status")

    assert on_status(shop, written) == (replace(test, values=("'a'", "'b'"), severity="warn", where="id > 3"),)


@pytest.mark.parametrize("to", ["ref('orders')", "source('shop', 'orders')", "\"{{ ref('Orders') }}\"", "orders"])
def test_a_relationship_names_its_table(shop, to):
    [test] = on_status(shop, f"relationships:\n        field: id\n        to: {to}")

    assert (test.to, test.tables) == ("orders", ("orders",))


def test_a_disabled_test_is_left_out(shop):
    assert on_status(shop, "dbt_utils.at_least_one: {config: {enabled: false}}") == ()


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("dbt_utils.at_least_one", "the data test dbt_utils.at_least_one cannot be run"),
        ("accepted_values", "accepted_values needs values"),
        ("accepted_values: {values: []}", "values is not a list of values"),
        ("unique: {serverity: warn}", "unique takes no serverity"),
        ("unique: {severity: fatal}", "severity is fatal"),
        ("unique: {where: id >}", "unique_sales_status: "),
        ("unique: {where: now() > id}", "now() can give another result"),
        ("unique: {limit: few}", "limit is few"),
        ("relationships: {to: ref('nobody'), field: id}", "there is no table named nobody"),
    ],
)
def test_a_test_that_cannot_be_run_is_a_definition_error(shop, written, cause):
    with pytest.raises(UsageError) as raised:
        on_status(shop, written)

    assert raised.value.where == "models/schema.yml:6"
    assert cause in raised.value.cause


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model:\n- name: sales\n  tests: [unique]", "schema.yml:1: unknown key model"),
        ("models:\n- name: sale", "schema.yml:2: there is no table named sale"),
        ("models:\n- name: sales\n  columns:\n  - {name: id, test: [unique]}", "schema.yml:4: unknown key test"),
        ("models:\n- name: sales\n  tests: [unique]", "schema.yml:3: unique_sales has no column"),
        ("models:\n- name: sales\n- name: sales", "schema.yml:3: sales also has an entry at models/schema.yml:2"),
        ("sources:\n- name: a\n  tables:\n  - {name: b, tests: [unique]}", "schema.yml:4: there is no source named b"),
    ],
)
def test_a_slip_cannot_hide_a_test(shop, text, message):
    with pytest.raises(UsageError, match=message):
        load(shop, text)


@pytest.mark.parametrize("text", ["rates: {eur: 1.1}", "- 1\n- 2", "a: !ENV x\n---\nb: 1", "models: {depth: 3}", ""])
def test_yaml_of_another_kind_is_left_alone(shop, text):
    assert load(shop, text).tables["sales"].suite.digest == ""


def test_unit_tests_are_passed_on_with_their_line(shop):
    [entry] = load(shop, "version: 2\nunit_tests:\n- {name: one, model: sales}").unit_tests

    assert (entry.document.where(entry.place), entry.content["name"]) == ("models/schema.yml:3", "one")


def test_published_code_has_its_data_tests_and_the_folders_descriptions(shop):
    text = "sources: [{name: shop, tables: [{name: orders, description: Old, columns: [{name: id, tests: [unique]}]}]}]"
    published = load(shop, text).tables["orders"]
    own = load(shop, text.replace("Old", "New").replace("unique", "not_null"))

    stored = {"orders": StoredTable(published.definition, extras_of(published))}
    restored = with_stored_code(shop.folder, own, stored, ["orders"])[0].tables["orders"]

    assert extras_digest(own.tables["orders"]) != extras_digest(published)
    assert (restored.suite, restored.description) == (published.suite, "New")
