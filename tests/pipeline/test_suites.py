import json

import pytest

NOT_NULL = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "id"}}


def write(folder, *checks, table="orders", **keys):
    folder.write(f"expectations/{table}.json", json.dumps({"expectations": checks, **keys}))


def suite(folder, *checks, **keys):
    write(folder, *checks, **keys)
    return folder.load().tables["orders"].suite


def query(sql):
    return {"type": "expect_query_to_return_no_rows", "kwargs": {"query": sql}}


def test_ids_and_remarks_do_not_make_a_table_unchecked(folder):
    saved = NOT_NULL | {"id": "4f", "meta": {"by": "ops"}, "notes": "why", "severity": "critical"}
    plain = suite(folder, NOT_NULL).digest

    assert suite(folder, saved, name="orders", id=None, meta={"great_expectations_version": "1.25"}).digest == plain
    assert suite(folder, NOT_NULL | {"severity": "warning"}).digest != plain
    assert suite(folder, NOT_NULL | {"kwargs": {"column": "day"}}).digest != plain
    assert suite(folder).digest == ""


def test_a_yaml_suite_keeps_its_values_as_written(folder):
    kwargs = "{column: 2024, set: [NO, 007, 1, 0.5]}"
    folder.write("expectations/orders.yml", f"expectations: [{{type: expect_column_to_exist, kwargs: {kwargs}}}]")

    [check] = folder.load().tables["orders"].suite.checks

    assert check == {"type": "expect_column_to_exist", "kwargs": {"column": "2024", "set": ["NO", "007", 1, 0.5]}}


@pytest.mark.parametrize(
    "check",
    [
        {"type": "expect_column_values_to_exist_in", "kwargs": {"column": "id", "table": "PRODUCTS", "key": "id"}},
        query("from orders anti join products using (id) where day = $date;"),
    ],
)
def test_a_table_that_a_check_names_is_built_first(folder, check):
    assert suite(folder, check).tables == ("products",)
    assert list(folder.load().tables) == ["products", "orders"]


@pytest.mark.parametrize(
    ("check", "days"),
    [
        (NOT_NULL, 0),
        ({"type": "expect_schema_to_be_unchanged"}, 1),
        ({"type": "expect_row_count_to_be_near_recent"}, 7),
        ({"type": "expect_row_count_to_be_near_recent", "kwargs": {"days": 28}}, 28),
    ],
)
def test_a_suite_says_how_far_back_it_looks(folder, check, days):
    assert suite(folder, NOT_NULL, check).periods_back == days


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (NOT_NULL | {"severty": "warning"}, "orders.json:1 (check 1): unknown key severty"),
        ({"kwargs": {}}, "a check must have a type"),
        (NOT_NULL | {"kwargs": {"mostly": float("nan")}}, "holds NaN"),
        ("not_null", "a check must have a type"),
        (query("from prodcts"), "(check 1), query line 1: there is no table named prodcts"),
        (query("from orders where day > today()"), "today() can give another result"),
        (query("from m"), "expectations/orders.json: these tables need each other in a cycle"),
    ],
)
def test_a_check_that_is_written_wrongly_is_named(folder, check, message):
    write(folder, check)

    assert message in folder.model_refusal("from orders")


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("order.json", "{}", "there is no table named order\n  Did you mean orders?"),
        ("orders.yaml", "expectations: []", "orders also has the suite expectations/orders.json"),
        ("orders.json", '{"expectation": []}', "has no list named expectations"),
        ("orders.json", '{"expectations": [\n{},]}', "orders.json:2: is not valid JSON"),
        ("orders.json", '{"expectations": [], "expectations": []}', "appears twice"),
        pytest.param("orders.json", "[" * 1_000_000, "nested too deeply", id="deep"),
    ],
    ids=lambda value: value[:30],
)
def test_a_suite_is_never_left_out_in_silence(folder, file, text, message):
    write(folder, NOT_NULL)

    folder.write(f"expectations/{file}", text)

    assert message in folder.refusal()
