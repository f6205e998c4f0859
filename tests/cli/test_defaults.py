"""What is safe with no option given."""

from tests.support.prefect_server import Shell
from tests.support.project import ROOT


def test_csv_escapes_formulas_unless_told_not_to(partita, shop):
    sql = "select '=1+2' as \"@a\", ' =3' as b, -5 as c, -interval 1 hour as d"

    assert partita("query", sql, "--format", "csv").out == "'@a,b,c,d\n'=1+2,' =3,-5,-01:00:00\n"
    assert partita("query", sql, "--format", "csv", "--no-escape-formulas").out == "@a,b,c,d\n=1+2, =3,-5,-01:00:00\n"


def test_an_unsupported_platform_gets_a_message():
    script = "import sys\nfrom partita.cli import main\nsys.platform = 'win32'\nsys.exit(main())"

    result = Shell().run("python", "-c", script, "run", status=1)

    assert result.stderr.startswith("Error: partita runs on Linux and macOS, and this is win32")
    assert "WSL" in result.stderr
    assert "Linux or macOS (on Windows, WSL)" in (ROOT / "README.md").read_text()
