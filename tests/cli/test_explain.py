import hashlib
import subprocess

import pytest

PARTITIONED = {"kind": "partitioned"}


def stages(explanation):
    return [(stage["table"], stage["partition"]) for stage in explanation["chain"]]


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture
def lossy(feed):
    """On 01-05, 3,000 events have a kind that the lookup lacks. The aggregate has three rows on every day."""
    project = feed([4000, 9000, 6500, 5000, 9500, 4200, 8000, 7000], {"joined": PARTITIONED, "by_kind": PARTITIONED})
    project.write(
        "events/2025-01-05.csv", "id,kind\n" + "".join(f"{n},{n % 3 + 7 * (n < 3000)}\n" for n in range(9500))
    )
    project.write("models/kinds.sql", "select range as kind from range(3)")
    project.write("models/joined.sql", "select id, kind from events join kinds using (kind)")
    project.write("models/by_kind.sql", "select kind, count(*) as events from joined group by kind")
    project.write("models/total.sql", "select sum(events) as events from by_kind")
    project.run()
    return project


@pytest.mark.parametrize("asked", [("by_kind", "2025-01-05"), ("by_kind",), ("total",)])
def test_the_join_that_lost_rows_is_named_from_the_final_table(partita, lossy, asked):
    [departure] = partita("explain", *asked, "--json").json["departures"]

    assert (departure["table"], departure["partition"], departure["difference"]) == ("joined", "2025-01-05", -3000)
    assert "Unusual: joined/2025-01-05 lost 3,000 rows: 9,500 in and 6,500 out" in partita("explain", *asked).out
    assert partita("explain", "by_kind", "2025-01-04", "--json").json["departures"] == []


def test_the_chain_runs_from_the_delivered_file_through_each_model(partita, shop):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *arguments], check=True)
    commit = subprocess.run([*git, "rev-parse", "HEAD"], capture_output=True, text=True).stdout.strip()
    run_id, digest = shop.run()["run_id"], sha256(shop.folder / "data/orders/2026-01-10.csv")

    source, model = partita("explain", "daily_sales", "2026-01-10", "--json").json["chain"]

    assert [(each["path"], each["sha256"]) for each in source["deliveries"]] == [("data/orders/2026-01-10.csv", digest)]
    assert [model[key] for key in ("version", "run_id", "git_commit", "rows_in", "rows_out")] == [
        "v1",
        run_id,
        commit,
        4,
        1,
    ]
    assert [check["passed"] for check in source["checks"]] == [True] * 4
    text = partita("explain", "daily_sales", "2026-01-10").out
    assert all(fact in text for fact in (digest, commit, run_id, "4 in, 1 out"))


def test_lineage_is_what_was_read_and_not_todays_graph_or_data(partita, feed):
    project = feed([2, 3, 4], {"middle": PARTITIONED})
    project.write("models/middle.sql", "from events")
    project.write("models/total.sql", "select count(*) as n from middle")
    project.run()
    read = sha256(project.folder / "events/2025-01-02.csv")
    project.write("events/2025-01-02.csv", "id,kind\n9,9\n")
    project.run(select=("+middle",))
    project.write("models/total.sql", "select count(*) as n from events")

    explanation = partita("explain", "total", "--json").json

    assert [table for table, _ in stages(explanation)] == ["events"] * 3 + ["middle"] * 3 + ["total"]
    assert explanation["chain"][1]["deliveries"][0]["sha256"] == read
    assert [stage["published"] for stage in explanation["chain"][:3]] == [True, False, True]
    assert "another build is published now on 2025-01-02" in partita("explain", "total").out


@pytest.mark.parametrize(
    ("settings", "sql", "days"),
    [
        ({"lookback": 1, "date_column": "day"}, "select $date as day, count(*) as n from events", ["02", "03"]),
        ({"columns": {"n": "bigint"}}, "select count(*) + (select count(*) from last) as n from events", ["03"]),
    ],
)
def test_a_window_is_followed_and_a_models_own_past_is_not(partita, feed, settings, sql, days):
    project = feed([2, 3, 4], {"last": PARTITIONED | settings})
    project.write("models/last.sql", sql.replace("from last", 'from "last"'))
    project.run()

    explanation = partita("explain", "last", "2025-01-03", "--json").json

    assert stages(explanation) == [*(("events", f"2025-01-{day}") for day in days), ("last", "2025-01-03")]


def test_a_keyed_table_is_traced_to_every_day_of_its_feed(partita, feed):
    feed([2, 3, 4], {"latest": {"kind": "upsert", "from": "events", "key": ["id"]}}).run()

    assert len(stages(partita("explain", "latest", "--json").json)) == 4
    assert partita("explain", "latest").line("events, ") == "events, 3 days: 2025-01-01..2025-01-03 (source, v1)"
    assert partita("explain", "latest", "2025-01-01").status == 2


