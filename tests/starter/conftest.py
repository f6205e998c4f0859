from datetime import date

import pytest
import yaml

from partita.core.observer import Observer
from partita.starter.inference.pipeline import write_inferred
from tests.support.project import failed


class Newcomer:
    """Has some data, and starts a pipeline from it."""

    def __init__(self, project, data):
        self.project, self.data = project, data

    def has(self, files):
        for name, content in files.items():
            path = self.data / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def init(self, data=None):
        """The sources of pipeline.yaml."""
        _, self.found = write_inferred(self.project.folder, str(data or self.data), date(2026, 3, 2), Observer())
        self.unsettled = "\n".join(note for source in self.found["sources"] for note in source["unsettled"])
        self.settings = yaml.safe_load((self.project.folder / "pipeline.yaml").read_text())
        return self.settings["sources"]

    def run(self):
        outcome = self.project.run()
        assert failed(outcome) == {}
        for source in self.found["sources"]:
            assert self.project.query(f'select count(*) from "{source["name"]}"') == [(source["rows"],)]
        return outcome


@pytest.fixture
def newcomer(project, tmp_path):
    return Newcomer(project, tmp_path / "exports")
