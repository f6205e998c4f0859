"""Building the partitions of an upsert with a `date_column`, where a key must be in exactly one of them."""

from collections.abc import Mapping

from partita.core.period import PartitionKey, Period, describe_periods
from partita.core.snapshot import Head
from partita.core.sql import identifier
from partita.engine.row_sets import RowSets
from partita.engine.transform import ModelBuilder
from partita.planning.closed import explain_closed_move
from partita.planning.status import PartitionState, RebuildReason
from partita.storage.periods import is_in
from partita.storage.relations import scan_file
from partita.storage.session import open_session


class SplitBuilder(ModelBuilder):
    def refusals(self, heads: Mapping[PartitionKey, Head]) -> dict[PartitionKey, str]:
        statuses, before = self.state.statuses(self.table.name), self.state.table(self.table.name)
        changed = {key: head for key, head in heads.items() if head.build != before.head(key).build}
        behind = [
            period
            for period, status in statuses.items()
            if period
            and period not in heads
            and status.own_reason not in (None, RebuildReason.UNCHECKED)
            # A skip leaves the published rows, and with them the keys that have since moved.
            and (status.published or status.state is not PartitionState.SKIPPED)
        ]
        if not (changed and behind and (periods := self._trading_keys(changed, behind))):
            return {}
        if closed := list(filter(before.is_closed, periods)):
            return dict.fromkeys(changed, explain_closed_move("keys have moved", closed))
        error = (
            f"keys have moved to or from {describe_periods(periods)}, which this run does not publish\n"
            f"  Publish these {self.table.grain}s together: fix or accept any that has failed, then run again. "
            "One that is skipped needs `partita skip --undo` first. "
            f"To override a hold, use `partita reprocess --select {self.table.name}+`."
        )
        return dict.fromkeys(changed, error)

    def _trading_keys(self, changed: Mapping[PartitionKey, Head], behind: list[Period]) -> list[Period]:
        """The periods that still have a key which a changed one gains, or have yet to get one which it loses."""
        whole = self.state.pipeline.tables[self.table.inputs[0]]
        merged, published = (
            self.state.table(whole.name).head(None).latest,
            self.state.table(self.table.name).published(),
        )
        with open_session(self.context) as session:
            keys = RowSets(whole.model.key, session)
            new = keys.stored(head.latest for head in changed.values() if head.latest)
            old = keys.stored(published[period] for period in changed if period in published)
            session.db.execute(f"CREATE TEMP TABLE gained AS {new} EXCEPT {old}")
            session.db.execute(f"CREATE TEMP TABLE lost AS {old} EXCEPT {new}")
            found = {
                period
                for period in behind
                if period in published and keys.exists(f"(FROM gained) INTERSECT {keys.stored([published[period]])}")
            }
            column = merged and merged.keyed and merged.keyed.date_column
            if merged and column and keys.exists("FROM lost") and session.store.is_intact(*merged.file.keys):
                for period in behind:
                    own = is_in(identifier(column), period)
                    due = keys.select(f"{scan_file(session.store, merged.file)} WHERE {own}", merged.file.columns)
                    if keys.exists(f"(FROM lost) INTERSECT ({due})"):
                        found.add(period)
        return sorted(found)