def test_earlier_builds_are_listed_with_what_became_of_them(partita, fixed_shop):
    fixed_shop.reprocess(dry_run=True)
    fix = fixed_shop.reprocess()["run_id"]

    changed, same = (partita("explain", "daily_sales", f"2026-01-1{n}", "--json").json for n in (0, 1))

    fates = [(build["version"], build["fate"], build["replaced_by"]) for build in changed["builds"]]
    assert fates == [("v2", "published", None), ("v2", "dry-run", None), ("v1", "replaced", fix)]
    assert [build["fate"] for build in same["builds"]] == ["verified", "dry-run", "published"]
    assert (same["chain"][-1]["version"], same["chain"][-1]["verified_by"]) == ("v1", "v2")


def test_rejected_rows_are_shown_with_line_and_reason(partita, feed):
    project = feed([1], bad_rows=5)
    project.write("events/2025-01-01.csv", "id,kind\n1,1\n2.5,1\n3,1\n")
    project.run()

    [row] = partita("explain", "events", "2025-01-01", "--json").json["chain"][0]["set_aside"]["rows"]

    assert (row["line"], "2.5" in row["reason"]) == (3, True)
    assert f"events/2025-01-01.csv:3: {row['reason']}" in partita("explain", "events", "2025-01-01").out


def test_a_waiting_day_shows_the_failure_upstream_and_the_build_that_is_still_served(partita, shop):
    shop.run()
    shop.edit("data/orders/2026-01-10.csv", "2026-01-10,2,", "2026-01-10,-2,")
    run_id = shop.run()["run_id"]

    explanation = partita("explain", "daily_sales", "2026-01-10", "--json").json

    assert (explanation["state"], explanation["failure"]["table"]) == ("waiting", "orders")
    assert explanation["blocked"]["deliveries"][0]["sha256"] == sha256(shop.folder / "data/orders/2026-01-10.csv")
    assert [(stage["published"], stage["state"]) for stage in explanation["chain"]] == [
        (True, "failed"),
        (True, "waiting"),
    ]
    assert f"Failed: orders/2026-01-10 in run {run_id}" in partita("explain", "daily_sales", "2026-01-10").out


def test_a_day_that_was_never_built_says_what_it_lacks(partita, feed):
    feed([None, 2]).run()

    result = partita("explain", "events", "2025-01-01")

    assert result.status == 0
    assert "Nothing of it is published." in result.out
    assert "no delivery at events/2025-01-01.csv" in result.out


def test_history_and_lineage_are_read_from_a_postgres_registry_too(partita, feed, postgres_url, monkeypatch):
    monkeypatch.setenv("PARTITA_REGISTRY_URL", postgres_url)
    project = feed([2, None, 4])
    project.write("models/total.sql", "select count(*) as n from events")
    run_id = project.run()["run_id"]
    project.skip("events", "2025-01-02")

    explanation, history = partita("explain", "total", "--json").json, partita("history", "--json").json

    assert stages(explanation) == [("events", "2025-01-01"), ("events", "2025-01-03"), ("total", None)]
    assert [(build["run_id"], build["fate"]) for build in explanation["builds"]] == [(run_id, "published")]
    assert [len(run["published"]) for run in history["runs"]] == [3]
    assert history["runs"][0]["started_at"].endswith("+00:00")
    assert [each["partition"] for each in explanation["decisions"] + history["decisions"]] == ["2025-01-02"] * 2


def test_status_and_explain_name_the_gap_under_a_full_model(partita, feed):
    project = feed([2, None, 3])
    project.write("models/total.sql", "select count(*) as n from events")
    project.run()

    for command in (["status", "--select", "total"], ["explain", "total"]):
        assert "built without events 2025-01-02" in partita(*command).out


def test_a_stale_partition_names_the_edit_and_the_file_at_its_root(partita, feed):
    project = feed([2, 2], {"kept": PARTITIONED})
    project.write("models/kept.sql", "select id\nfrom events")
    project.write("models/total.sql", "select count(*) as n from kept")
    project.run()
    project.edit("models/kept.sql", "from events", "from events where id > 0")
    project.write("events/2025-01-02.csv", "id,kind\n7,1\n")

    assert partita("explain", "total").out.splitlines()[1:5] == [
        "  kept was edited in models/kept.sql (v1 to v2)",
        "    -from events",
        "    +from events where id > 0",
        "  events/2025-01-02 has a changed file, events/2025-01-02.csv",
    ]
    [cause] = partita("explain", "kept", "2025-01-01", "--json").json["causes"]
    assert (cause["table"], cause["partition"]) == ("kept", None)
    assert partita("explain", "events", "2025-01-01", "--json").json["causes"] == []
