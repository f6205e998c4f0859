"""The history per key.

The feed is first boiled down to a log: the rows that can still matter, and a mark for each day on which a snapshot
lost a key, moved its date backwards or postponed it. The versions follow from the log alone. It is kept with the build,
so a later build adds only its days. With an hourly feed, read hour for day throughout.
"""

from collections.abc import Sequence

from partita.core.build import Build, BuildFile, KeyedDetails, Timeline
from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.partition import SkippedInput, describe_partitions
from partita.core.period import Period
from partita.core.schema import Column, Columns
from partita.core.sql import identifier, literal
from partita.jobs import BuildSpec
from partita.pipeline.settings import ModelSettings
from partita.pipeline.spec import Table
from partita.storage.periods import fetchable, period_start, read_period
from partita.storage.relations import ROW_ID, scan, select_placed
from partita.storage.segments import amend
from partita.storage.session import DuckDBSession, ScratchFile
from partita.storage.slices import closing_day, open_end
from partita.transforms.feed import DELIVERED, HASH, RANK, WORKING_PREFIX, Feed, history_of, listed, select_newest
from partita.transforms.hashing import content_text, has_json, key_text, row_text
from partita.transforms.scd2_listings import ABSENT, RESTATED, SPELL, STATE, Listings
from partita.transforms.timeline import Hashes, as_of_timeline, changes_in, combine_by_period

_ADDED = ("sk", "nk_hash", "attr_hash", "valid_from", "valid_to", "is_current")
_START = "_partita_start"
_EVENT_ORDER = f"{_START}, {ABSENT.name}"


def build_scd2(table: Table, session: DuckDBSession, spec: BuildSpec) -> Build:
    kept = earlier.columns if (earlier := history_of(spec.base)) else ()
    feed = Feed(table, spec, tuple(column for column in kept if not column.name.startswith(WORKING_PREFIX)), session)
    history = _History(table.model, feed, spec.base, session)
    history.refuse_bad_rows()
    log = history.write_log()
    applied, skipped = history.find_changes()
    history.refuse_doubtful_absences(spec.skipped_inputs)
    file, timeline = history.write_versions()
    keyed = KeyedDetails(
        timeline,
        feed.schemas,
        log,
        valid_to=table.model.valid_to,
        changes_applied=applied,
        changes_skipped=skipped,
        is_amendable=True,
    )
    dropped = max(0, feed.rows_with_base - file.rows)
    return Build(None, file, feed.rows_with_base, dropped, keyed=keyed)


