import duckdb
import pytest

ROWS = 800_000
NOTES = "(select id, md5(id::text) || repeat('x', 96) as note from events)"
"""About 120 MB."""


@pytest.mark.parametrize(
    ("model", "rows", "spills"),
    [
        pytest.param(f"from {NOTES} order by note", ROWS, True, id="sort"),
        pytest.param(f"select min(id) as id, note from {NOTES} group by note", ROWS, True, id="group"),
        pytest.param(f"from {NOTES} where id < 10 order by note", 10, False, id="small"),
    ],
)
def test_an_unpartitioned_model_spills_if_it_outgrows_the_memory_limit(new_books, monkeypatch, model, rows, spills):
    monkeypatch.setenv("PARTITA_MEMORY_LIMIT", "100MB")
    books = new_books()
    duckdb.sql(f"copy (select range as id from range({ROWS})) to '{books.folder}/events.parquet'")
    orders = {"path": "orders/{date}.csv", "columns": {"id": "int", "amount": "int"}}
    books.configure(sources={"orders": orders, "events": {"path": "events.parquet", "columns": {"id": "bigint"}}})
    books.write("models/large.sql", model)

    run = books.start("run", select=("+large",), stop_at=["rename .*/builds/large/"]).stopped()
    # DuckDB makes this folder when it first spills.
    spilled = list(books.folder.glob(".partita/store/scratch/spill-*"))
    run.resume().succeed()

    assert bool(spilled) == spills
    assert books.query("select count(*), sum(id) from large") == [(rows, sum(range(rows)))]
    assert list(books.folder.glob(".partita/store/scratch/*")) == []
