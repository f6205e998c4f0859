import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from partita.core import redaction
from partita.tasks import TELEMETRY_OFF
from tests.support.project import ROOT, Project

pytest_plugins = ["tests.support.postgres", "tests.support.prefect_server", "tests.support.s3"]

SLOW = (
    *("crashes", "dbt", "history", "service", "targets", "upgrade", "report/test_browser.py"),
    *("report/test_browser_causes.py", "report/test_browser_controls.py"),
    *("branches/test_shop_fix.py", "cli/test_process.py", "engine/test_keyed_segments.py"),
    *("engine/test_shop_year.py", "examples/test_italy_covid.py", "expectations/test_reduced_frames.py"),
    *("engine/test_long_reach.py", "engine/test_time_pairs.py", "engine/test_latest_rows.py", "remote/test_mysql.py"),
    *("engine/test_windows_over_gaps.py", "engine/test_windows_ahead.py", "engine/test_windows_with_no_length.py"),
    *("engine/test_frame_windows.py", "engine/test_short_windows.py", "engine/test_late_rows.py"),
    *("engine/test_rejected_deliveries.py", "engine/test_rollback_after_later_runs.py", "engine/test_mixed_days.py"),
    *("engine/test_edited_moves.py", "engine/test_left_behind.py", "expectations/test_against_the_library.py"),
    *("files/test_read_exactly.py", "files/test_whole_deliveries.py", "branches/test_which_code_runs.py"),
    *("branches/test_only_what_was_reviewed.py", "remote/test_retention.py", "remote/test_captures.py"),
    "remote/test_waiting_answers.py",
    *("remote/test_summed_captures.py", "remote/test_unreliable_cursors.py", "engine/test_joined_windows.py"),
    *("engine/test_first_rows.py", "engine/test_window_orders.py", "engine/test_returning_groups.py"),
    *("periods/test_month_end_totals.py", "files/test_repeated_keys.py", "expectations/test_replaced_rows.py"),
    *("remote/test_late_commits.py", "remote/test_backdated_rows.py", "engine/test_rollback_of_captures.py"),
    *("engine/test_rollback_of_releases.py", "branches/test_edited_lookup_files.py", "engine/test_dated_lookups.py"),
    *("files/test_files_by_shop.py", "engine/test_no_correction.py", "branches/test_edited_rates.py"),
    *("remote/test_late_periods.py", "remote/test_runs.py", "remote/test_echoed_tokens.py"),
    *("engine/test_text_order.py", "branches/test_second_checkout.py", "periods/test_models_keyed.py"),
    *("files/test_running_exports.py", "engine/test_decision_scope.py", "remote/test_capture_switches.py"),
    *("branches/test_waiting_corrections.py", "engine/test_calendar_tables.py", "engine/test_rejected_rows.py"),
)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith(("PARTITA_", "PREFECT_"))]:
    del os.environ[name]
os.environ.update(TELEMETRY_OFF)
# Hundreds of tests start a Python process, which should not compile partita again each time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# With Prefect and Great Expectations loaded, Python's default spends much of a test looking for garbage.
gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def own_secrets():
    """A process remembers secrets for good, and one test's would mask ordinary words in the next."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_settings", "_variables", "_blocks"):
            patch.setattr(redaction, name, getattr(redaction, name).copy())
        yield


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "pipeline")


@pytest.fixture(scope="session")
def real_data():
    """The public data sets that `docs/development.md` describes, which are not part of the project."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    return folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        is_slow = any(item.path.is_relative_to(ROOT / "tests" / path) for path in SLOW)
        if is_slow and not any(map(item.get_closest_marker, ("cluster", "setup"))):
            item.add_marker(pytest.mark.slow)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("A skipped test fails CI.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(params=range(int(os.environ.get("SEEDS", "1"))))
def seed(request):
    return request.param
