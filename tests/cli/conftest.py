import json
from typing import NamedTuple

import pytest

from partita.cli.app import invoke


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    def line(self, *words):
        """The one line of standard output that has all these words, with single spaces."""
        [line] = [line for line in self.out.splitlines() if all(word in line for word in words)]
        return " ".join(line.split())


@pytest.fixture
def partita(project, monkeypatch, capfd):
    """Runs the command in this process, in the project's folder."""
    # Other tests import Prefect into this process, with whatever profile this machine has.
    monkeypatch.setattr("partita.flows.launch.may_have_server", lambda: False)
    monkeypatch.chdir(project.folder)

    def command(*arguments):
        capfd.readouterr()
        return Result(invoke(arguments), *capfd.readouterr())

    return command


@pytest.fixture
def shop(project):
    return project.copy_example("shop")


@pytest.fixture
def fixed_shop(shop):
    """Loaded with refunds counted, and then fixed."""
    shop.first_run = shop.run()["run_id"]
    shop.edit("models/daily_sales.sql", "from orders", "from orders\nwhere status <> 'refunded'")
    return shop


@pytest.fixture
def feed(project):
    """Makes a pipeline over January 2025 whose source `events` has these numbers of rows a day, and no suite."""

    def make(counts, models=None, **source):
        columns = {"id": "int", "kind": "int"}
        sources = {"events": {"path": "events/{date}.csv", "columns": columns, **source}}
        project.configure(start="2025-01-01", end=f"2025-01-{len(counts):02}", sources=sources, models=models or {})
        for day, rows in enumerate(counts, 1):
            if rows is not None:
                project.write(
                    f"events/2025-01-{day:02}.csv", "id,kind\n" + "".join(f"{n},{n % 3}\n" for n in range(rows))
                )
        return project

    return make
