import json
import sys
import sysconfig
import zipfile

import pytest

from tests.support.project import ROOT

pytestmark = pytest.mark.setup


def wheel(shell, folder):
    shell.run("uv", "build", "--quiet", "--out-dir", folder, ROOT)
    [path] = folder.glob("*.whl")
    assert {name.split("/")[0].split("-")[0] for name in zipfile.ZipFile(path).namelist()} == {"partita"}
    return path


def repository(shell, folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("origin", [wheel, repository])
def test_installed_outside_the_checkout_it_runs_a_new_pipeline(origin, prefect_server, tmp_path):
    shell, programs = prefect_server.shell, tmp_path / "venv/bin"
    shell.run("uv", "venv", "--python", sys.executable, tmp_path / "venv")
    shell.run("uv", "pip", "install", "--no-deps", "--python", programs / "python", origin(shell, tmp_path / "dist"))
    # Borrows the libraries. Their folder's own .pth files, which lead to the checkout, are not followed.
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    where = shell.run(programs / "python", "-c", "import partita.flows as f; print(f.__file__)", cwd=tmp_path)
    assert where.stdout.startswith(str(packages))

    shell.run(programs / "partita", "init", "demo", cwd=tmp_path)
    outcome = json.loads(shell.run(programs / "partita", "run", "--pipeline", "demo", "--json", cwd=tmp_path).stdout)

    assert outcome["published"] and not outcome["failed"]
    assert (tmp_path / "demo/warehouse.duckdb").is_file()
