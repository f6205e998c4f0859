"""A day of a partitioned upsert whose own day of the feed is missing."""

from tests.support.shop import MAY_1, MAY_2, MAY_3


def test_late_rows_do_not_pass_for_the_whole_day(project):
    feed = {"path": "{date}.csv", "columns": {"id": "int", "sold": "date"}}
    orders = {"kind": "upsert", "from": "feed", "key": "id", "date_column": "sold"}
    project.configure(start=MAY_1, end=MAY_3, sources={"feed": feed}, models={"orders": orders})
    project.write(f"{MAY_1}.csv", f"id,sold\n1,{MAY_1}\n")
    project.write(f"{MAY_3}.csv", f"id,sold\n3,{MAY_3}\n20,{MAY_2}\n")

    project.run()

    assert project.states()[f"orders/{MAY_2}"] == "waiting"
    assert project.query("select id from orders order by id") == [(1,), (3,)]

    project.write(f"{MAY_2}.csv", f"id,sold\n2,{MAY_2}\n")
    project.run()

    assert project.query("select id from orders order by id") == [(1,), (2,), (3,), (20,)]
