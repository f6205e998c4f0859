import pytest

from partita import Pipeline
from partita.core.errors import PartitaError
from tests.support.git import commit
from tests.support.project import failed
from tests.support.shop import MAY_1, MAY_2, MAY_4, NOT_NEGATIVE

WITH_REFUNDS, WITHOUT_REFUNDS = 27, 20
"""The revenue of the day that the shop gains, by the published code and by the fix."""


def says(outcome, text):
    return any("the published code is used" in warning and text in warning for warning in outcome["warnings"])


def test_a_rolled_back_version_never_builds_a_new_day(shop):
    shop.edit("models/lines.sql", "amount * rate", "amount * rate * 100")
    shop.reprocess()
    rollback = shop.rollback()

    outcome = shop.gain_a_day()

    assert (outcome["failed"], shop.revenues()) == ([], [10, 15, 10, WITH_REFUNDS])
    assert says(outcome, f"v2 was rejected by the rollback {rollback['run_id']}")


def test_a_rollback_of_a_publish_takes_back_its_code_and_undoing_that_restores_it(shop):
    shop.fix_refunds()
    shop.on("fix").reprocess()
    shop.publish("fix")

    shop.rollback()
    assert (shop.revenues(), shop.states()[f"lines/{MAY_2}"]) == ([10, 15, 10], "held")

    shop.rollback()
    assert shop.gain_a_day()["warnings"] == []
    assert shop.revenues() == [10, 10, 10, WITHOUT_REFUNDS]


def test_a_rollback_does_not_remove_a_table_that_later_code_reads(shop):
    runs = []
    for name, read in ("first", "total"), ("second", "first"):
        shop.write(f"models/{name}.sql", f"select revenue from {read}")
        shop.on(name).reprocess()
        runs.append(shop.publish(name)["run_id"])

    with pytest.raises(PartitaError, match="would remove first, which second"):
        shop.rollback(runs[0])

    assert [shop.rollback(run_id)["failed"] for run_id in reversed(runs)] == [[], []]


@pytest.mark.parametrize("select", [(), ("reader",)], ids=["its input is deleted", "its input is not selected"])
def test_a_run_never_publishes_code_without_the_tables_that_it_reads(shop, select):
    commit(shop.folder.parent)
    if select:
        shop.write("models/sketch.sql", "select 1 as n")
        shop.write("models/reader.sql", "select n from sketch")
    else:
        (shop.folder / "models/lines.sql").unlink()
        shop.configure(models={"daily": "partitioned"})
        shop.edit("models/daily.sql", "lines", "orders")
    shop.run(select=select)

    assert (shop.gain_a_day(is_unattended=True)["failed"], shop.revenues()[-1]) == ([], WITH_REFUNDS)


def test_a_publish_that_changed_no_rows_is_what_the_next_rollback_undoes(shop):
    shop.edit("models/lines.sql", "orders, rates", "orders, rates where amount < 20")
    shop.on("cap").reprocess()
    assert shop.publish("cap")["published"] == []

    shop.rollback()
    shop.gain_a_day()

    assert shop.revenues() == [10, 15, 10, WITH_REFUNDS]


def test_a_folder_that_has_not_pulled_runs_the_published_fix_until_it_names_the_table(shop, checkout):
    colleague = checkout()
    colleague.fix_refunds()
    colleague.on("fix").reprocess()
    shop.publish("fix")

    assert says(shop.gain_a_day(), "v1 was replaced by the publish")
    assert says(shop.reprocess(select=("+daily",)), "v1 was replaced")
    assert says(Pipeline(shop.folder).status(), "v1 was replaced")
    assert shop.revenues() == [10, 10, 10, WITHOUT_REFUNDS]

    shop.reprocess(select=("lines+",))
    assert (shop.revenues(), shop.run()["warnings"]) == ([10, 15, 10, WITH_REFUNDS], [])


def test_a_published_suite_outlasts_the_folder_that_lacks_it(shop, checkout):
    colleague = checkout()
    colleague.expect("lines", {**NOT_NEGATIVE, "kwargs": {"column": "amount", "max_value": 15}})
    colleague.on("checks").reprocess()
    shop.publish("checks")

    assert list(failed(shop.gain_a_day())) == [f"lines/{MAY_4}"]


@pytest.mark.parametrize(
    ("committed", "unattended", "revenue"),
    [(False, True, WITH_REFUNDS), (True, True, WITHOUT_REFUNDS), (False, False, WITHOUT_REFUNDS)],
    ids=["a schedule leaves a draft alone", "a schedule runs what is committed", "a person runs a draft"],
)
def test_uncommitted_code(shop, committed, unattended, revenue):
    commit(shop.folder.parent)
    shop.fix_refunds()
    if committed:
        commit(shop.folder.parent)

    outcome = shop.gain_a_day(is_unattended=unattended)

    assert (shop.revenues()[-1], says(outcome, "draft")) == (revenue, revenue == WITH_REFUNDS)


