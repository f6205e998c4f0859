import re
import shlex
import shutil
from string import Template

import yaml

from partita.cli.app import invoke
from tests.support.project import ROOT

CONTEXT = {"github.actor": "ada", "github.event.number": "7"}


def run_job(name, state, monkeypatch):
    """Runs the job's `partita` steps in the current folder, and returns its other commands."""
    [text] = re.findall(r"```yaml\n(name: .*?)```", (ROOT / "docs/branches.md").read_text(), re.DOTALL)
    workflow = yaml.safe_load(re.sub(r"\$\{\{ (\S+) \}\}", lambda match: CONTEXT.get(match[1], "unset"), text))
    variables = workflow["env"] | {"PARTITA_STATE": str(state)}
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    steps = [step["run"].partition(" > ")[0] for step in workflow["jobs"][name]["steps"] if "run" in step]
    commands = [shlex.split(Template(step).substitute(variables)) for step in steps]
    for program, *arguments in commands:
        assert program != "partita" or invoke(arguments) == 0
    return [command for command in commands if command[0] != "partita"]


def test_the_ci_job_posts_the_diff_logs_no_rows_and_publishes_on_merge(project, tmp_path, monkeypatch, capfd):
    shop, checkout = project.copy_example("shop"), tmp_path / "runner"
    shop.configure(protected=True)
    shop.run()
    shutil.copytree(shop.folder, checkout, ignore=shutil.ignore_patterns(".partita", "*.duckdb", "data"))
    model = checkout / "models/daily_sales.sql"
    model.write_text(model.read_text().replace("from orders", "from orders where status <> 'refunded'"))
    monkeypatch.setattr("partita.flows.launch.may_have_server", lambda: False)
    monkeypatch.chdir(checkout)
    revenues = "select revenue from daily_sales order by order_date"

    [comment] = run_job("diff", shop.folder / ".partita", monkeypatch)

    posted = (checkout / comment[comment.index("--body-file") + 1]).read_text()
    assert posted.startswith("<!-- partita diff -->")
    assert "-120000" in posted
    assert "_partition  order_date" not in capfd.readouterr().out
    assert shop.query(revenues) == [(1030000,), (960000,)]

    run_job("publish", shop.folder / ".partita", monkeypatch)

    assert shop.query(revenues) == [(910000,), (960000,)]
