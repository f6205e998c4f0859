import pytest
from markdown_it import MarkdownIt

from partita.reports.diff.markdown import diff_comment
from partita.reports.diff.samples import cell_texts


@pytest.mark.parametrize("copies", [1, 20, 2000])
def test_markdown_fits_a_comment_and_its_values_stay_text(shop, copies):
    shop.edit("models/lines.sql", "status,", "'```' || chr(10) || '<img src=x> é' as status,")
    outcome = shop.reprocess(sample_rows=5)
    [table], [change] = outcome["tables"], outcome["changes"][:1]
    table["samples"] *= 2000 // copies
    change["code_diff"] += "\n+```\n+<img src=x>" * (20_000 // copies)
    names = [{"table": f"t{number}"} for number in range(copies)]
    parts = {"tables": [table], "changes": [change], "diff": outcome["diff"]}

    text = diff_comment({key: [each | name for name in names for each in part] for key, part in parts.items()})

    html = MarkdownIt("commonmark").enable("table").render(text)
    assert 30_000 < len(text.encode()) < 65_536
    assert "<img" not in html
    assert "<h3>t0 (v1 -&gt; v2): 4 days change</h3>" in html
    assert html.splitlines()[-1].startswith("<p>Shortened to fit a comment.")


@pytest.mark.parametrize(
    ("before", "after"),
    [(None, "NULL"), ("", " "), ("a", "a "), ("x" * 99 + "a", "x" * 99 + "b"), ("x" * 40, "x" * 41)],
)
def test_values_that_differ_look_different(before, after):
    old, new = cell_texts("v", {"v": before}, {"v": after}, 40)

    assert old.strip() != new.strip()