@pytest.mark.parametrize(
    "edit",
    [
        lambda shop: shop.write("models/lines.sql", "select id, from from"),
        lambda shop: shop.write("models/sketch.sql", "select 1 / nothing as n from lines"),
        lambda shop: (shop.folder / "models/total.sql").unlink(),
        lambda shop: shop.configure(timezone="Asia/Tokyo"),
        lambda shop: shop.edit("pipeline.yaml", "amount: int", "amount: date"),
    ],
    ids=["half-written", "new", "deleted", "time zone", "source"],
)
def test_no_draft_disturbs_a_schedule(shop, edit):
    commit(shop.folder.parent)
    edit(shop)

    outcome = shop.gain_a_day(is_unattended=True)

    assert (outcome["failed"], len(outcome["warnings"])) == ([], 1)
    assert {entry["table"]: entry["version"] for entry in outcome["published"]} == dict.fromkeys(
        ["orders", "lines", "daily", "total"], "v1"
    )


@pytest.mark.parametrize("preview", [lambda shop: shop.reprocess(dry_run=True), lambda shop: shop.on("x").reprocess()])
def test_outside_git_code_that_was_only_previewed_is_a_draft(shop, preview):
    shop.fix_refunds()
    preview(shop)

    assert says(shop.gain_a_day(is_unattended=True), "draft")
    assert shop.revenues()[-1] == WITH_REFUNDS


def test_a_protected_pipeline_takes_code_only_by_publish(shop):
    shop.configure(protected=True)
    shop.run()
    shop.fix_refunds()
    shop.configure(protected=False)

    for outcome in (shop.gain_a_day(), shop.reprocess(select=("lines+",)), shop.run(MAY_2)):
        assert says(outcome, "protected")
    assert shop.revenues() == [10, 15, 10, WITH_REFUNDS]

    shop.on("fix").reprocess()
    shop.publish("fix")
    assert shop.revenues() == [10, 10, 10, WITHOUT_REFUNDS]
    shop.edit("models/total.sql", "sum(revenue)", "sum(revenue) + 1")
    assert (shop.run()["warnings"], shop.total()) == ([], 51)


def test_a_branch_that_ends_the_protection_says_so_and_it_can_be_turned_on_again(shop):
    for number, protected in enumerate([True, False, True]):
        shop.configure(protected=protected)
        outcomes = shop.on(f"b{number}").reprocess(), shop.publish(f"b{number}")
        assert [len(outcome["warnings"]) for outcome in outcomes] == [not protected] * 2
        assert shop.run()["warnings"] == []
    shop.fix_refunds()

    assert says(shop.gain_a_day(), "protected")


def test_a_table_that_a_publish_brought_in_can_be_removed_once_a_run_has_had_it(shop):
    file = shop.write("models/extra.sql", "select count(*) as n from lines")
    shop.on("add").reprocess()
    shop.publish("add")
    shop.run()
    file.unlink()

    shop.on("remove").reprocess()
    shop.publish("remove")

    assert "extra" not in shop.states()


def test_every_kind_of_table_runs_from_the_registry_as_it_did_from_the_folder(project):
    project.copy_example("star-schema").configure(protected=True)
    project.write("models/helpers/_rates.py", "RATE = 2\n")
    code = "import pandas as pd\nfrom ._rates import RATE\n\ndef model():\n    return pd.DataFrame({'n': [RATE]})\n"
    project.write("models/helpers/twice.py", code)
    assert project.run()["failed"] == []
    for file in [*project.folder.glob("models/**/*.*"), *project.folder.glob("expectations/*")]:
        file.unlink()

    outcome = project.reprocess(full_refresh=True)

    assert (outcome["failed"], outcome["published"], outcome["verified"]) == (
        [],
        [],
        sum(state == "current" for state in project.states().values()),
    )
    assert outcome["verified"] > 20


def test_the_registry_keeps_no_location_or_credential(project):
    source = {"url": "http://127.0.0.1:9/vendor-path/{date}", "headers": {"X-Key": "literal-token"}, "missing": "skip"}
    project.configure(start="2025-05-01", end="2025-05-01", sources={"feed": source | {"columns": {"id": "int"}}})

    project.reprocess()

    stored = b"".join(file.read_bytes() for file in project.folder.glob(".partita/registry.db*"))
    assert (b"partitioned" in stored, b"vendor-path" in stored, b"literal-token" in stored) == (True, False, False)


def test_a_rollback_brings_back_the_renamed_table_that_the_restored_code_reads(shop):
    (shop.folder / "models/lines.sql").rename(shop.folder / "models/items.sql")
    shop.edit("pipeline.yaml", "lines:", "items:")
    shop.edit("models/daily.sql", "sum(amount) as revenue from lines", "100 * sum(amount) as revenue from items")
    shop.reprocess()

    assert (shop.rollback()["failed"], shop.revenues()) == ([], [10, 15, 10])
    shop.gain_a_day()
    assert shop.revenues() == [10, 15, 10, WITH_REFUNDS]


@pytest.mark.parametrize("deployed_by", [None, "commit", "run"])
def test_a_schedule_leaves_a_draft_of_a_sources_function_alone(project, deployed_by):
    project.configure(start=MAY_1, end=MAY_1, sources={"sales": {"python": "feed:read", "columns": {"amount": "int"}}})
    project.write("feed.py", "def read(date):\n    return [{'amount': 1}]\n")
    commit(project.folder.parent)
    project.run()
    project.edit("feed.py", ": 1", ": 100")
    if deployed_by == "commit":
        commit(project.folder.parent)
    elif deployed_by == "run":
        project.run()
    project.configure(end=MAY_2)

    outcome = project.run(is_unattended=True)

    assert project.query("select max(amount) from sales") == [(100 if deployed_by else 1,)]
    assert any("draft" in warning for warning in outcome["warnings"]) == (deployed_by is None)
