import pytest


@pytest.fixture
def run_id(fixed_shop):
    fixed_shop.edit("models/daily_sales.sql", "select order_date,", "select order_date, reverse('terces') as label,")
    return fixed_shop.reprocess()["run_id"][:8]


@pytest.mark.parametrize(
    ("options", "has_rows"),
    [
        ("", True),
        ("--format html", True),
        ("--rows 0", False),
        ("--format markdown", False),
        ("--json", False),
        ("--format markdown --rows 2", True),
        ("--json --rows 2", True),
    ],
)
def test_what_gets_posted_has_rows_only_when_asked(partita, run_id, options, has_rows):
    result = partita("diff", run_id, *options.split())

    assert (result.status, "910000" in result.out, "secret" in result.out) == (0, True, has_rows)


def test_reprocess_prints_rows_as_text_and_not_as_json(partita, fixed_shop):
    assert partita("reprocess", "--dry-run").line("+  2026-01-10") == "+ 2026-01-10 2026-01-10 3 910000"
    assert partita("reprocess", "--json").json["tables"][0]["samples"] == []


def test_exit_code_tells_whether_a_selected_table_changes(partita, run_id):
    assert partita("diff", run_id, "--exit-code").status == 1
    assert partita("diff", run_id, "--exit-code", "--select", "orders").status == 0


def test_output_takes_its_format_from_the_suffix_and_spares_other_files(partita, shop, run_id):
    assert partita("diff", run_id, "--output", "diff.html", "--json").json["tables"][0]["samples"] == []
    assert "<ins>secret</ins>" in (shop.folder / "diff.html").read_text()
    assert [partita("diff", run_id, "--output", name).status for name in ("a.txt", "a.txt", "pipeline.yaml")] == [
        0,
        0,
        2,
    ]


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["nothing"], "`partita reprocess --branch nothing` creates it"),
        (["abc123"], "`partita history`"),
        ([""], "`partita history`"),
        (["x", "--rows", "-1"], "Give 0 to"),
        (["x", "--format", "markdwn"], "Did you mean markdown?"),
    ],
)
def test_bad_input_gets_its_remedy(partita, shop, arguments, remedy):
    result = partita("diff", *arguments)

    assert (result.status, remedy in result.err) == (2, True)
