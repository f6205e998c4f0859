"""A model that changes its `every` or `kind` while its input loses rows."""

import pytest

from tests.support.project import failed

DAYS = ["2025-03-20", "2025-04-20"]
MONTHLY, WEEKLY, WHOLE = ({"kind": "partitioned", "every": "month"}, {"kind": "partitioned", "every": "week"}, "full")


@pytest.mark.parametrize("lost", [1, 2])
@pytest.mark.parametrize(("old", "new"), [(MONTHLY, WEEKLY), (WHOLE, MONTHLY), (MONTHLY, WHOLE)], ids=str)
def test_reprocess_withdraws_the_old_form_of_rows_that_have_gone(project, old, new, lost):
    sources = {"sales": {"path": "{date}.csv", "missing": "skip", "columns": {"n": "int"}}}
    project.configure(start="2025-03-01", end="2025-04-30", sources=sources, models={"out": old})
    project.write("models/out.sql", "select n from sales")
    for day in DAYS:
        project.write(f"{day}.csv", "n\n5\n")
    project.run()
    project.configure(models={"out": new})
    for day in DAYS[:lost]:
        (project.folder / f"{day}.csv").unlink()
        project.accept("sales", day)
    project.run(select=("sales",))

    assert failed(project.reprocess()) == {}

    with project.open() as workspace:
        builds = workspace.registry.snapshot(workspace.pipeline.tables).tables["out"].published().values()
    assert [build.file.rows for build in builds] == [1] * (2 - lost)
    assert project.reprocess()["published"] == []
