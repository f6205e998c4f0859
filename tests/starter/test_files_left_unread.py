"""Files that `init`'s sources would pass over, or keep apart from their series."""

import pytest
import yaml


def days(name, *numbers):
    return {f"{name}_2026-01-{number:02}.csv": f"id,amount\n{number},1\n" for number in numbers}


def edit(newcomer, **settings):
    (newcomer.project.folder / "pipeline.yaml").write_text(yaml.safe_dump(newcomer.settings | settings))


def test_a_source_with_gaps_does_not_end_with_its_last_file(newcomer):
    newcomer.has(days("orders", 1, 2, 3, 4, 5) | days("refunds", 1, 3)).init()
    newcomer.run()

    newcomer.has(days("orders", 6) | days("refunds", 6))
    edit(newcomer, end="2026-01-06")
    newcomer.project.run()

    assert newcomer.project.query("select count(*) from refunds") == [(3,)]


def test_a_run_names_the_files_that_come_after_the_end_of_a_source(newcomer):
    newcomer.has(days("orders", 1, 2, 3, 4) | days("refunds", 1, 2)).init()
    assert newcomer.run()["warnings"] == []

    newcomer.has(days("refunds", 3, 4))

    assert newcomer.project.run()["warnings"] == [
        "refunds 2026-01-03..01-04: delivered after the source's `end`, 2026-01-02, so not read. "
        "Move or remove `end`, or take the files away."
    ]


def test_files_that_another_source_goes_on_with_are_not_named(newcomer):
    [source] = newcomer.has(days("orders", 1, 2, 3, 4)).init().values()
    edit(newcomer, sources={"orders": source | {"end": "2026-01-02"}, "new_orders": source | {"start": "2026-01-03"}})

    assert newcomer.project.run()["warnings"] == []


@pytest.mark.parametrize("name", ["orders_2026-01-02_v2.csv", "orders_2026-01-02 (1).csv", "ORDERS_2026-01-04.CSV"])
def test_a_file_that_may_replace_or_continue_a_series_is_pointed_out(newcomer, name):
    newcomer.has(days("orders", 1, 2, 3) | {name: "id,amount\n2,5\n"}).init()

    assert f"{name} is named like these files and has their columns, but is read by" in newcomer.unsettled


def test_another_table_beside_a_series_is_not(newcomer):
    other = {"orders_2026-01-02_lines.csv": "line,sku\n1,a\n"} | days("refunds", 1, 2)
    newcomer.has(days("orders", 1, 2, 3) | other).init()

    assert newcomer.unsettled == ""


def test_a_run_that_only_has_other_work_says_that_the_pipeline_has_ended(newcomer):
    newcomer.has(days("orders", 1, 2) | {"shops.csv": "id,city\n1,Rome\n"}).init()
    newcomer.run()

    newcomer.has(days("orders", 3) | {"shops.csv": "id,city\n1,Rome\n2,Oslo\n"})

    assert "The pipeline ends on 2026-01-02" in str(newcomer.project.run()["notes"])
