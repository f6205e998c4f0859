import re
import sys

import pytest

from tests.support.prefect_server import Shell
from tests.support.project import ROOT

pytestmark = pytest.mark.setup


def test_the_readme_shows_what_the_demo_prints():
    [shown] = re.findall(r"```console\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)

    printed = Shell().run(sys.executable, ROOT / "examples/demo.py").stdout

    assert re.search(".*".join(map(re.escape, shown.split("...\n"))), printed, re.DOTALL), printed