class _History:
    def __init__(self, model: ModelSettings, feed: Feed, base: Build | None, session: DuckDBSession) -> None:
        self._model, self._feed, self._session, self._key = model, feed, session, listed(feed.key)
        self._can_restate = bool(model.effective) and model.feed != "changes"
        self._marks = (feed.delivered, ABSENT, *([RESTATED] if self._can_restate else []))
        self._open_end = open_end(feed.delivered.type)
        self._first_day = literal(feed.builds[0].period if feed.builds else None)
        self._effective = feed.date_column(model.effective, "effective") if model.effective else None
        self._deleted = feed.column(model.deleted, "deleted") if model.deleted else None
        bookkeeping = {*feed.key, *feed.order, self._effective, self._deleted}
        if model.track is None:
            self._tracked = [column for column in feed.columns if column not in bookkeeping]
        else:
            self._tracked = list(dict.fromkeys(feed.column(name, "track") for name in model.track))
        # An effective date delivered as valid_from gives way to the one made from it.
        self._shown = [c for c in feed.columns if not (c == self._effective and c.name.lower() == "valid_from")]
        is_alike = base and base.keyed and base.keyed.is_amendable and base.keyed.schemas == feed.schemas
        self._base = base if is_alike and set(feed.key) <= set(self._shown) else None
        """Set if only the keys that the feed touches need be worked out. Otherwise all are, from the whole log."""
        kept = f"SELECT * EXCLUDE ({ROW_ID}) FROM ({feed.select_kept(history_of(base), *self._marks)})"
        self._listings = Listings(feed, kept, self._effective, self._tracked, session)

    def refuse_bad_rows(self) -> None:
        for name, _ in self._shown:
            if name.lower() in _ADDED:
                raise PartitaError(
                    f"{self._feed.name} has a column {name}, a name that scd2 needs for its own",
                    "Rename it: in a source, declare another name and give this one under `aliases`.",
                )
        self._feed.refuse_nulls(self._effective, self._feed.resolution)
        if self._deleted:
            flag = identifier(self._deleted.name)
            self._feed.refuse(
                f"{flag} IS NOT NULL AND TRY_CAST({flag} AS BOOLEAN) IS NULL",
                f"the deleted flag {self._deleted.name} is neither true nor false",
            )

    def write_log(self) -> BuildFile:
        if self._base:
            self._listings.narrow_kept_rows(closes_keys=self._model.feed != "changes")
        rows = self._listings.select_rows()
        self._feed.refuse_order_of_text(rows, [self._effective or self._feed.delivered])
        if self._model.feed != "changes":
            rows += f" UNION ALL BY NAME {self._listings.select_absences()}"
        if self._can_restate:
            rows += f" UNION ALL BY NAME {self._listings.select_restated()}"
        self._keep_what_matters(self._select_with_start(f"SELECT *, {self._state()} AS {STATE} FROM ({rows})"))
        tied_on = "their hour" if self._feed.resolution is Grain.HOUR else "their date"
        self._feed.refuse_ties(
            "log",
            "_partita_conflict",
            ", ".join([tied_on, *(column.name for column in self._feed.order if column.name != DELIVERED)]),
            "Correct the data, or name in `order_by` a column that tells them apart "
            f"(`_partition` is the {self._feed.grain}).",
        )
        logged = f"SELECT {listed([*self._feed.columns, *self._marks])} FROM log"
        if not self._base:
            return self._session.write(logged).as_build_file()
        # No later day changes what the log holds of an earlier one, and a key with no new entry keeps its versions.
        is_new = f"{DELIVERED} >= {self._first_day}"
        self._session.db.execute(
            f"CREATE OR REPLACE TEMP TABLE log AS FROM log SEMI JOIN (FROM log WHERE {is_new}) USING ({self._key})"
        )
        nothing = self._feed.select_kept(None, *self._marks)
        return amend(self._session, history_of(self._base), nothing, self._session.write(f"{logged} WHERE {is_new}"))

    def _state(self) -> str:
        deleted = f" OR {identifier(self._deleted.name)}::BOOLEAN" if self._deleted else ""
        return f"CASE WHEN {ABSENT.name}{deleted} THEN NULL ELSE md5({content_text(self._tracked)}) END"

    def _select_with_start(self, rows: str) -> str:
        day, never = DELIVERED, self._feed.never
        if not self._effective:
            return f"SELECT *, {never} AS {SPELL}, {day} AS {_START} FROM ({rows})"
        effective = period_start(identifier(self._effective.name), self._feed.resolution)
        if self._model.feed == "changes":
            return f"SELECT *, {never} AS {SPELL}, {effective} AS {_START} FROM ({rows})"
        # A key that returns with its old date starts on the day of its return, not before its absence.
        returned = f"min(CASE WHEN NOT {ABSENT.name} THEN {day} END) OVER (PARTITION BY {self._key}, {SPELL})"
        return f"""SELECT *,
                CASE WHEN {ABSENT.name} THEN {day} WHEN {effective} > {SPELL} THEN {effective} ELSE {returned} END
                AS {_START}
            FROM ({self._listings.select_with_spell(rows)})"""

    def _keep_what_matters(self, rows: str) -> None:
        """Fill `log`, marking conflicts. With `effective`, a repeat may yet end a version that is backdated."""
        day = DELIVERED
        if self._effective:
            group = f"{self._key}, {SPELL}, {_START}"
            newest = select_newest(rows, group, [self._effective, *self._feed.order])
            is_repeat = "_partita_tied AND NOT _partita_differs"
        else:
            group = self._key
            newest = select_newest(rows, group, [self._feed.delivered, *self._feed.order])
            is_repeat = "_partita_before IS NOT NULL AND NOT _partita_differs"
        untracked = [c for c in self._feed.columns if c not in {*self._feed.key, *self._tracked}]
        # Of rows that differ only in the order of JSON keys, every build must keep the same one.
        order = f"{day}, {row_text(self._feed.columns)}" if has_json(self._feed.columns) else day
        self._session.db.execute(
            f"""CREATE OR REPLACE TEMP TABLE log AS
            SELECT *, lag({day}) OVER earlier AS _partita_before,
                coalesce({RANK} = lag({RANK}) OVER earlier, false) AS _partita_tied,
                {STATE} IS DISTINCT FROM lag({STATE}) OVER earlier AS _partita_differs,
                _partita_tied AND (_partita_differs OR ({day} = _partita_before AND {STATE} IS NOT NULL
                    AND {HASH} != lag({HASH}) OVER earlier)) AS _partita_conflict
            FROM (SELECT *, {content_text(untracked)} AS {HASH} FROM ({newest}))
            WINDOW earlier AS (PARTITION BY {group} ORDER BY {order})
            QUALIFY _partita_conflict OR NOT ({is_repeat})"""
        )

    def find_changes(self) -> tuple[int, int]:
        """Fill `changes` with what opens or closes a version. Returns how many are new, and the new rows skipped."""
        key, day, events = self._key, DELIVERED, "FROM log"
        if self._effective:
            events += f" QUALIFY {day} = max({day}) OVER (PARTITION BY {key}, {SPELL}, {_START})"
        if self._can_restate:
            events = self._select_not_overtaken(events)
        self._session.db.execute(
            f"""CREATE OR REPLACE TEMP TABLE changes AS FROM ({events})
            QUALIFY {STATE} IS DISTINCT FROM lag({STATE}) OVER (PARTITION BY {key} ORDER BY {_EVENT_ORDER})"""
        )
        [(applied, delivered)] = self._session.db.execute(
            f"SELECT count(*), count(*) FILTER (NOT {ABSENT.name}) FROM changes WHERE {day} >= {self._first_day}"
        ).fetchall()
        return applied, self._feed.rows - delivered

    def refuse_doubtful_absences(self, skipped_inputs: Sequence[tuple[Period, SkippedInput]]) -> None:
        """Only its reader's `optional_inputs` tells whether a skipped input lists keys, or only adds to them."""
        if not skipped_inputs:
            return
        found = self._session.db.execute(
            f"SELECT {fetchable(DELIVERED, self._feed.grain)}, count(*) FROM changes WHERE {ABSENT.name} GROUP BY 1"
        ).fetchall()
        closed = {read_period(start, self._feed.grain, self._session.timezone): keys for start, keys in found}
        if doubted := {period: skipped for period, skipped in skipped_inputs if period in closed}:
            model, lacked = doubted[min(doubted)]
            raise PartitaError(
                f"it would close {sum(closed[period] for period in doubted):,} of its keys for their absence from "
                f"{describe_partitions(self._feed.name, list(doubted))}, but {model} was built without {lacked}",
                f"If {lacked.table} only adds to the rows, as in a LEFT JOIN, set `optional_inputs: [{lacked.table}]` "
                f"on {model}. If it lists keys, set `optional_inputs: []`, and none closes while it is absent. "
                "Then run `partita reprocess`, and `partita run`.",
            )

    def _select_not_overtaken(self, events: str) -> str:
        """An absence or a restatement cancels what earlier listings had dated on or after it.

        The first row that an absence cancels stays, closed. If it is dated on the day of the absence, it takes the day
        before, provided that no other version starts then. Otherwise it holds on no day.
        """
        key, day = self._key, DELIVERED
        later = f"ORDER BY {SPELL} GROUPS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING"
        assert self._effective
        effective = identifier(self._effective.name)
        # A postponement cancels from the date that was announced: the newest of the spell before.
        was = f"""(max({{'spell': {SPELL}, 'date': {effective}}}) FILTER (NOT {ABSENT.name}) OVER (
            PARTITION BY {key} ORDER BY {day} GROUPS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)).date"""
        announced = period_start("_partita_was", self._feed.resolution)
        cut = f"CASE WHEN _partita_was < {effective} THEN {announced} ELSE {_START} END"
        # From the log, as a later row may have taken the place of a restated one among the events.
        marked = f"""SELECT *, {was} AS _partita_was, coalesce(
                min(CASE WHEN {ABSENT.name} THEN {day} END) OVER (PARTITION BY {key} {later}), {self._open_end}
            ) AS _partita_gone
            FROM log"""
        ends = f"""SELECT DISTINCT {key}, {SPELL}, _partita_gone,
                min(CASE WHEN {RESTATED.name} THEN {cut} END) OVER (PARTITION BY {key}, _partita_gone {later})
                AS _partita_overtaken
            FROM ({marked})"""
        # A date that outlasts a restatement may be listed again after it.
        standing = f"""FROM ({events}) JOIN ({ends}) USING ({key}, {SPELL})
            WHERE _partita_overtaken IS NULL OR {_START} < _partita_overtaken
            QUALIFY {SPELL} = max({SPELL}) OVER (PARTITION BY {key}, _partita_gone, {_START})"""
        before = f"lag({_START}, 1, {self._feed.never}) OVER (PARTITION BY {key}, _partita_gone ORDER BY {_START})"
        just_before = period_start("(_partita_gone - INTERVAL 1 MICROSECOND)", self._feed.resolution)
        return f"""SELECT * REPLACE (CASE WHEN {_START} = _partita_gone AND _partita_last < {just_before}
                THEN {just_before} ELSE least({_START}, _partita_gone) END AS {_START})
            FROM (SELECT *, {before} AS _partita_last FROM ({standing})) WHERE _partita_last < _partita_gone"""

    def write_versions(self) -> tuple[BuildFile, Timeline]:
        written, base, schemas = self._write_logged_versions(), self._base, self._feed.schemas
        if not base:
            changes = self._hash_versions(f"FROM {scan(written.path)}", written.columns)
            return written.as_build_file(), as_of_timeline(changes, schemas)
        self._session.db.execute(
            f"""CREATE OR REPLACE TEMP TABLE replaced AS
            FROM ({select_placed(self._session.store, base.file, written.columns)})
            SEMI JOIN (FROM log WHERE {DELIVERED} < {self._first_day}) USING ({self._key})
            {"" if self._effective else "WHERE is_current"}"""
        )
        # A version that stays leaves and comes back, which cancels out.
        moved = f"SELECT * EXCLUDE ({ROW_ID}) FROM replaced UNION ALL FROM {scan(written.path)}"
        steps = changes_in(base.timeline, schemas)
        for period, change in self._hash_versions(moved, written.columns).items():
            steps[period] = steps.get(period, 0) ^ change
        order = [*(column.name for column in self._feed.key), "valid_from"]
        return amend(self._session, base.file, "FROM replaced", written, order), as_of_timeline(steps, schemas)

    def _write_logged_versions(self) -> ScratchFile:
        end = f"lead({_START}) OVER (PARTITION BY {self._key} ORDER BY {_EVENT_ORDER})"
        last_day = "_partita_end - 1" if self._model.valid_to == "inclusive" else "_partita_end"
        return self._session.write(
            f"""SELECT {listed(self._shown)},
                md5({key_text([*self._feed.key, Column(_START, self._feed.delivered.type)])}) AS sk,
                md5({key_text(self._feed.key)}) AS nk_hash,
                md5({row_text(self._tracked)}) AS attr_hash,
                {_START} AS valid_from,
                coalesce({last_day}, {self._open_end}) AS valid_to,
                _partita_end IS NULL AS is_current
            FROM (SELECT *, {end} AS _partita_end FROM changes)
            WHERE {STATE} IS NOT NULL ORDER BY {self._key}, {_START}"""
        )

    def _hash_versions(self, rows: str, columns: Columns) -> Hashes:
        opened = row_text(column for column in columns if column.name not in ("valid_to", "is_current"))
        return combine_by_period(
            self._session,
            f"""SELECT valid_from, md5_number({opened}) FROM ({rows})
            UNION ALL SELECT {closing_day(self._model.valid_to)}, md5_number(sk || valid_to)
            FROM ({rows}) WHERE NOT is_current""",
            self._feed.resolution,
        )
