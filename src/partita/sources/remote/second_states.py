"""Whether new rows of a capture take the place of filed ones, which a sum would then count twice.

A change shows as a filed row that has gone while another has come. So does a purge, and only a key tells them apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from partita.core.errors import PartitaError
from partita.jobs import FetchJob
from partita.sources.remote.answers import Rows
from partita.sources.remote.row_states import RowStates, is_row_id
from partita.storage.session import DuckDBSession

_IF_MEANT = "If each state is meant to be a row of its own, set `allow_duplicates: true`."


@dataclass(frozen=True)
class SecondStates:
    job: FetchJob
    session: DuckDBSession
    states: RowStates
    read_key: Sequence[str]
    """That of an `upsert` or `scd2`, if it is a row's own."""
    filed: Sequence[Rows]
    answer: Rows

    def fault(self, new: Rows | None, gone: int | None, lost: int) -> PartitaError | None:
        """`gone` counts the filed rows that the table has lost, if the answer shows all of it. Otherwise `lost` counts
        those that the same request gave before."""
        # The model that sums may be younger than the changes.
        if self.job.readers.summing and self._given and self.states.has_two_states(self.filed, self._given):
            return self._changed("rows have")
        is_whole = gone is not None
        if not (new and (gone := max(lost, self._gone_from_part()) if gone is None else gone)):
            return None
        if not self.job.readers.adding and self._is_updated(new, gone):
            return None
        if not self._key or self._is_renumbered(new, gone, is_whole):
            return PartitaError(
                f"the source has lost {gone:,} of the captured rows and has new ones, "
                "and no key tells these from changed rows, which would count twice",
                "Give the source a `key`: the columns that no edit changes and no two rows share. If rows do change "
                f"and have no key, read the source by its `date_column`, or whole, with no `capture`. {_IF_MEANT}",
            )
        changed = self._count_alike(new, self._key)
        return self._changed(f"{changed:,} {'row has' if changed == 1 else 'rows have'}") if changed else None

    def _is_updated(self, new: Rows, gone: int) -> bool:
        """As a log of changes expects: a row comes again with another cursor, or some row has done so before."""
        key, cursor = self._key, self.states.cursor
        if not key or self.states.has_two_states(self.filed, key):
            return True
        rest = [name for name in self.states.lasting if name != cursor]
        has_only_new_cursors = 1 < self._filed_rows == gone <= self._count_alike(new, rest)
        is_corrected = self._count_alike(new, [*key, cursor])
        return bool(self._count_alike(new, key)) and not (is_corrected or has_only_new_cursors)

    @property
    def _filed_rows(self) -> int:
        return sum(self.session.count(rows.select) for rows in self.filed)

    def _changed(self, subject: str) -> PartitaError:
        listed, models = ", ".join(self._key), self.job.readers.adding
        return PartitaError(
            f"{subject} changed after being captured, going by {listed}, "
            f"and {models[0] if models else 'a sum'} would count both states",
            f"Let readers take the source from an `upsert` or `scd2` with `key: [{listed}]`. "
            "If the old states are on a day that is not published, `partita skip` it. "
            f"If these are new rows, give the source a `key` that tells them from the old. {_IF_MEANT}",
        )

    @property
    def _given(self) -> Sequence[str]:
        return self.states.own_key or self.read_key

    @cached_property
    def _key(self) -> Sequence[str]:
        """If none is given, the first id that no two filed rows share."""
        ids = ([name] for name in self.states.ids if not self.states.has_two_states(self.filed, [name]))
        return self._given or next(ids, ())

    def _is_renumbered(self, new: Rows, gone: int, is_whole: bool) -> bool:
        """A table that is loaded again gives the same events other ids, and may give them other cursors too."""
        if self._given or self._count_alike(new, self._key):
            return False
        rest = [name for name in self.states.lasting if name not in self._key]
        if is_whole and self.job.readers.adding and gone == self._filed_rows:
            rest = [name for name in rest if name != self.states.cursor]
        elif not any(map(self.states.is_time, rest)):
            # With no time to tell them, new events are often like those that were purged.
            return False
        return bool(rest) and self._count_alike(new, rest) > gone / 2

    def _gone_from_part(self) -> int:
        """An answer for some periods should have the filed rows whose cursors it has, and those whose ids it has."""
        # Any other id may rightly come again each period, as a shop's does.
        is_sure = self._given or any(map(is_row_id, self._key))
        shared = [[self.states.cursor], *([self._key] if is_sure else [])]
        expected = (self.states.sharing(rows, [self.answer], shared) for rows in self.filed)
        present = self.states.select_hashes([self.answer], ())
        return self.session.count(f"FROM ({self.states.select_hashes([*expected], ())}) WHERE key NOT IN ({present})")

    def _count_alike(self, new: Rows, columns: Sequence[str]) -> int:
        return self.session.count(self.states.sharing(new, self.filed, [columns]).select)
