"""What partita reports is what happened, and one partition's failure is its own."""

from partita.inspect.explain import explain
from partita.sources import read
from tests.report.reading import section
from tests.support.project import as_day, failed
from tests.support.shop import MAY_1, MAY_2, MAY_4


def stages(shop, table, day):
    with shop.open() as workspace:
        return {stage["table"]: stage for stage in explain(workspace, table, day)["chain"]}


def test_counts_come_from_the_delivery_that_last_gave_the_rows(shop):
    shop.declare_orders(bad_rows=5)
    shop.deliver(MAY_1, "1,10,paid", "2,x,paid")
    shop.run()
    shop.deliver(MAY_1, "1,10,paid", "2,x,paid", "3,y,paid")

    shop.run()

    for table in ("orders", "daily"):
        stage = stages(shop, table, MAY_1)["orders"]
        assert (stage["rows_in"], stage["rows_dropped"], stage["rows_out"]) == (3, 2, 1)
        assert len(stage["set_aside"]["rows"]) == 2


def test_the_report_counts_the_delivery_that_last_gave_the_rows(shop):
    shop.declare_orders(bad_rows=5)
    shop.run()
    shop.deliver(MAY_1, "1,10,paid", "2,ten,paid")

    shop.run()

    summary = section(shop, "summary")
    assert "2 rows read, 1 rejected, 1 published" in summary
    assert f'orders/{MAY_1}.csv:3: amount is "ten"' in summary


def test_a_model_that_gives_the_same_rows_shows_its_new_input(shop):
    shop.deliver(MAY_1, "1,4,paid", "2,6,paid")

    shop.run()

    chain = stages(shop, "daily", MAY_1)
    assert (chain["daily"]["rows_in"], chain["lines"]["rows_out"], chain["lines"]["published"]) == (2, 2, True)


def test_an_atomic_run_that_published_nothing_does_not_warn_of_mixed_versions(shop):
    shop.edit("models/daily.sql", "sum(amount)", "if(count(*) > 1, error('no'), sum(amount) + 1)")

    outcome = shop.reprocess()

    assert list(failed(outcome)) == [f"daily/{MAY_2}"]
    assert "mixed" not in " ".join(outcome["warnings"])


def test_reprocess_does_not_call_absent_a_file_that_is_only_not_loaded(new_shop):
    new_shop.run(MAY_1)

    warnings = " ".join(new_shop.reprocess()["warnings"])

    assert "orders 2025-05-02..05-04: not loaded yet" in warnings and "no delivery" not in warnings


def test_a_capture_that_the_pipelines_end_rules_out_is_mentioned(project):
    source = {"path": "accounts.csv", "capture": "snapshot", "columns": {"id": "int"}}
    project.configure(start=MAY_1, end=MAY_2, sources={"accounts": source})
    project.write("accounts.csv", "id\n1\n")

    assert "accounts is not captured" in " ".join(project.run()["warnings"])


def test_a_model_can_be_replaced_by_a_source_and_back(shop):
    settings, code = (shop.folder / "pipeline.yaml").read_text(), (shop.folder / "models/lines.sql").read_text()
    (shop.folder / "models/lines.sql").unlink()
    source = {"path": "orders/{date}.csv", "columns": {"id": "int", "amount": "int"}}
    shop.configure(sources={"lines": source}, models={"daily": "partitioned"})
    shop.deliver(MAY_1, "1,11,paid")
    assert (shop.run()["failed"], shop.total()) == ([], 46)

    shop.write("pipeline.yaml", settings)
    shop.write("models/lines.sql", code)
    shop.run()
    assert (shop.reprocess()["failed"], shop.total(), shop.unsettled()) == ([], 46, {})


def test_an_unforeseen_error_fails_its_partition_alone(new_shop, monkeypatch):
    real_read = read.read

    def faulty(table, days, bench):
        if as_day(MAY_2) in [spec.period and spec.period.first_day for spec in days]:
            raise OverflowError("year 10000")
        return real_read(table, days, bench)

    monkeypatch.setattr(read, "read", faulty)

    errors = failed(new_shop.run())

    assert list(errors) == [f"orders/{MAY_2}"] and "OverflowError: year 10000" in errors[f"orders/{MAY_2}"]
    assert new_shop.states()[f"daily/{MAY_4}"] == "current"
