"""An upsert with a `date_column` keeps all its rows in an internal table, which no command may name."""

import re


def test_no_message_json_or_page_names_the_internal_table(partita, project):
    source = {"path": "orders/{date}.csv", "columns": {"id": "int", "due": "date", "n": "int"}}
    latest = {"kind": "upsert", "from": "orders", "key": "id", "date_column": "due"}
    project.configure(start="2025-01-01", end="2025-01-02", sources={"orders": source}, models={"latest": latest})
    project.write("models/total.sql", "select sum(n) as n from latest")
    for day in ("2025-01-01", "2025-01-02"):
        project.write(f"orders/{day}.csv", f"id,due,n\n{day[-1]},{day},1\n")
    shown = {}

    def show(*commands, status=0):
        for command in commands:
            result = partita(*command.split())
            assert result.status == status, (command, result)
            shown[len(shown), command] = result.out + result.err

    def look(*options):
        commands = ["status", "plan", "explain latest 2025-01-01", "explain total", "report"]
        show(*(" ".join([each, *options, form]) for each in commands for form in ("", "--json")))
        page = (project.folder / "report.html").read_text()
        shown[len(shown), "page"] = page

    def both(*commands):
        return [f"{command} {form}" for command in commands for form in ("", "--json")]

    show(*both("plan"), "run --json")
    project.configure(models={"latest": latest | {"order_by": "n"}})
    project.write("orders/2025-01-01.csv", "id,due,n\n1,2025-01-01,5\n")
    look()
    show(*both("reprocess --dry-run", "reprocess --branch b", "diff b", "branch list"), "diff b --format html")
    show("publish b --json", "run", "rollback --last")
    look()
    project.write("orders/2025-01-02.csv", "id,due,n\n,2025-01-02,1\n")
    show(*both("run", "reprocess --select latest+", "reprocess --select latest+ --branch c"), "publish c", status=1)
    look()
    show("close --through 2025-01-01 --reason x --json", "reopen --from 2025-01-01 --reason x")
    show(*both("check", "history", "verify --recompute", "gc --keep-days 0"))
    for path in project.folder.glob(".partita/store/builds/*/*"):
        path.write_bytes(b"damaged")
    show(*both("verify"), status=1)
    for path in project.folder.glob(".partita/quality/*"):
        shown[len(shown), path.name] = path.read_text()

    assert [
        (name, found) for name, text in shown.items() if (found := re.findall(r".{0,60}latest\.all.{0,40}", text))
    ] == []
