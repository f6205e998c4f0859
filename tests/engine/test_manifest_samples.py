import yaml


def test_a_manifest_has_no_rows_of_a_table_that_a_check_reads(project):
    sources = {"people": {"path": "people.csv", "columns": {"email": "text"}}}
    project.configure(start="2025-05-01", sources=sources, targets=[{"type": "parquet", "path": "out", "tables": "n"}])
    project.write("people.csv", "email\nann@example.org\n")
    project.write("models/n.sql", "select count(*) as n from people")
    check = {"type": "expect_query_to_return_no_rows", "severity": "warning", "kwargs": {"query": "from people"}}
    project.write("expectations/n.yaml", yaml.safe_dump({"expectations": [check]}))

    project.run()

    manifest = (project.folder / "out/n/_manifest.json").read_text()
    assert "it returned 1 row" in manifest
    assert "ann@" not in manifest
