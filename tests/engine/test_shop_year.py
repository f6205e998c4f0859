import json
import shutil
import subprocess
import sys
from collections import Counter
from decimal import Decimal

import pytest

from tests.support.project import ROOT


def test_the_refund_fix_republishes_18_days_of_a_year_and_can_be_undone(project, real_data, tmp_path, monkeypatch):
    def revenue():
        return project.query("select sum(revenue) from daily_sales")[0][0]

    script = real_data.parent / "bench/shop_year.py"
    if not script.is_file():
        pytest.skip(f"{script} is absent")
    generator = [sys.executable, script, tmp_path / "year", "50"]
    answers = {name: Decimal(value) for name, value in json.loads(subprocess.check_output(generator)).items()}
    monkeypatch.setenv("SHOP_YEAR", str(tmp_path / "year"))
    shutil.copytree(ROOT / "benchmarks/projects/partita", project.folder, dirs_exist_ok=True)
    assert project.run()["failed"] == []
    assert revenue() == answers["revenue_v1"]
    project.edit("models/order_lines.sql", "where true", "where status <> 'refunded'")

    fix = project.reprocess()

    assert Counter(entry["table"] for entry in fix["published"]) == {"order_lines": 18, "daily_sales": 18}
    assert revenue() == answers["revenue_v2"]
    project.rollback()
    assert revenue() == answers["revenue_v1"]
