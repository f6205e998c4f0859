import shutil
from datetime import UTC, date, datetime

import pytest

from partita.starter.dbt import write_dbt_pipeline
from tests.support.project import ROOT, Project


class DbtProject(Project):
    """A pipeline beside a dbt project, with a dbt that counts its starts."""

    def __init__(self, root, dbt):
        super().__init__(root / "pipeline")
        self.root, self.dbt = root, root / "dbt"
        self.now = datetime(2025, 1, 4, 6, tzinfo=UTC)
        self.dbt.write_text(f'#!/bin/sh\necho "$1" >> {root}/starts\nexec {dbt} "$@"\n')
        self.dbt.chmod(0o755)

    def init(self, project):
        return write_dbt_pipeline(self.folder, self.root / project, str(self.dbt), date(2025, 1, 4))[1]

    def starts(self):
        """The commands that dbt was started with since the last call."""
        log = self.root / "starts"
        commands = log.read_text().split() if log.exists() else []
        log.unlink(missing_ok=True)
        return commands


@pytest.fixture(scope="session")
def dbt():
    if not (found := shutil.which("dbt", path=ROOT / ".tools/bin") or shutil.which("dbt")):
        pytest.skip("dbt is absent: `make tools` installs it")
    return found
