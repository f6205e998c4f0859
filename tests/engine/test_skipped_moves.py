"""A skipped day keeps its published rows, so a key that has left it must not be published on another."""

from tests.support.shop import MAY_1, MAY_2, MAY_3


def test_skipping_the_day_that_a_key_has_left_does_not_count_it_twice(project):
    feed = {"path": "{date}.csv", "columns": {"id": "int", "sold": "date", "n": "int"}}
    models = {"orders": {"kind": "upsert", "from": "feed", "key": "id", "date_column": "sold"}, "daily": "partitioned"}
    project.configure(start=MAY_1, end=MAY_1, sources={"feed": feed}, models=models)
    project.write("models/daily.sql", "select id, n from orders")
    check = "{type: expect_column_values_to_be_between, kwargs: {column: n, min_value: 0}}"
    project.write("expectations/orders.yaml", f"expectations: [{check}]")
    project.write(f"{MAY_1}.csv", f"id,sold,n\n1,{MAY_1},1\n2,{MAY_1},2\n")
    project.run()
    project.configure(end=MAY_2)
    project.write(f"{MAY_2}.csv", f"id,sold,n\n2,{MAY_2},2\n3,{MAY_1},-3\n")
    project.run()

    project.skip("orders", MAY_1)
    outcome = project.run()

    assert project.query("select id from daily order by id") == [(1,), (2,)]
    assert "keys have moved" in outcome["failed"][0]["error"]

    project.configure(end=MAY_3)
    project.write(f"{MAY_3}.csv", f"id,sold,n\n3,{MAY_1},3\n")

    assert project.run()["failed"] == []
    assert project.query("select id, _partition::text from daily order by id") == [(1, MAY_1), (2, MAY_2), (3, MAY_1)]
