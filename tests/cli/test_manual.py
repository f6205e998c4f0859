import re
import shlex

import pytest

from tests.support.project import ROOT

FIX = "where status <> 'refunded'"
VARIES = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|[\d.]+ s$", re.MULTILINE)


def sessions(page):
    """Each command of the page's console blocks, with the output shown for it."""
    for block in re.findall(r"```console\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL):
        for step in re.split(r"^\$ partita ", block, flags=re.MULTILINE)[1:]:
            yield step.split("\n", 1)


def assert_shows(result, shown):
    """Ids and times aside. `...` stands for the lines that come first."""
    expected = VARIES.sub("X", shown.removeprefix("...\n")).strip().splitlines()
    warnings = VARIES.sub("X", result.err).splitlines()
    printed = VARIES.sub("X", result.out).splitlines()
    assert [line for line in expected if line.startswith("Warning")] == warnings
    expected = [line for line in expected if line not in warnings]
    assert printed[-len(expected) if shown.startswith("...") else 0 :] == expected


def test_the_reprocessing_page_shows_what_the_commands_print(partita, shop):
    (first, shown), *steps = sessions("reprocessing.md")
    assert_shows(partita(first), shown)
    documented_id, [run] = re.search(r"Run (\w+)", shown)[1], partita("history", "--json").json["runs"]
    shop.edit("models/daily_sales.sql", "from orders", f"from orders\n{FIX}")

    assert steps
    for command, shown in steps:
        assert_shows(partita(*shlex.split(command.replace(documented_id, run["run_id"]))), shown)


def test_the_branches_page_shows_what_the_commands_print(partita, fixed_shop, monkeypatch):
    monkeypatch.setenv("PARTITA_USER", "ada")
    steps = list(sessions("branches.md"))

    assert steps
    for command, shown in steps:
        assert_shows(partita(*shlex.split(command)), shown)


@pytest.mark.parametrize(
    ("edit", "command", "state", "revenue"),
    [
        (FIX, "run", "held", 1030000),
        ("", "run", "current", 1030000),
        ("where status = 'paid'", "reprocess", "current", 910000),
        (FIX, "rollback --last", "current", 910000),
        (FIX, "reprocess --select daily_sales+", "current", 910000),
    ],
)
def test_each_way_out_of_a_hold_does_what_the_page_says(partita, fixed_shop, edit, command, state, revenue):
    fixed_shop.reprocess()
    fixed_shop.rollback()
    fixed_shop.edit("models/daily_sales.sql", FIX, edit)

    assert partita(*command.split()).status == 0

    assert fixed_shop.states()["daily_sales/2026-01-10"] == state
    assert fixed_shop.query("select revenue from daily_sales order by order_date")[0] == (revenue,)


def test_the_reference_opens_with_real_output(partita, shop):
    [(command, shown)] = sessions("commands.md")

    assert_shows(partita(*command.replace("examples/shop", ".").split()), shown)
