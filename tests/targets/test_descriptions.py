"""Descriptions of tables and columns are comments in the targets that have any."""

import duckdb
import pytest
import yaml

from tests.support.project import failed, published
from tests.support.shelf import MAY_1, ids, query
from tests.targets.test_iceberg import table_of
from tests.targets.test_ownership import correct, set_up

pytestmark = pytest.mark.parametrize("reader", ["duckdb", "postgres", "append", "iceberg"], indirect=True)
ODD = "It's 100% {0} \\ é\n\n'; DROP VIEW orders; --\n\nPublished by the partita pipeline other"


def comments(reader):
    """Of the table orders, and of its column id."""
    if reader.kind == "iceberg":
        table = table_of(reader.folder / "lake")
        return table.properties.get("comment"), table.schema().find_field("id", case_sensitive=False).doc
    if reader.url:
        name = "'orders_latest'::regclass" if reader.kind == "append" else "'orders'::regclass"
        return query(reader.url, f"SELECT obj_description({name}), col_description({name}, 1)")[0]
    with duckdb.connect(reader.folder / "warehouse.duckdb", read_only=True) as db:
        [(view,)] = db.sql("SELECT comment FROM duckdb_views() WHERE view_name = 'orders'").fetchall()
        [(column,)] = db.sql("SELECT comment FROM duckdb_columns() WHERE lower(column_name) = 'id'").fetchall()
    return view.rpartition("\n\n")[0] or None, column


def describe(project, table, column):
    entry = {"name": "orders", "description": table, "columns": [{"name": "ID", "description": column}]}
    project.write("models/schema.yml", yaml.safe_dump({"sources": [{"name": "shop", "tables": [entry]}]}))


def test_the_next_run_follows_an_edit_and_a_removal_without_building_or_loading_rows(project, reader):
    describe(set_up(project, reader.settings), "Orders", "Its number")
    project.run()
    assert failed(correct(project, 3)) == {}
    assert comments(reader) == ("Orders", "Its number")

    for texts in ((ODD, ODD), (None, None)):
        describe(project, *texts)
        outcome = project.run()
        assert (published(outcome), failed(outcome), comments(reader)) == ([], {}, texts)
        assert "loaded" not in str(outcome["notes"])

    assert reader.ids("orders") == [1, 3]
    assert [note for note in project.run()["notes"] if not note.startswith("The pipeline ends")] == []


def test_comments_survive_a_change_of_type_and_a_described_column_may_be_absent(shelf, reader):
    target = shelf.target(**reader.settings)
    shelf.descriptions["orders"] = {"": "Orders", "id": "Its number", "absent": "Not built yet"}
    shelf.publish("orders", MAY_1, ids(1))
    shelf.load(target)
    shelf.publish("orders", MAY_1, "SELECT 'one' AS ID")

    shelf.load(target)

    assert comments(reader) == ("Orders", "Its number")
