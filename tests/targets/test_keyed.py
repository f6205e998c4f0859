"""Keyed tables that are stored as segments, in every target."""

from datetime import date, timedelta

from tests.support.project import failed
from tests.support.shelf import query

MAY_1 = date(2025, 5, 1)


def set_up(project, target):
    source = {"path": "{date}.csv", "missing": "skip", "columns": {"id": "int", "code": "text"}}
    keyed = {"from": "feed", "key": "id"}
    models = {"newest": keyed | {"kind": "upsert"}, "history": keyed | {"kind": "scd2", "feed": "changes"}}
    project.configure(start=MAY_1, end=MAY_1 + timedelta(4), sources={"feed": source}, models=models, targets=[target])
    deliver(project, 0, dict.fromkeys(range(9), "a"))


def deliver(project, day, codes):
    project.write(f"{MAY_1 + timedelta(day)}.csv", "id,code\n" + "".join(f"{id_},{codes[id_]}\n" for id_ in codes))
    return project.run()


def test_new_days_and_their_rollbacks_reach_every_target(project, reader):
    def assert_loaded(changes):
        assert reader.rows("newest", "id, code") == sorted((dict.fromkeys(range(9), "a") | changes).items())
        fields = "sk, id, code, valid_from, valid_to, is_current, _version"
        assert reader.rows("history", fields) == project.query(f"select {fields} from history order by 1")

    set_up(project, reader.settings)
    first = deliver(project, 1, {1: "b", 10: "b"})
    assert_loaded({1: "b", 10: "b"})
    deliver(project, 2, {1: "c", 2: "c", 10: "c", 11: "c"})
    assert_loaded({1: "c", 2: "c", 10: "c", 11: "c"})

    project.rollback()
    assert_loaded({1: "b", 10: "b"})
    project.rollback(first["run_id"], force=True)
    assert_loaded({})


def test_postgres_is_sent_only_the_rows_that_change(project, postgres_url):
    set_up(project, {"type": "postgres", "database": postgres_url})
    before = set(query(postgres_url, "select id, xmin::text, _run_id from newest"))

    outcome = deliver(project, 1, {1: "b", 2: "a", 10: "b"})

    written = set(query(postgres_url, "select id, xmin::text, _run_id from newest")) - before
    assert {(id_, run_id) for id_, _, run_id in written} == {(1, outcome["run_id"]), (10, outcome["run_id"])}


def test_postgres_is_loaded_whole_after_an_edit_by_hand(project, postgres_url):
    set_up(project, {"type": "postgres", "database": postgres_url})
    query(postgres_url, "update newest set code = 'edited' where id = 5")

    deliver(project, 1, {1: "b"})

    assert query(postgres_url, "select id, code from newest where code <> 'a'") == [(1, "b")]


def test_a_changed_row_that_postgres_cannot_store_is_named_and_loaded_once_it_is_replaced(project, postgres_url):
    set_up(project, {"type": "postgres", "database": postgres_url})
    project.write("models/with_nul.sql", "select id, replace(code, '0', chr(0)) as code from feed")
    project.configure(
        models={"with_nul": "partitioned", "odd": {"kind": "upsert", "from": "with_nul", "key": "id"}},
        targets=[{"type": "postgres", "database": postgres_url, "tables": ["odd"]}],
    )
    project.run()

    [error] = failed(deliver(project, 1, {1: "0", 2: "b"})).values()
    assert "the column code holds a NUL character" in error

    assert failed(deliver(project, 2, {1: "c"})) == {}
    assert query(postgres_url, "select id, code from odd where code <> 'a' order by 1") == [(1, "c"), (2, "b")]
