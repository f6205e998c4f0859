import pytest

from partita.pipeline.loader import load_pipeline
from partita.pipeline.state_readers import state_readers

NEWEST = "from live qualify row_number() over (partition by id order by rev desc) = 1"


@pytest.mark.parametrize(
    ("code", "use"),
    [
        ("select sum(n) from live", "sums"),
        ("with a as (from live) select id, rank() over (order by sum(n)), max(rev) from a group by id", "sums"),
        ("select sum(n) from (from live qualify rank() over (order by n) < 9)", "sums"),
        ("def model(live): return live.groupby('id').agg({'n': 'sum'})", "sums"),
        (f"with a as ({NEWEST}) select sum(n) from a", "picks"),
        ("select sum(n) from (select distinct on (id) n from live order by id, rev desc)", "picks"),
        ("select sum(n) from (select arg_max(n, rev) n from live group by id)", "picks"),
        ("select sum(n) from live a where rev = (select max(rev) from live b where a.id = b.id)", "picks"),
        ("def model(live): return live.drop_duplicates('id', keep='last').sum()", "picks"),
        ("select sum(n) from latest where id in (select id from live)", None),
        ("select count(*) as changes from live", "counts"),
        ("def model(live): return live.groupby('id').size()", "counts"),
        ("select count(distinct id) from live", None),
        ("select max(rev) as freshness from live", None),
    ],
)
def test_a_model_sums_the_states_of_a_row_or_picks_one(project, code, use):
    source = {"database": "sqlite:///a.db", "table": "t", "capture": "changes", "cursor": "rev"}
    source["columns"] = dict.fromkeys(("id", "n", "rev"), "int")
    models = {"out": "full", "latest": {"kind": "upsert", "from": "live", "key": "id"}}
    project.configure(start="2025-05-01", sources={"live": source}, models=models)
    project.write("models/out.py" if code.startswith("def") else "models/out.sql", code)

    readers = state_readers(load_pipeline(project.folder), "live", "rev")

    assert readers == tuple(("out",) * (use == each) for each in ("sums", "picks", "counts"))
