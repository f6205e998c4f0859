"""The periods of which a file that each delivery overwrites has only late rows, which would replace all the others."""

from collections.abc import Sequence

from partita.core.build import Build
from partita.core.checks import IS_NOT_CUT_SHORT
from partita.core.period import Period
from partita.core.snapshot import TableSnapshot
from partita.engine.cut_periods import Cuts, has_lost_earlier_periods, has_moved_on, is_changed, periods_of_its_files
from partita.pipeline.date_fields import names_its_period
from partita.pipeline.spec import Table
from partita.storage.session import ExecutionContext, open_session


def with_only_late_rows(
    table: Table, snapshot: TableSnapshot, builds: Sequence[Build], context: ExecutionContext
) -> set[Period]:
    if not (table.source and table.source.path) or names_its_period(table.source.path):
        return set()
    published, found = snapshot.published(), set[Period]()
    resized = {
        new.period: new
        for new in builds
        if new.period
        and (old := published.get(new.period))
        and old.file.rows != new.file.rows
        and is_changed(table, snapshot, old, new)
    }
    if not resized:
        return found
    with open_session(context) as session:
        cuts = Cuts(table, snapshot, builds, session)
        for period in sorted(resized):
            earlier = sorted(other for other in periods_of_its_files(snapshot, period) if other < period)
            # A file that still has an earlier period in full is an export of them all, so it corrects the others.
            is_overwritten = all(other in found or other not in published for other in earlier) and (
                has_moved_on(snapshot, period) or has_lost_earlier_periods(snapshot, [*earlier, period][0])
            )
            # By the next run, the file's other periods are published and no longer news.
            was_found = (failure := snapshot.failures.get(period)) and IS_NOT_CUT_SHORT in failure.error
            if (is_overwritten or was_found) and cuts.has_other_rows(resized[period]):
                found.add(period)
    return found
